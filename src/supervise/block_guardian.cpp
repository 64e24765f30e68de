#include "supervise/block_guardian.hpp"

#include "base/log.hpp"
#include "supervise/deputy.hpp"
#include "supervise/front.hpp"
#include "supervise/job_tree.hpp"
#include "supervise/lock_session.hpp"
#include "supervise/release_socket.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <utility>

namespace dlock {

namespace {

constexpr Duration k_quick_look = 5ms;
constexpr Duration k_slow_look = 200ms;

// The guardian's main loop for processes that it did not start.
class BlockWatch {
public:
  BlockWatch(Plan& plan, FrontLink& front, LockSession& session, ScriptTree& tree, bool is_function)
      : m_plan(plan), m_front(front), m_session(session), m_tree(tree), m_is_function(is_function),
        m_socket(plan.claims.front().owner), m_monitor(plan, session.holds()),
        m_shell_end(tree.shell().end_descriptor()) {}

  // An exception here would release the lock under a running script, so the guardian dies instead
  // and leaves the deputy to clean up.
  RunResult run() noexcept { // NOLINT(bugprone-exception-escape)
    let_go_of_descriptors();
    do {
      const bool is_stopping = m_applied != Force::none || m_leftovers_terminated;
      m_monitor.sleep(watched(), now() + (is_stopping ? k_quick_look : k_slow_look));
      take_request();
    } while (!step());
    RunResult result = m_session.end(judge(), m_monitor, m_applied == Force::kill);
    m_plan.record(result);
    // A function, like a program, keeps its own status.
    if (result.facts.release_failed && !m_is_function && result.facts.outcome != Outcome::lost) {
      result.facts = {.outcome = Outcome::error, .fault = Fault::unavailable};
    }
    return result;
  }

  // A shell that was spared learns why its job was stopped when it comes to release.
  void tell(const RunResult& result) {
    while (!m_ended && !m_tree.shell().has_ended()) {
      auto fds = watched();
      os::wait_for_any(fds, {now() + k_slow_look});
      take_request();
    }
    answer(result);
  }

private:
  std::vector<pollfd> watched() {
    return {{m_front.own_signals().fd(), POLLIN, 0},
            {m_ended ? -1 : m_socket.fd(), POLLIN, 0},
            {m_ended ? -1 : m_shell_end.get(), POLLIN, 0}};
  }

  void take_request() {
    while (m_front.own_signals().next()) {
    }
    if (!m_ended && (m_request = m_socket.next())) {
      m_exit_status = m_request->exit_status;
      m_tree.exempt(m_request->pid);
    }
    m_ended = m_ended || m_request || m_tree.shell().has_ended();
  }

  void answer(const RunResult& result) {
    if (const auto request = std::exchange(m_request, std::nullopt)) {
      request->answer(result);
    }
  }

  RunResult judge() const {
    RunResult result = m_session.judge(W_EXITCODE(m_exit_status.value_or(0), 0), m_monitor);
    if (!m_exit_status && result.facts.outcome == Outcome::ran) {
      result.facts.outcome = Outcome::ended;
    }
    return result;
  }

  // Returns whether nothing is left that needs the lock.
  bool step() {
    if (const Force force = m_monitor.update(); force != Force::none) {
      return stop(force);
    }
    return m_ended && ((m_exit_status && !m_is_function) || leftovers_are_done());
  }

  bool stop(Force force) {
    const Force before = std::exchange(m_applied, force);
    if (before == Force::none && !m_is_function) {
      borrow_stderr();
      log::error(m_monitor.explanation());
    }
    // A script that releases from its TERM trap must not be kept waiting for its own end.
    if (!m_tree.spares_shell()) {
      answer(judge());
    }
    m_tree.search();
    if (force == Force::kill) {
      m_tree.kill();
    } else if (before != force || !m_saw_job) {
      m_tree.terminate();
    }
    m_saw_job = m_saw_job || !m_tree.census().empty();
    // A function's shell may be yet to start it.
    return m_tree.census().empty() && (m_saw_job || m_ended || !m_is_function);
  }

