#include "os/command.hpp"

#include "base/error.hpp"
#include "os/deadline.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

// glibc's other name for clone, which ThreadSanitizer does not mistake for a fork.
extern "C" decltype(clone) __clone;

namespace dlock::os {

// The child shares our memory until it executes, because copying that costs a tenth of a run. It
// shares our errno too, so only one of the two makes calls that can fail at any time: we before the
// gate opens, and the child after.
struct Command::Launch {
  const InheritedSignals& signals;
  pid_t parent = getpid();
  int gate = -1;
  int other_end = -1;
  std::vector<char*> argv;
  std::vector<char*> envp;
  std::vector<int> not_for_the_job = library_descriptors();
  std::unique_ptr<char[]> stack; // NOLINT(*-avoid-c-arrays): left untouched, it costs nothing
  int exec_error = 0;

  // The sanitizers would take this for the parent's thread, on the wrong stack.
  __attribute__((no_sanitize("address", "thread"))) static int run_child(void* context) {
    Launch& launch = *static_cast<Launch*>(context);
    syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
    syscall(SYS_close, launch.other_end);
    char go = 0;
    if (getppid() != launch.parent || syscall(SYS_read, launch.gate, &go, 1) != 1) {
      return 1;
    }
    for (const int fd : launch.not_for_the_job) {
      syscall(SYS_fcntl, fd, F_SETFD, FD_CLOEXEC);
    }
    launch.signals.restore();
    execvpe(launch.argv.front(), launch.argv.data(), launch.envp.data());
    launch.exec_error = errno;
    return 127;
  }
};

Command::Command(const Strings& arguments, const InheritedSignals& signals)
    : m_launch(new Launch{signals}) {
  for (const std::string& argument : arguments) {
    m_launch->argv.push_back(const_cast<char*>(argument.c_str()));
  }
  m_launch->argv.push_back(nullptr);
  auto [ours, theirs] = socket_pair();
  m_launch->gate = theirs.get();
  m_launch->other_end = ours.get();
  // execvpe copies the arguments to the stack for a script without "#!".
  const size_t stack_size = (size_t{64} * 1024 + arguments.size() * sizeof(char*)) / 64 * 64;
  m_launch->stack.reset(new char[stack_size]);
  m_pid = __clone(Launch::run_child, m_launch->stack.get() + stack_size, CLONE_VM | SIGCHLD,
                  m_launch.get());
  if (m_pid < 0) {
    throw system_error("cannot start the command: clone");
  }
  m_gate = std::move(ours);
  // A library's thread may have opened one just before the child got its copies.
  for (const int fd : library_descriptors()) {
    m_launch->not_for_the_job.push_back(fd);
  }
}

Command::~Command() {
  if (!m_started) {
    kill(m_pid, SIGKILL);
    waitpid(m_pid, nullptr, 0);
  }
}

void Command::start(const Strings& variables, Instant limit) {
  std::vector<char*>& envp = m_launch->envp;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const auto is_replaced_by = [name = cut(*entry, "=").before](const std::string& variable) {
      return variable.starts_with(name) && cut(variable, "=").before == name;
    };
    if (std::ranges::none_of(variables, is_replaced_by)) {
      envp.push_back(*entry);
    }
  }
  for (const std::string& variable : variables) {
    if (variable.find('=') != std::string::npos) {
      envp.push_back(const_cast<char*>(variable.c_str()));
    }
  }
  envp.push_back(nullptr);
  if (!send_message(m_gate.get(), "!")) {
    throw system_error("cannot start the command");
  }
  // The child's end of the gate closes when it executes or exits.
  if (!wait_for(m_gate.get(), POLLIN, {limit})) {
    kill(m_pid, SIGKILL);
    wait_for(m_gate.get(), POLLIN, {});
  }
  m_started = true;
}

int Command::exec_error() const {
  return m_launch->exec_error;
}

} // namespace dlock::os
