#include "os/command.hpp"

#include "base/error.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace dlock::os {

namespace {

constexpr std::string_view k_title = "lock-job";

constexpr size_t k_longest_order = size_t{160} * 1024; // 64 names and 512 ancestors take 153 KiB
constexpr size_t k_usual_variables = 256;

// The child pays for each page that it touches, so all that it needs is made before the fork, and
// left untouched where it is only room.
struct Launch {
  std::vector<std::vector<char*>> programs;
  std::vector<char*> environment;
  static inline std::array<char, k_longest_order> order;

  explicit Launch(std::initializer_list<const Strings*> word_lists) {
    for (const Strings* words : word_lists) {
      std::vector<char*>& argv = programs.emplace_back();
      for (const std::string& word : *words) {
        argv.push_back(const_cast<char*>(word.c_str()));
      }
      argv.push_back(nullptr);
    }
    environment.reserve(k_usual_variables);
    for (char** entry = environ; *entry != nullptr; ++entry) {
      environment.push_back(*entry);
    }
  }

  void set_variable(char* variable) {
    const size_t length = std::strcspn(variable, "=");
    std::erase_if(environment, [&](const char* entry) {
      return std::strncmp(entry, variable, length) == 0 && entry[length] == '=';
    });
    if (variable[length] == '=') {
      environment.push_back(variable);
    }
  }

  // The order is the program's number, and the variables, each of which ends with a NUL byte.
  // Returns only on failure, with errno set.
  void execute_on_order(int gate, const InheritedSignals& signals) {
    const ssize_t size = read(gate, order.data(), k_longest_order);
    if (size <= 0) {
      return;
    }
    for (char* next = &order[1]; next < order.data() + size; next += std::strlen(next) + 1) {
      set_variable(next);
    }
    environment.push_back(nullptr);
    char* const* const argv = programs.at(static_cast<size_t>(order[0])).data();
    restore_descriptor_limit();
    signals.restore();
    execvpe(argv[0], argv, environment.data());
  }
};

} // namespace

Command::Command(std::initializer_list<const Strings*> programs, const InheritedSignals& signals) {
  Launch launch(programs);
  std::pair<Fd, Fd> gate = socket_pair();
  const auto give_up = [&gate] {
    send_message(gate.second.get(), cat(errno));
    _exit(127);
  };
  const auto work = [&] {
    gate.first.close();
    launch.execute_on_order(gate.second.get(), signals);
    give_up();
  };
  m_child.emplace(k_title, std::span<char*>(), work, give_up);
  m_gate = std::move(gate.first);
}

void Command::start(size_t program, const Strings& variables) {
  std::string order(1, static_cast<char>(program));
  for (const std::string& variable : variables) {
    order.append(variable).append(1, '\0');
  }
  errno = E2BIG;
  if (order.size() > k_longest_order || !send_message(m_gate.get(), order)) {
    throw system_error("cannot start the command");
  }
  m_child->disown();
}

int Command::exec_error() const {
  return static_cast<int>(to_integer(receive_message(m_gate.get()).value_or("")).value_or(0));
}

} // namespace dlock::os
