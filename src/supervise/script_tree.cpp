#include "supervise/script_tree.hpp"

#include "base/error.hpp"
#include "os/files.hpp"
#include "supervise/job_tree.hpp"

#include <fcntl.h>

#include <algorithm>
#include <csignal>
#include <utility>

namespace dlock {

namespace {

int64_t own_birth() {
  const auto self = os::Process::self();
  return self ? self->birth() : 0;
}

// They clean up by themselves once what they guard is gone.
bool is_warden(const os::Process& process) {
  return process.name() == k_guardian_title || process.name() == k_deputy_title;
}

bool only_passes_output_on(const os::Process& process, const os::Process& parent) {
  if (process.name() == "timeout" || process.name() == "sudo" || process.name() == "time") {
    return true;
  }
  // Only the shell that captures a subshell's output holds the pipe that the subshell writes to.
  const std::string output = process.descriptor_target(1);
  return process.is_unexecuted_fork() && output.starts_with("pipe:") &&
         std::ranges::any_of(
             parent.descriptors(),
             [&](int fd) { return fd > 2 && parent.descriptor_target(fd) == output; }) &&
         parent.descriptor_target(1) != output;
}

bool is_subshell_on_our_pipe(const os::Process& process, const os::Process& /*parent*/) {
  const auto self = os::Process::self();
  const std::string output = process.descriptor_target(1);
  return process.is_unexecuted_fork() && output.starts_with("pipe:") && self &&
         self->descriptor_target(1) == output;
}

template <typename Predicate>
os::Process first_ancestor_but(const Predicate& is_skipped) {
  const auto self = os::Process::self();
  auto shell = self ? os::Process::find(self->parent()) : std::nullopt;
  if (!shell) {
    throw Error(Fault::usage, "cannot see the calling shell in /proc; name it with --pid");
  }
  for (auto above = os::Process::find(shell->parent()); above && is_skipped(*shell, *above);
       above = os::Process::find(shell->parent())) {
    shell = std::move(above);
  }
  return std::move(*shell);
}

} // namespace

ScriptTree::ScriptTree(os::Process shell, bool spares_shell)
    : m_shell(std::move(shell)), m_spares_shell(spares_shell), m_since(own_birth()) {
  os::raise_descriptor_limit(); // each process takes one
  if (!spares_shell && !m_shell.has_ended()) {
    add(m_shell.pid());
  }
}

void ScriptTree::mark_shell() {
  m_lineage.emplace().mark(m_shell.pid());
}

void ScriptTree::leave_shell() {
  if (std::exchange(m_follows_shell, false) && m_lineage) {
    m_lineage->unmark(m_shell.pid());
  }
}

void ScriptTree::refresh() {
  std::erase_if(m_known, [](const auto& entry) { return entry.second.has_ended(); });
  if (m_spares_shell && m_follows_shell) {
    add_descendants(m_shell, m_since);
  }
  for (const auto& [pid, process] : m_known) {
    add_descendants(process, 0);
  }
}

void ScriptTree::add_descendants(const os::Process& root, int64_t born_since) {
  os::for_each_descendant(root, [&](const os::Process& process) {
    // A known process gets a walk of its own.
    const bool is_new = process.birth() >= born_since && !m_known.contains(process.pid());
    if (is_new && !is_warden(process)) {
      add(process.pid());
    }
    return is_new;
  });
}

void ScriptTree::search() {
  for (const pid_t pid : m_lineage ? os::numbered_entries(AT_FDCWD, "/proc") : std::vector<int>()) {
    const bool is_new = pid != m_shell.pid() && !m_known.contains(pid) && m_lineage->includes(pid);
    if (const auto process = is_new ? os::Process::find(pid) : std::nullopt;
        process && !is_warden(*process)) {
      add(pid);
    }
  }
  refresh();
}

void ScriptTree::add(pid_t pid) {
  if (auto process = os::Process::find(pid); process && pid != m_exempt) {
    m_known.emplace(pid, std::move(*process));
  }
}

void ScriptTree::exempt(pid_t pid) {
  m_exempt = pid;
  m_known.erase(pid);
}

void ScriptTree::terminate() {
  if (m_spares_shell && !m_known.empty()) {
    leave_shell();
  }
  for (const auto& [pid, process] : m_known) {
    process.signal(SIGTERM);
    process.signal(SIGCONT);
  }
}

void ScriptTree::kill() {
  if (m_spares_shell && !m_known.empty()) {
    leave_shell();
  }
  // Frozen first: nobody would adopt for us a child that was forked just before its parent died.
  constexpr int k_most_rounds = 10;
  size_t frozen = 0;
  for (int round = 0; round < k_most_rounds && frozen != m_known.size(); ++round) {
    for (const auto& [pid, process] : m_known) {
      process.signal(SIGSTOP);
    }
    frozen = m_known.size();
    refresh();
  }
  for (const auto& [pid, process] : m_known) {
    kill_or_relay(process);
    process.signal(SIGCONT);
  }
}

void ScriptTree::keep_leftovers() {
  leave_shell();
  std::erase_if(m_known, [this](const auto& entry) {
    const auto current = os::Process::find(entry.first);
    return !current || current->birth() < m_since || current->session() != m_shell.session() ||
           entry.first == m_shell.pid();
  });
}

Strings ScriptTree::census() const {
  Strings names;
  for (const auto& [pid, process] : m_known) {
    names.push_back(label_of(process));
  }
  return names;
}

os::Process calling_shell() {
  return first_ancestor_but([](const os::Process& process, const os::Process& parent) {
    return is_subshell_on_our_pipe(process, parent) || only_passes_output_on(process, parent);
  });
}

os::Process capturing_shell() {
  return first_ancestor_but(is_subshell_on_our_pipe);
}

// By POSIX's rule: -i, or no script and a terminal to read from.
bool is_interactive_shell(const os::Process& process) {
  const std::string line = process.read("cmdline");
  const auto words = split(line, '\0');
  if (process.is_unexecuted_fork() ||
      !(process.name().ends_with("sh") || words[0].ends_with("sh"))) {
    return false;
  }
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
  const std::string input = process.descriptor_target(0);
  return input.starts_with("/dev/pts/") || input.starts_with("/dev/tty") || input == "/dev/console";
}

} // namespace dlock
