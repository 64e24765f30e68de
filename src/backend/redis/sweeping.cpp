#include "backend/redis/sweeping.hpp"

#include "base/log.hpp"

#include <utility>

namespace dlock::redis {

void Sweeper::enlist(const std::string& key, const Reply& reply, const Deadline& deadline) try {
  constexpr int64_t k_old_for_each_new = 4;
  if (reply["enlist"] && !m_has_failed && !m_enlisted.contains(key)) {
    schedule(key, reply["enlist"].text, deadline.share(4));
    m_enlisted.insert(key);
    m_owed += k_old_for_each_new;
  }
} catch (const Error& error) {
  m_has_failed = true; // the index may be on another node, and the lease is running
  log::detail(cat("the marks will not be cleared out: ", error.what()));
}

void Sweeper::sweep(const Deadline& whole) try {
  if (m_owed == 0) {
    return;
  }
  const Deadline deadline = whole.share(4);
  const Reply due =
      m_router.run(Request("take_due", index()).with("count", std::exchange(m_owed, 0)), deadline);
  for (const Reply& name : due["names"].items) {
    const Reply kept = m_router.run(Request("sweep", name.text), deadline);
    schedule(name.text, kept["needed_until"].text, deadline);
  }
} catch (const Error& error) {
  log::detail(cat("stopped clearing out old marks: ", error.what()));
}

void Sweeper::try_index(const Deadline& deadline) {
  schedule("-", "", deadline);
}

// Without a time, the key leaves the index.
void Sweeper::schedule(const std::string& key, const std::string& time, const Deadline& deadline) {
  m_router.run(Request("schedule", index()).with("name", key).with("time", time), deadline);
}

} // namespace dlock::redis
