#include "os/process.hpp"

#include "base/error.hpp"
#include "os/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <csignal>

namespace dlock::os {

namespace {

bool means_gone_or_hidden(int problem) {
  return problem == ENOENT || problem == ESRCH || problem == EACCES || problem == EPERM;
}

// From the namespace of /proc inwards.
std::vector<pid_t> pids_in_namespaces(const Process& process) {
  std::vector<pid_t> pids;
  const std::string numbers = process.field("status", "NSpid");
  for (const std::string_view number : split(numbers, '\t')) {
    pids.push_back(static_cast<pid_t>(to_integer(number).value_or(0)));
  }
  return pids;
}

size_t namespace_depth() {
  static const size_t depth = pids_in_namespaces(Process::self()).size() - 1;
  return depth;
}

} // namespace

std::optional<Process> Process::find(pid_t pid) {
  Fd folder = open_folder(AT_FDCWD, cat("/proc/", pid));
  if (!folder && !means_gone_or_hidden(errno)) {
    throw system_error("cannot look into /proc");
  }
  if (auto process = from_folder(std::move(folder))) {
    return process;
  }
  if (!has_own_proc() || (kill(pid, 0) != 0 && errno == ESRCH)) {
    return std::nullopt;
  }
  Process hidden;
  hidden.m_name = "hidden";
  hidden.m_id = {pid};
  hidden.m_session = getsid(pid);
  return hidden;
}

std::optional<Process> Process::find(ProcessId id) {
  auto process = find(id.pid);
  const bool is_it = process && (process->id() == id || process->is_hidden());
  return is_it && !process->is_zombie() ? std::move(process) : std::nullopt;
}

Process Process::self() {
  auto process = from_folder(open_folder(AT_FDCWD, "/proc/self"));
  if (!process) {
    throw system_error("cannot look into /proc");
  }
  return std::move(*process);
}

std::optional<Process> Process::from_folder(Fd folder) {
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
  process.m_id = {static_cast<pid_t>(to_integer(stat.substr(0, name_start)).value_or(0)),
                  field(22)};
  if (process.pid() <= 0) {
    return std::nullopt; // gVisor shows one that was reaped a moment ago as 0, the parent of PID 1
  }
  process.m_name = stat.substr(name_start + 2, name_end - name_start - 2);
  process.m_parent = static_cast<pid_t>(field(4));
  process.m_session = static_cast<pid_t>(field(6));
  process.m_flags = field(9);
  // A process whose first thread has exited shows as a zombie while the others run on.
  const bool has_exited = fields[0] == "Z" || fields[0] == "X";
  process.m_state = !has_exited ? fields[0].at(0) : field(20) <= 1 ? 'Z' : 'R';
  return process;
}

std::optional<bool> Process::is_unexecuted_fork() const {
  constexpr uint64_t k_forked_without_exec = 0x40;
  return m_flags == 0
             ? std::nullopt
             : std::optional((static_cast<uint64_t>(m_flags) & k_forked_without_exec) != 0);
}

std::string Process::read(const std::string& file) const {
  auto content = m_folder ? read_file(m_folder.get(), file) : "";
  if (!content && !means_gone_or_hidden(errno)) {
    throw system_error("cannot read from /proc");
  }
  return std::move(content).value_or("");
}

std::string Process::field(const std::string& file, std::string_view name) const {
  const std::string lines = "\n" + read(file);
  return std::string(trim(cut(cut(lines, cat("\n", name, ":")).after.value_or(""), "\n").before));
}

Strings Process::arguments() const {
  const std::string line = read("cmdline");
  const auto words = split(line, '\0');
  const bool is_emulated =
      words.size() > 1 && words.front().substr(words.front().rfind('/') + 1).starts_with("qemu-");
  return {words.begin() + (is_emulated ? 1 : 0), words.end()};
}

bool Process::ignores(int signal) const {
  return (std::strtoull(field("status", "SigIgn").c_str(), nullptr, 16) >>
              static_cast<unsigned>(signal - 1) &
          1U) != 0;
}

std::string Process::link_target(const std::string& link) const {
  std::string target(PATH_MAX, '\0');
  const ssize_t size =
      m_folder ? readlinkat(m_folder.get(), link.c_str(), target.data(), target.size()) : 0;
  if (size < 0 && !means_gone_or_hidden(errno)) {
    throw system_error("cannot read a link in /proc");
  }
  target.resize(static_cast<size_t>(std::max<ssize_t>(size, 0)));
  return target;
}

std::vector<int> Process::numbered_entries(const char* folder) const {
  auto numbers = m_folder ? os::numbered_entries(m_folder.get(), folder) : std::vector<int>();
  if (!numbers && !means_gone_or_hidden(errno)) {
    throw system_error("cannot look into /proc");
  }
  return std::move(numbers).value_or(std::vector<int>());
}

pid_t Process::local_pid() const {
  if (has_own_proc()) {
    return pid();
  }
  const std::vector<pid_t> pids = pids_in_namespaces(*this);
  return pids.size() > namespace_depth() ? pids[namespace_depth()] : 0;
}

std::optional<uid_t> Process::user() const {
  struct stat status{};
  return fstat(m_folder.get(), &status) == 0 ? std::optional(status.st_uid) : std::nullopt;
}

Fd Process::end_descriptor() const {
  // A hidden process may be a zombie, whose descriptor would be readable for ever.
  return Fd(is_hidden() ? -1 : static_cast<int>(syscall(SYS_pidfd_open, local_pid(), 0)));
}

void Process::lend_stderr() const {
  const Fd theirs(
      openat(m_folder.get(), "fd/2", O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  dup3(theirs.get(), STDERR_FILENO, O_CLOEXEC);
}

bool Process::signal(int number) const {
  if (syscall(SYS_pidfd_send_signal, m_folder.get(), number, nullptr, 0) == 0 || errno == ESRCH) {
    return true;
  }
  // Older kernels, gVisor and container profiles refuse that call itself.
  const pid_t local = local_pid();
  return local > 0 && (kill(local, number) == 0 || errno == ESRCH);
}

bool has_proc() {
  return access("/proc/self/stat", R_OK) == 0;
}

void require_proc() {
  if (!has_proc()) {
    throw Error(Fault::internal, cat("cannot read /proc (", errno_text(errno),
                                     "), and so could not stop the job; mount it"));
  }
}

bool has_own_proc() {
  return namespace_depth() == 0;
}

bool hides_processes() {
  const std::string mounts = geteuid() == 0 ? "" : Process::self().read("mounts");
  const size_t last = mounts.rfind(" /proc proc ");
  if (last == std::string::npos) {
    return false;
  }
  const std::string_view options = cut(std::string_view(mounts).substr(last), "\n").before;
  const auto group = cut(options, "gid=").after;
  const auto exempt = group ? to_integer(group->substr(0, group->find_first_of(", "))) : 0;
  return cut(options, "hidepid=").after &&
         !(exempt && group_member(static_cast<gid_t>(*exempt)) != 0);
}

std::vector<pid_t> all_pids() {
  auto pids = numbered_entries(AT_FDCWD, "/proc");
  if (!pids) {
    throw system_error("cannot list /proc");
  }
  std::erase(*pids, 0); // gVisor's name for one that has just been reaped, and ours for ourselves
  return std::move(*pids);
}

} // namespace dlock::os
