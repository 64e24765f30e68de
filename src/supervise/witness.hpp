#pragma once

#include "os/children.hpp"
#include "os/descriptor.hpp"
#include "os/signals.hpp"

#include <set>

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
  // The same, from any sender.
  bool has_had(int signal);

  // Whoever signals processes one by one may reach it after the front. Such a signal is dropped at
  // forget_at(), or it would be taken for the next.
  Instant forget_at() const { return m_unseen.empty() ? k_never : m_forget_at; }
  void forget();

private:
  std::optional<int64_t> sender_of(int signal);

  os::Fd m_socket;
  std::optional<os::BoundChild> m_child;
  std::set<int> m_unseen;
  Instant m_forget_at;
};

} // namespace dlock
