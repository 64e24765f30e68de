#include "os/command.hpp"

#include "base/error.hpp"
#include "os/deadline.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>

namespace dlock::os {

namespace {

constexpr std::string_view k_title = "lock-job";

bool set_variable(std::string_view variable) {
  const auto [name, value] = cut(variable, "=");
  return (value ? setenv(std::string(name).c_str(), std::string(*value).c_str(), 1)
                : unsetenv(std::string(name).c_str())) == 0;
}

// The order is the program's number and the variables, parted by NUL bytes.
void execute_on_order(const Fd& gate, std::span<const Strings* const> programs,
                      const InheritedSignals& signals) {
  wait_for(gate.get(), POLLIN, {});
  const std::string order = receive_message(gate.get()).value_or("");
  const auto parts = split(order, '\0');
  const auto program = to_integer(parts.front());
  if (program && std::all_of(parts.begin() + 1, parts.end(), set_variable)) {
    std::vector<char*> argv;
    for (const std::string& word : *programs[static_cast<size_t>(*program)]) {
      argv.push_back(const_cast<char*>(word.c_str()));
    }
    argv.push_back(nullptr);
    restore_descriptor_limit();
    signals.restore();
    execvp(argv.front(), argv.data());
    send_message(gate.get(), cat(errno));
    _exit(127);
  }
}

} // namespace

Command::Command(std::initializer_list<const Strings*> programs, const InheritedSignals& signals) {
  std::pair<Fd, Fd> gate = socket_pair();
  m_child.emplace(k_title, std::span<char*>(), [&] {
    gate.first.close();
    execute_on_order(gate.second, programs, signals);
  });
  m_gate = std::move(gate.first);
}

void Command::start(size_t program, const Strings& variables) {
  std::string order = cat(program);
  for (const std::string& variable : variables) {
    order.append(1, '\0').append(variable);
  }
  if (!send_message(m_gate.get(), order)) {
    throw system_error("cannot start the command");
  }
  m_child->disown();
}

int Command::exec_error() const {
  return static_cast<int>(to_integer(receive_message(m_gate.get()).value_or("")).value_or(0));
}

} // namespace dlock::os
