#include "supervise/deputy.hpp"

#include "base/error.hpp"
#include "os/deadline.hpp"
#include "os/title.hpp"
#include "supervise/job_tree.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace dlock {

namespace {

constexpr Duration k_look = 200ms;

// NOLINTNEXTLINE(bugprone-exception-escape): unwinding would run the guardian's destructors
[[noreturn]] void serve(const os::Fd& guardian, ScriptTree& tree,
                        const std::function<void()>& after_kill) noexcept {
  setsid();
  os::set_process_title(k_deputy_title, {});
  os::close_inherited_descriptors();
  os::silence(STDERR_FILENO);
  bool armed = false;
  for (std::optional<std::string> message; message != "";
       message = os::receive_message(guardian.get())) {
    armed = armed || message;
    tree.refresh();
    os::wait_for(guardian.get(), POLLIN, {tree.is_marked() ? k_never : now() + k_look});
  }
  if (armed) {
    for (tree.search(); !tree.census().empty(); tree.search()) {
      tree.kill();
      os::sleep_until({now() + 5ms});
    }
    after_kill();
  }
  _exit(0);
}

} // namespace

Deputy::Deputy(ScriptTree& tree, int front, const std::function<void()>& after_kill) {
  auto [ours, theirs] = os::socket_pair();
  m_pid = fork();
  if (m_pid < 0) {
    throw system_error("cannot start the deputy: fork");
  }
  if (m_pid == 0) {
    ours.close();
    close(front);
    serve(theirs, tree, after_kill);
  }
  m_socket = std::move(ours);
}

Deputy::~Deputy() {
  // Not if it has been reaped, and its PID may be another's.
  if (waitpid(m_pid, nullptr, WNOHANG) == 0) {
    kill(m_pid, SIGKILL);
    waitpid(m_pid, nullptr, 0);
  }
}

void Deputy::arm() {
  os::send_message(m_socket.get(), "armed");
}

} // namespace dlock
