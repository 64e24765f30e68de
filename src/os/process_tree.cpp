#include "os/process_tree.hpp"

#include "base/text.hpp"
#include "os/files.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <csignal>
#include <deque>

namespace dlock::os {

namespace {

// For kernels built without CONFIG_PROC_CHILDREN.
std::vector<pid_t> scan_for_children(pid_t parent) {
  std::vector<pid_t> found;
  for (const pid_t pid : numbered_entries(AT_FDCWD, "/proc")) {
    if (const auto process = Process::find(pid); process && process->parent() == parent) {
      found.push_back(pid);
    }
  }
  return found;
}

} // namespace

std::optional<Process> Process::find(pid_t pid) {
  return open(open_folder(AT_FDCWD, cat("/proc/", pid)));
}

std::optional<Process> Process::self() {
  return open(open_folder(AT_FDCWD, "/proc/self"));
}

std::optional<Process> Process::open(Fd folder) {
  Process process;
  process.m_folder = std::move(folder);
  const std::string stat = process.read("stat");
  // The name is any text, so the fields are counted from its last parenthesis.
  const size_t name_start = stat.find(" (");
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) {
    return std::nullopt;
  }
  const auto fields = split(std::string_view(stat).substr(name_end + 2), ' ');
  // Numbered as in proc(5).
  const auto field = [&fields](size_t n) { return to_integer(fields.at(n - 3)).value_or(0); };
  process.m_pid = static_cast<pid_t>(to_integer(stat.substr(0, name_start)).value_or(0));
  process.m_name = stat.substr(name_start + 2, name_end - name_start - 2);
  process.m_parent = static_cast<pid_t>(field(4));
  process.m_session = static_cast<pid_t>(field(6));
  process.m_birth = field(22);
  constexpr uint64_t k_forked_without_exec = 0x40;
  process.m_unexecuted_fork = (static_cast<uint64_t>(field(9)) & k_forked_without_exec) != 0;
  // A process whose first thread has exited shows as a zombie while the others run on.
  process.m_zombie = (fields[0] == "Z" || fields[0] == "X") && field(20) <= 1;
  return process;
}

bool Process::has_ended() const {
  const auto current = open(open_folder(m_folder.get(), "."));
  return !current || current->is_zombie();
}

std::string Process::read(const char* file) const {
  return read_file(m_folder.get(), file).value_or("");
}

std::vector<int> Process::descriptors() const {
  return numbered_entries(m_folder.get(), "fd");
}

std::string Process::descriptor_target(int fd) const {
  std::string target(PATH_MAX, '\0');
  const ssize_t size =
      readlinkat(m_folder.get(), cat("fd/", fd).c_str(), target.data(), target.size());
  target.resize(static_cast<size_t>(std::max<ssize_t>(size, 0)));
  return target;
}

Fd Process::end_descriptor() const {
  return Fd(static_cast<int>(syscall(SYS_pidfd_open, m_pid, 0)));
}

std::vector<pid_t> Process::children() const {
  static const bool listed_by_kernel = access("/proc/thread-self/children", F_OK) == 0;
  if (!listed_by_kernel) {
    return scan_for_children(m_pid);
  }
  std::vector<pid_t> found;
  for (const int thread : numbered_entries(m_folder.get(), "task")) {
    const std::string list =
        read_file(m_folder.get(), cat("task/", thread, "/children")).value_or("");
    for (const std::string_view word : split(list, ' ')) {
      if (const auto pid = to_integer(word)) {
        found.push_back(static_cast<pid_t>(*pid));
      }
    }
  }
  return found;
}

bool Process::signal(int number) const {
  if (syscall(SYS_pidfd_send_signal, m_folder.get(), number, nullptr, 0) == 0 || errno == ESRCH) {
    return true;
  }
  // Older kernels and container profiles refuse that call itself.
  const auto us = self();
  return us && us->pid() == getpid() && (kill(m_pid, number) == 0 || errno == ESRCH);
}

void for_each_descendant(const Process& root, const std::function<bool(const Process&)>& visit) {
  struct Lead {
    pid_t pid;
    pid_t parent;
  };
  std::deque<Lead> leads;
  for (const pid_t child : root.children()) {
    leads.push_back({child, root.pid()});
  }
  for (; !leads.empty(); leads.pop_front()) {
    const Lead lead = leads.front();
    const auto process = Process::find(lead.pid);
    // Any other parent means that the PID has gone to a stranger since it was listed.
    if (!process || process->is_zombie() ||
        (process->parent() != lead.parent && process->parent() != root.pid())) {
      continue;
    }
    // Listed first, because the visit may kill it.
    const std::vector<pid_t> children = process->children();
    if (visit(*process)) {
      for (const pid_t child : children) {
        leads.push_back({child, lead.pid});
      }
    }
  }
}

std::vector<pid_t> own_children() {
  // Usually there are none, and this is the quickest way to learn it.
  siginfo_t info{};
  if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
    return {};
  }
  const auto self = Process::self();
  return self ? self->children() : std::vector<pid_t>();
}

void adopt_orphans() {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

bool reap_children(const std::function<void(pid_t, int)>& ended) {
  int status = 0;
  pid_t pid = 0;
  while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    ended(pid, status);
  }
  return pid == 0;
}

} // namespace dlock::os
