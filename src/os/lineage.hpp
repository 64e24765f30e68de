#pragma once

#include "os/process.hpp"

#include <set>

namespace dlock::os {

// A mark on processes, which everything that they start from then on inherits, through fork, exec,
// setsid and a cleared environment. It lives in a resource limit that was unlimited, as a number so
// large that it still limits nothing. Each such limit has room for two marks.
class Lineage {
public:
  Lineage();

  // False if the process has no room left, or is not ours to change.
  bool mark(const Process& process);
  void unmark(const Process& process) const;

  // Nothing if no process has that PID any more.
  std::optional<bool> includes(pid_t pid) const;

private:
  uint64_t m_id = 0;
  Fd m_claim; // shows others that the mark is still in use
  std::set<size_t> m_carriers_used;
};

} // namespace dlock::os
