#pragma once

#include <sys/types.h>

#include <cstdint>

namespace dlock::os {

// A mark on another process, which everything that it starts from then on inherits, through fork,
// exec, setsid and a cleared environment. It lives in RLIMIT_LOCKS, which Linux has not enforced
// since 2.4, and which has room for a process's two newest marks.
class Lineage {
public:
  Lineage();

  void mark(pid_t pid);
  // Restores the limit, unless a newer mark lies over this one.
  void unmark(pid_t pid) const;
  bool includes(pid_t pid) const;

private:
  uint64_t m_id = 0;
  uint64_t m_before = 0;
  uint64_t m_after = 0;
};

} // namespace dlock::os
