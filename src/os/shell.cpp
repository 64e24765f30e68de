#include "os/shell.hpp"

#include "os/deadline.hpp"
#include "os/descendants.hpp"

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
constexpr auto k_loggers = std::to_array<std::string_view>({"tee", "logger", "ts"});

// A shell keeps its own descriptors here and above, such as a stream during a redirection.
constexpr int k_first_private_fd = 10;

// "/bin/ksh93" and a login shell's "-ksh" are both "ksh".
std::string_view program_name(std::string_view path) {
  const std::string_view name = path.substr(path.find_last_of('/') + 1);
  const size_t start = name.starts_with('-') ? 1 : 0;
  return name.substr(start, name.find_first_of("-0123456789", start) - start);
}

Strings words_of(const Process& process) {
  Strings words = process.arguments();
  if (words.size() > 1 && program_name(words.front()) == "busybox") {
    words.erase(words.begin());
  }
  return words;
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
  return parent && parent->arguments() == process.arguments();
}

// As `sh -c 'dlock acquire ...'` is, which make, cron and system() put around a command.
bool is_wrapper(const Process& process) {
  if (!is_shell(process)) {
    return std::ranges::contains(k_wrappers, process.name());
  }
  const Strings words = words_of(process);
  const std::string text = words.size() > 2 && words[1] == "-c"
                               ? words[words[2] == "--" && words.size() > 3 ? 3 : 2]
                               : "";
  return text.contains(" acquire ") &&
         replace_all(trim(text), ">&", "").find_first_of(";&|(`\n") == std::string::npos;
}

// The pipes that the process has open in that mode, on descriptors that `is_wanted` accepts.
template <typename Predicate>
Strings pipes_of(const Process& process, unsigned long mode, const Predicate& is_wanted) {
  Strings pipes;
  for (const int fd : process.numbered_entries("fd")) {
    std::string target = is_wanted(fd) ? process.link_target(cat("fd/", fd)) : "";
    const std::string flags =
        target.starts_with("pipe:") ? process.field(cat("fdinfo/", fd), "flags") : "";
    if (!flags.empty() && (std::strtoul(flags.c_str(), nullptr, 8) & O_ACCMODE) == mode) {
      pipes.push_back(std::move(target));
    }
  }
  return pipes;
}

// Those of the pipes whose reading end the process has.
Strings read_by(const Process& process, Strings pipes) {
  const Strings read = pipes_of(process, O_RDONLY, [&pipes](int) { return !pipes.empty(); });
  std::erase_if(pipes,
                [&read](const std::string& pipe) { return !std::ranges::contains(read, pipe); });
  return pipes;
}

// A shell that is building a pipeline has the reading end too, but does not sleep before a child
// of its has it.
bool captures(const Process& shell, Strings pipes) {
  for (std::chrono::microseconds pause = 50us;; pause *= 2) {
    const auto current = Process::find(shell.id());
    pipes = read_by(shell, std::move(pipes));
    if (!current || pipes.empty()) {
      return false;
    }
    if (current->is_asleep() || pause > 1s) {
      break;
    }
    sleep_until({now() + pause});
  }
  bool is_pipeline = false;
  const auto look_at = [&](const Process& child) {
    is_pipeline = is_pipeline || !read_by(child, pipes).empty();
    return false;
  };
  walk_descendants(shell, look_at, nullptr);
  return !is_pipeline;
}

// The shell whose $(...) this subshell is, or is a foreground part of.
std::optional<Caller> capturer_of(const Process& subshell) {
  auto parent = is_subshell(subshell) ? parent_of(subshell) : std::nullopt;
  // A shell has what it starts with '&' ignore interrupts.
  const bool may_be_background = parent && subshell.ignores(SIGINT);
  if (!parent || (may_be_background && !parent->ignores(SIGINT))) {
    return std::nullopt;
  }
  const auto is_output = [](int fd) { return fd == 1 || fd >= k_first_private_fd; };
  if (captures(*parent, pipes_of(subshell, O_WRONLY, is_output))) {
    return Caller{std::move(*parent), true};
  }
  auto capturer = capturer_of(*parent);
  if (capturer) {
    capturer->is_in_doubt = capturer->is_in_doubt || may_be_background;
  }
  return capturer;
}

std::optional<Process> nearest_ancestor(const Process& process) {
  auto ancestor = parent_of(process);
  while (ancestor && is_wrapper(*ancestor)) {
    ancestor = parent_of(*ancestor);
  }
  return ancestor && !ancestor->is_zombie() && ancestor->local_pid() != 0 ? std::move(ancestor)
                                                                          : std::nullopt;
}

bool is_terminal(const Process& process, int fd) {
  const std::string target = process.link_target(cat("fd/", fd));
  return target.starts_with("/dev/pts/") || target.starts_with("/dev/tty") ||
         target == "/dev/console";
}

} // namespace

std::optional<Caller> find_caller() {
  const Process self = Process::self();
  auto process = nearest_ancestor(self);
  if (!process) {
    return std::nullopt;
  }
  if (captures(*process, {self.link_target("fd/1")})) {
    return Caller{std::move(*process), true};
  }
  auto capturer = capturer_of(*process);
  return capturer ? std::move(capturer) : Caller{std::move(*process)};
}

std::optional<Caller> find_calling_script() {
  auto caller = find_caller();
  while (auto above =
             caller && !caller->is_in_doubt ? capturer_of(caller->process) : std::nullopt) {
    caller = std::move(above);
  }
  // A script that lets our output through to another's $(...) may be a mere wrapper of ours.
  if (caller && !caller->captures_output && !is_subshell(caller->process)) {
    auto above = nearest_ancestor(caller->process);
    const Strings output{Process::self().link_target("fd/1")};
    while (above && is_shell(*above) && !(caller->is_in_doubt = captures(*above, output)) &&
           is_subshell(*above)) {
      above = parent_of(*above);
    }
  }
  return caller;
}

// Not by its name, which for a script is the script's.
bool is_shell(const Process& process) {
  return std::ranges::contains(k_shells, program_name(words_of(process).front())) ||
         std::ranges::contains(k_shells, program_name(process.link_target("exe")));
}

// No script, even with -i, and -i or a terminal to read from.
bool is_interactive_shell(const Process& process) {
  if (!is_shell(process) || is_subshell(process)) {
    return false;
  }
  const Strings words = words_of(process);
  bool says_so = false;
  for (size_t i = 1; i < words.size() && !words[i].empty(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-') && !word.starts_with('+')) {
      return false;
    }
    const bool is_letters = word.size() > 1 && word[0] == '-' && word[1] != '-';
    says_so = says_so || word == "--interactive" || (is_letters && word.contains('i'));
    const bool has_value = word == "--rcfile" || word == "--init-file" ||
                           (!word.starts_with("--") && to_lower(word).ends_with('o'));
    i += has_value ? 1 : 0;
  }
  // In `while ...; done <file`, its job control gives it away.
  return says_so || is_terminal(process, 0) ||
         (process.ignores(SIGTTOU) &&
          std::ranges::any_of(process.numbered_entries("fd"), [&](int fd) {
            return fd >= k_first_private_fd && is_terminal(process, fd);
          }));
}

bool only_logs(const Process& process, const Strings& pipes) {
  if (!std::ranges::contains(k_loggers, process.name())) {
    return false;
  }
  const std::string input = process.link_target("fd/0");
  return input.starts_with("pipe:") && std::ranges::contains(pipes, input);
}

} // namespace dlock::os
