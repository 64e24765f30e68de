#pragma once

#include "os/descriptor.hpp"

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace dlock::os {

// One process, held by its /proc folder, so that a recycled PID is never mistaken for it.
// Its numbers are those of /proc, which may belong to an outer PID namespace.
class Process {
public:
  static std::optional<Process> find(pid_t pid);
  static std::optional<Process> self();

  pid_t pid() const { return m_pid; }
  pid_t parent() const { return m_parent; }
  pid_t session() const { return m_session; }
  const std::string& name() const { return m_name; }
  bool is_zombie() const { return m_zombie; }
  // Clock ticks from boot to its start; with the PID, it identifies a process.
  int64_t birth() const { return m_birth; }
  // A subshell, for one.
  bool is_unexecuted_fork() const { return m_unexecuted_fork; }

  // These look at the process as it is now.
  bool has_ended() const;
  std::string read(const char* file) const;
  std::vector<int> descriptors() const;
  std::string descriptor_target(int fd) const;
  // Readable once it has ended; closed on kernels that cannot tell.
  Fd end_descriptor() const;
  std::vector<pid_t> children() const;

  // False if we lack the permission.
  bool signal(int number) const;

private:
  static std::optional<Process> open(Fd folder);

  Fd m_folder;
  std::string m_name;
  pid_t m_pid = 0;
  pid_t m_parent = 0;
  pid_t m_session = 0;
  int64_t m_birth = 0;
  bool m_unexecuted_fork = false;
  bool m_zombie = false;
};

// Visits the live descendants, parents first. Returning false skips a process's own descendants.
// A walk can miss a process that is being born or adopted; only reap_children can prove the end.
void for_each_descendant(const Process& root, const std::function<bool(const Process&)>& visit);

std::vector<pid_t> own_children();

// Makes this process adopt its orphaned descendants.
void adopt_orphans();

// Collects every child that has ended. Returns whether any child is left.
bool reap_children(const std::function<void(pid_t, int wait_status)>& ended);

} // namespace dlock::os
