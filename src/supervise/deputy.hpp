#pragma once

#include "supervise/script_tree.hpp"

namespace dlock {

// A child that does what a front would if the guardian is killed, for when there is no front any
// more: it kills the tree, then calls `after_kill`. Its copies of both are as of the fork.
class Deputy {
public:
  // `front` is the guardian's socket to a front that has yet to return, or -1.
  Deputy(ScriptTree& tree, int front, const std::function<void()>& after_kill);
  Deputy(const Deputy&) = delete;
  Deputy& operator=(const Deputy&) = delete;
  ~Deputy();

  pid_t pid() const { return m_pid; }

  // From now on, the tree relies on the lock.
  void arm();

private:
  os::Fd m_socket;
  pid_t m_pid = 0;
};

} // namespace dlock
