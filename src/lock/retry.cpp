#include "lock/retry.hpp"

#include "os/host.hpp"

namespace dlock {

Duration jittered(Duration span) {
  return span / 2 + span * static_cast<unsigned char>(os::random_bytes(1).front()) / 512;
}

bool BackOff::pause(const Deadline& deadline, Duration least_try) {
  if (now() + m_pause + least_try >= deadline.at) {
    return false;
  }
  os::sleep_until(deadline.within(jittered(m_pause)));
  m_pause = std::min<Duration>(m_pause * 2, 200ms);
  return true;
}

} // namespace dlock
