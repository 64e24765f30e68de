#pragma once

#include "base/log.hpp"
#include "lock/retry.hpp"
#include "lock/shared_rules.hpp"

namespace dlock::web {

// Each try at a watch costs a connection, of a server that may be in trouble already.
class WatchPause {
public:
  void after(const Error& error, const Deadline& deadline) {
    log::detail(error.what());
    const bool is_repeat = now() < m_failed_at + 2 * k_slowest_heartbeat;
    m_pause = is_repeat ? std::min(m_pause * 2, k_slowest_heartbeat) : k_first_pause;
    m_failed_at = now();
    os::sleep_until(deadline.within(jittered(m_pause)));
  }

private:
  static constexpr Duration k_first_pause = 50ms;

  Duration m_pause = k_first_pause;
  Instant m_failed_at = Instant::min();
};

} // namespace dlock::web
