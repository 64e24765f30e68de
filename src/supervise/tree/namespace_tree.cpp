#include "supervise/tree/namespace_tree.hpp"

#include "base/error.hpp"
#include "os/children.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>

namespace dlock {

namespace {

// To kill(2), all but PID 1 and the caller.
constexpr pid_t k_all_others = -1;

} // namespace

bool NamespaceTree::is_needed_and_safe() {
  return getpid() == 1 && !os::has_proc() && ::kill(k_all_others, 0) != 0 && errno == ESRCH;
}

NamespaceTree::NamespaceTree() {
  if (getpid() != 1) {
    throw Error(Fault::internal, "only PID 1 may take its namespace for its job");
  }
}

Census NamespaceTree::census(Scope /*scope*/) try {
  return {.is_complete = os::look_at_children() == os::Children::none};
} catch (const Error& error) {
  return {.trouble = error.what()};
}

Census NamespaceTree::terminate(Scope scope, int signal,
                                const os::ProcessFilter& /*has_had_signal*/) {
  Census found = census(scope);
  if (!found.is_empty() && ::kill(k_all_others, signal) == 0) {
    ::kill(k_all_others, SIGCONT);
    found.processes = {"the job"};
  }
  return found;
}

Census NamespaceTree::kill(Scope scope) {
  Census found = census(scope);
  if (!found.is_empty()) {
    ::kill(k_all_others, SIGKILL);
  }
  return found;
}

std::unique_ptr<ProcessTree> NamespaceTree::for_child() {
  if (!os::adopt_orphans()) {
    throw Error(Fault::internal, "orphans cannot be followed here without /proc; mount it");
  }
  return nullptr;
}

} // namespace dlock
