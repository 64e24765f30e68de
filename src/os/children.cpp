#include "os/children.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace dlock::os {

void set_process_title(std::string_view title, std::span<char*> argv) {
  prctl(PR_SET_NAME, std::string(title).c_str());
  if (argv.empty()) {
    return;
  }
  // The kernel lays the arguments out one after the other.
  const std::span area(argv.front(), argv.back() + std::strlen(argv.back()));
  std::ranges::fill(area, '\0');
  title.copy(area.data(), area.size());
}

pid_t fork_as(std::string_view title, std::span<char*> argv) {
  const pid_t pid = fork();
  if (pid < 0) {
    throw system_error(cat("cannot start the ", title, " process"));
  }
  if (pid == 0) {
    set_process_title(title, argv);
  }
  return pid;
}

BoundChild::BoundChild(std::string_view title, std::span<char*> argv,
                       const std::function<void()>& work, const std::function<void()>& failed) {
  const pid_t parent = getpid();
  m_pid = fork_as(title, argv);
  if (m_pid == 0) {
    constexpr int k_own_failure = 125;
    try {
      if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 && failed) {
        failed();
      } else if (getppid() == parent) {
        work();
      }
    } catch (...) { // NOLINT(bugprone-empty-catch): unwinding would undo what is the parent's
    }
    _exit(k_own_failure);
  }
}

BoundChild::~BoundChild() {
  // Not if it has been reaped, and its PID may be another's.
  if (m_is_owned && waitpid(m_pid, nullptr, WNOHANG) == 0 && kill(m_pid, SIGKILL) == 0) {
    waitpid(m_pid, nullptr, 0);
  }
}

void continue_if_stopped(pid_t child) {
  siginfo_t info{};
  if (waitid(P_PID, static_cast<id_t>(child), &info, WSTOPPED | WNOHANG) == 0 &&
      info.si_pid == child) {
    kill(child, SIGCONT);
  }
}

bool adopt_orphans() {
  return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

Children look_at_children() {
  siginfo_t info{};
  if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) == 0) {
    return info.si_pid == 0 ? Children::alive : Children::some_ended;
  }
  if (errno != ECHILD) {
    throw system_error("waitid");
  }
  return Children::none;
}

bool reap_children(const std::function<void(pid_t, int)>& changed) {
  int status = 0;
  pid_t pid = 0;
  const int options = WNOHANG | __WALL | (changed ? WUNTRACED | WCONTINUED : 0);
  while ((pid = waitpid(-1, &status, options)) > 0) {
    if (changed) {
      changed(pid, status);
    }
  }
  return pid < 0 && errno == ECHILD;
}

void leave_session() {
  // A gVisor that lacks subreapers also deadlocks if a process orphans its own group by setsid, so
  // there it first moves to a group that it is alone in, without being its leader.
  if (int adopts = 0; prctl(PR_GET_CHILD_SUBREAPER, &adopts) != 0) {
    const BoundChild leader("lock-helper", std::span<char*>(), pause);
    if (setpgid(leader.pid(), 0) != 0 || setpgid(0, leader.pid()) != 0) {
      throw system_error("setpgid");
    }
  }
  if (setsid() < 0) {
    throw system_error("setsid");
  }
}

} // namespace dlock::os
