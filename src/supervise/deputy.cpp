#include "supervise/deputy.hpp"

#include "os/title.hpp"
#include "supervise/front.hpp"
#include "supervise/job_tree.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace dlock {

namespace {

[[noreturn]] void serve(Plan& plan, const os::Fd& guardian,
                        ScriptTree& tree) noexcept { // NOLINT(bugprone-exception-escape)
  setsid();
  os::set_process_title(k_deputy_title, {});
  os::close_inherited_descriptors();
  os::silence(STDERR_FILENO);
  bool armed = false;
  while (os::wait_for(guardian.get(), POLLIN, {}) && os::receive_message(guardian.get()) != "") {
    armed = true;
  }
  if (armed) {
    for (tree.search(); !tree.census().empty(); tree.refresh()) {
      tree.kill();
      os::sleep_until({now() + 5ms});
    }
    release_for_dead_guardian(plan);
  }
  _exit(0);
}

} // namespace

Deputy::Deputy(Plan& plan, FrontLink& front, ScriptTree& tree) {
  auto [ours, theirs] = os::socket_pair();
  m_pid = fork();
  if (m_pid < 0) {
    throw system_error("cannot start the deputy: fork");
  }
  if (m_pid == 0) {
    ours.close();
    close(front.fd());
    serve(plan, theirs, tree);
  }
  m_socket = std::move(ours);
}

Deputy::~Deputy() {
  kill(m_pid, SIGKILL);
  waitpid(m_pid, nullptr, 0);
}

void Deputy::arm() {
  os::send_message(m_socket.get(), "armed");
}

} // namespace dlock
