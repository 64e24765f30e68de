#include "os/command.hpp"

#include "base/error.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace dlock::os {

namespace {

// Room for 64 keys of 1 KiB, their tokens and the re-entry list. Only touched pages cost memory.
constexpr size_t k_variables_size = size_t{128} * 1024;

[[noreturn]] void wait_then_execute(int gate, pid_t parent, char* const* argv,
                                    const InheritedSignals& signals) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  static std::array<char, k_variables_size> variables;
  const ssize_t size = getppid() == parent ? recv(gate, variables.data(), variables.size(), 0) : 0;
  if (size > 0) {
    for (char* next = variables.data(); *next != '\0'; next += std::strlen(next) + 1) {
      putenv(next);
    }
    signals.restore();
    execvp(argv[0], argv);
    const int problem = errno;
    send(gate, &problem, sizeof problem, MSG_NOSIGNAL);
  }
  _exit(127);
}

} // namespace

Command::Command(const Strings& arguments, const InheritedSignals& signals) {
  std::vector<char*> argv;
  for (const std::string& argument : arguments) {
    argv.push_back(const_cast<char*>(argument.c_str()));
  }
  argv.push_back(nullptr);
  auto [ours, theirs] = socket_pair();
  const pid_t parent = getpid();
  m_pid = fork();
  if (m_pid < 0) {
    throw system_error("cannot start the command: fork");
  }
  if (m_pid == 0) {
    ours.close();
    for (const int fd : library_descriptors()) {
      close(fd);
    }
    wait_then_execute(theirs.get(), parent, argv.data(), signals);
  }
  m_gate = std::move(ours);
}

Command::~Command() {
  if (!m_started) {
    kill(m_pid, SIGKILL);
    waitpid(m_pid, nullptr, 0);
  }
}

void Command::start(const Strings& variables) {
  std::string block;
  for (const std::string& variable : variables) {
    block.append(variable).push_back('\0');
  }
  if (!send_message(m_gate.get(), block + '\0')) {
    throw system_error("cannot start the command");
  }
  m_started = true;
}

int Command::exec_error() const {
  int problem = 0;
  recv(m_gate.get(), &problem, sizeof problem, MSG_DONTWAIT);
  return problem;
}

} // namespace dlock::os
