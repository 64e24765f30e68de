#include "supervise/block.hpp"

#include "base/error.hpp"
#include "base/log.hpp"
#include "os/shell.hpp"

#include <unistd.h>

#include <utility>

namespace dlock {

namespace {

using Root = MarkedTree::Root;

Root role_of(Block::Kind kind, const os::Process& shell) {
  if (os::hides_processes()) {
    throw Error(Fault::usage, "cannot follow the script's orphans, since /proc hides processes "
                              "(hidepid); wrap the script with dlock --name NAME -- SCRIPT");
  }
  return kind == Block::Kind::function     ? Root::launcher
         : os::is_interactive_shell(shell) ? Root::spared
                                           : Root::member;
}

} // namespace

Block::Block(Kind kind, const os::Process& shell)
    : m_shell(shell.id()), m_user(shell.user().value_or(0)), m_role(role_of(kind, shell)),
      m_end(shell.end_descriptor()), m_tree(shell, m_role) {}

bool Block::has_ended() const try { return !os::Process::find(m_shell); } catch (const Error&) {
  return false;
}

void Block::let_go_of_caller() {
  os::let_go_of_caller();
  m_lacks_stderr = os::may_be_pipe(STDERR_FILENO);
  if (m_lacks_stderr) {
    os::silence(STDERR_FILENO);
  }
}

void Block::borrow_stderr() try {
  if (const auto shell =
          std::exchange(m_lacks_stderr, false) ? os::Process::find(m_shell) : std::nullopt) {
    shell->lend_stderr();
  }
} catch (const Error&) { // NOLINT(bugprone-empty-catch): there is nowhere to say so
}

void Block::finish(const std::optional<RunResult>& stopped) {
  m_tree.unmark_root();
  // A function's shell hears of it from `release`, unless it was killed before it could start one.
  if (stopped && (!is_function() || m_tree.includes_root())) {
    log::error(stopped->message +
               (spares_shell() ? "; the shell itself goes on, without the lock" : ""));
  }
}

} // namespace dlock
