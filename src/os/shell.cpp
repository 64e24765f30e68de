#include "os/shell.hpp"

#include "os/deadline.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace dlock::os {

namespace {

constexpr auto k_shells = std::to_array<std::string_view>(
    {"sh", "bash", "rbash", "dash", "ash", "hush", "zsh", "ksh", "mksh", "lksh", "oksh", "posh",
     "yash", "osh", "fish", "csh", "tcsh"});

// They run one command, and end with it.
constexpr auto k_wrappers = std::to_array<std::string_view>({"timeout", "sudo", "doas", "time"});

// "/bin/ksh93" and a login shell's "-ksh" are both "ksh".
std::string_view program_name(std::string_view path) {
  const std::string_view name = path.substr(path.find_last_of('/') + 1);
  const size_t start = name.starts_with('-') ? 1 : 0;
  return name.substr(start, name.find_first_of("-0123456789", start) - start);
}

// Without the emulator that may stand in front.
Strings words_of(const Process& process) {
  const std::string line = process.read("cmdline");
  const auto words = split(line, '\0');
  const bool is_emulated = words.size() > 1 && program_name(words.front()) == "qemu";
  return {words.begin() + (is_emulated ? 1 : 0), words.end()};
}

// Not by its name, which for a script is the script's.
bool is_shell(const Process& process) {
  return std::ranges::count(k_shells, program_name(words_of(process).front())) > 0 ||
         std::ranges::count(k_shells, program_name(process.link_target("exe"))) > 0;
}

std::optional<Process> parent_of(const Process& process) {
  auto parent = process.parent() > 0 ? Process::find(process.parent()) : std::nullopt;
  return parent && !parent->is_hidden() ? std::move(parent) : std::nullopt;
}

bool is_subshell(const Process& process) {
  if (const auto known = process.is_unexecuted_fork()) {
    return *known;
  }
  const auto parent = parent_of(process);
  return parent && words_of(*parent) == words_of(process);
}

// As a shell arranges for what it starts with '&'.
bool ignores_interrupts(const Process& process) {
  const std::string mask = process.field("status", "SigIgn");
  return (std::strtoull(mask.c_str(), nullptr, 16) >> (SIGINT - 1U) & 1U) != 0;
}

// The pipes that the process has open in that mode, on descriptors that `is_wanted` accepts.
template <typename Predicate>
Strings pipes_of(const Process& process, unsigned long mode, const Predicate& is_wanted) {
  Strings pipes;
  for (const int fd : process.numbered_entries("fd")) {
    std::string target = is_wanted(fd) ? process.link_target(cat("fd/", fd)) : "";
    if (target.starts_with("pipe:") &&
        (std::strtoul(process.field(cat("fdinfo/", fd), "flags").c_str(), nullptr, 8) &
         O_ACCMODE) == mode) {
      pipes.push_back(std::move(target));
    }
  }
  return pipes;
}

// During a redirection, a shell keeps its stdout at 10 or above.
Strings outputs_of(const Process& subshell) {
  return pipes_of(subshell, O_WRONLY, [](int fd) { return fd == 1 || fd >= 10; });
}

bool has_reading_end(const Process& process, const Strings& pipes) {
  const Strings read = pipes_of(process, O_RDONLY, [&pipes](int) { return !pipes.empty(); });
  return std::ranges::find_first_of(read, pipes) != read.end();
}

// A shell that is still building a pipeline has the reading end too, but not once it sleeps.
bool reads_from(const Process& process, const Strings& pipes) {
  for (std::chrono::microseconds pause = 50us;; pause *= 2) {
    const auto current = Process::find(process.id());
    if (!current || !has_reading_end(process, pipes)) {
      return false;
    }
    if (current->is_asleep() || pause > 1s) {
      return true;
    }
    sleep_until({now() + pause});
  }
}

// The shell whose $(...) this subshell is, or is a foreground part of.
std::optional<Process> capturer_of(const Process& subshell) {
  auto parent = is_subshell(subshell) ? parent_of(subshell) : std::nullopt;
  if (!parent || (ignores_interrupts(subshell) && !ignores_interrupts(*parent))) {
    return std::nullopt;
  }
  return reads_from(*parent, outputs_of(subshell)) ? std::move(parent) : capturer_of(*parent);
}

} // namespace

std::optional<Caller> find_caller() {
  const Process self = Process::self();
  const std::string output = self.link_target("fd/1");
  auto process = parent_of(self);
  while (process && std::ranges::count(k_wrappers, process->name()) > 0) {
    process = parent_of(*process);
  }
  if (!process || process->is_zombie() || process->local_pid() == 0) {
    return std::nullopt;
  }
  bool captures_output = reads_from(*process, {output});
  if (auto capturer = captures_output ? std::nullopt : capturer_of(*process)) {
    process = std::move(capturer);
    captures_output = true;
  }
  const bool shell = is_shell(*process);
  return Caller{std::move(*process), shell, captures_output};
}

// By POSIX's rule: -i, or no script and a terminal to read from.
bool is_interactive_shell(const Process& process) {
  if (!is_shell(process) || is_subshell(process)) {
    return false;
  }
  const Strings words = words_of(process);
  for (size_t i = 1; i < words.size() && !words[i].empty(); ++i) {
    const std::string_view word = words[i];
    const bool is_letters = word.size() > 1 && word[0] == '-' && word[1] != '-';
    if ((is_letters && word.find('i') != std::string_view::npos) || word == "--interactive") {
      return true;
    }
    if (!word.starts_with('-') && !word.starts_with('+')) {
      return false;
    }
    const bool has_value = word == "--rcfile" || word == "--init-file" ||
                           (!word.starts_with("--") && to_lower(word).ends_with('o'));
    i += has_value ? 1 : 0;
  }
  const std::string input = process.link_target("fd/0");
  return input.starts_with("/dev/pts/") || input.starts_with("/dev/tty") || input == "/dev/console";
}

} // namespace dlock::os