  bool leftovers_are_done() {
    const Rules& rules = m_plan.rules;
    if (rules.leftovers == Leftovers::release) {
      return true;
    }
    m_tree.search();
    m_tree.keep_leftovers();
    const Strings names = m_tree.census();
    if (names.empty()) {
      return true;
    }
    if (rules.leftovers == Leftovers::hold) {
      RunResult result = judge();
      result.message = leftovers_notice(summarise(names));
      answer(result);
      if (std::exchange(m_leftovers, names) != names) {
        m_monitor.annotate("leftovers: " + summarise(names));
      }
    } else if (!m_leftovers_terminated) {
      m_leftovers_terminated = now();
      m_tree.terminate();
    } else if (time_since(*m_leftovers_terminated) >= rules.grace) {
      m_tree.kill();
    }
    return false;
  }

  // Whoever captures our stderr would wait for the guardian, so a pipe is let go.
  void let_go_of_descriptors() {
    struct stat status {};
    m_lacks_stderr = fstat(STDERR_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
    os::close_inherited_descriptors();
    if (m_lacks_stderr) {
      os::silence(STDERR_FILENO);
    }
  }

  void borrow_stderr() const {
    if (m_lacks_stderr) {
      const std::string path = cat("/proc/", m_tree.shell().pid(), "/fd/2");
      const os::Fd shells(
          open(path.c_str(), O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
      dup3(shells.get(), STDERR_FILENO, O_CLOEXEC);
    }
  }

  Plan& m_plan;
  FrontLink& m_front;
  LockSession& m_session;
  ScriptTree& m_tree;
  bool m_is_function;
  ReleaseSocket m_socket;
  LeaseMonitor m_monitor;
  os::Fd m_shell_end;

  std::optional<ReleaseSocket::Request> m_request;
  std::optional<int> m_exit_status;
  bool m_ended = false; // by a release, or with the shell
  Force m_applied = Force::none;
  bool m_saw_job = false;
  Strings m_leftovers;
  std::optional<Instant> m_leftovers_terminated;
  bool m_lacks_stderr = false;
};

RunResult acquired(const LockSession& session, const Block& block) {
  return {.facts = {.outcome = Outcome::acquired,
                    .waited = session.waited(),
                    .token = session.holds().front().grant.token,
                    .guardian_stays = block.kind != Block::Kind::unguarded},
          .output = block.announce(session.variables())};
}

// The front died, so nobody has the handle.
RunResult unclaimed(Plan& plan) {
  RunResult result = RunResult::interruption(SIGKILL);
  plan.record(result);
  return result;
}

} // namespace

RunResult guard_block(Plan& plan, FrontLink& front, Block& block) {
  LockSession session(plan, front);
  if (block.kind == Block::Kind::unguarded) {
    if (const auto refusal = session.begin([] {})) {
      return *refusal;
    }
    if (!front.deliver(acquired(session, block))) {
      return unclaimed(plan);
    }
    session.abandon();
    return {};
  }
  const bool is_function = block.kind == Block::Kind::function;
  const bool spares_shell = is_function || is_interactive_shell(*block.shell);
  ScriptTree tree(std::move(*block.shell), spares_shell);
  tree.mark_shell();
  std::optional<Deputy> deputy(std::in_place, tree, front.fd(),
                               [&plan] { release_for_dead_guardian(plan); });
  if (const auto refusal = session.begin([] {})) {
    return *refusal;
  }
  BlockWatch watch(plan, front, session, tree, is_function);
  deputy->arm();
  if (!front.deliver(acquired(session, block))) {
    return unclaimed(plan);
  }
  RunResult result = watch.run();
  deputy.reset();
  tree.leave_shell();
  watch.tell(result);
  return result;
}

} // namespace dlock
