#pragma once

#include "base/text.hpp"
#include "os/descriptor.hpp"

#include <sys/types.h>

#include <compare>

// Processes as /proc shows them. Whatever cannot be found out throws an Error: no answer here means
// "gone" unless the kernel said so.
namespace dlock::os {

// Names one process for good, although its PID may be recycled.
struct ProcessId {
  pid_t pid = 0;
  int64_t birth = 0; // in clock ticks from boot

  auto operator<=>(const ProcessId&) const = default;
};

// One process, held by its /proc folder. Its numbers are those of /proc, which may belong to an
// outer PID namespace. Of one that /proc hides, only the PID and the session are known.
class Process {
public:
  static std::optional<Process> find(pid_t pid);
  // Nothing once it has ended.
  static std::optional<Process> find(ProcessId id);
  static Process self();

  ProcessId id() const { return m_id; }
  pid_t pid() const { return m_id.pid; }
  pid_t parent() const { return m_parent; }
  pid_t session() const { return m_session; }
  const std::string& name() const { return m_name; }
  bool is_hidden() const { return !m_folder; }
  bool is_zombie() const { return m_state == 'Z'; }
  bool is_asleep() const { return m_state == 'S'; }
  // A subshell, for one. Nothing where the kernel does not tell.
  std::optional<bool> is_unexecuted_fork() const;

  // These look at the process as it is now, and find nothing once it has ended.
  std::string read(const std::string& file) const;
  // What follows "NAME:" in such a file as "status".
  std::string field(const std::string& file, std::string_view name) const;
  // At least one, and without an emulator that stands in front.
  Strings arguments() const;
  bool ignores(int signal) const;
  std::string link_target(const std::string& link) const;
  std::vector<int> numbered_entries(const char* folder) const;
  // The PID that system calls take here; 0 if it has none in our namespace.
  pid_t local_pid() const;
  std::optional<uid_t> user() const;
  // Readable once it has ended; closed where the kernel cannot tell.
  Fd end_descriptor() const;
  // Makes its stderr this process's too, if that can be opened.
  void lend_stderr() const;

  // False if it lives and could not be signalled.
  bool signal(int number) const;

private:
  static std::optional<Process> from_folder(Fd folder);

  Fd m_folder;
  std::string m_name;
  ProcessId m_id;
  pid_t m_parent = 0;
  pid_t m_session = 0;
  int64_t m_flags = 0;
  char m_state = '?';
};

// Whether this process shows in /proc. The second throws if not.
bool has_proc();
void require_proc();

// Whether /proc numbers processes as system calls do.
bool has_own_proc();

// Whether the mount option hidepid keeps some processes from this user's sight.
bool hides_processes();

std::vector<pid_t> all_pids();

} // namespace dlock::os
