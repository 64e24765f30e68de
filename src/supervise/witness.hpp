#pragma once

#include "os/children.hpp"
#include "os/descriptor.hpp"
#include "os/signals.hpp"

namespace dlock {

// An idle child in the caller's process group, with every signal blocked. A signal is pending there
// exactly when it went to the whole group, and so has reached the job already.
class Witness {
public:
  // `not_for_it` is a descriptor whose closing someone waits for.
  Witness(std::span<char*> argv, int not_for_it);

  pid_t pid() const { return m_child->pid(); }

  // Whether it got the same signal from the same sender. False if it cannot be asked.
  bool has_seen(const os::Signal& signal);

private:
  os::Fd m_socket;
  std::optional<os::BoundChild> m_child;
};

} // namespace dlock
