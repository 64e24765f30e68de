#include "lock/retry.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "os/host.hpp"

namespace dlock {

Duration jittered(Duration span) {
  return span / 2 + span * static_cast<unsigned char>(os::random_bytes(1).front()) / 512;
}

void Retries::pause_or_throw(const Error& error, const Deadline& deadline) {
  if (now() + m_pause >= deadline.at) {
    // A try that the deadline cut short would hide the real cause behind its time-out.
    throw Error(deadline.passed() && m_previous && error.fault() == Fault::transient ? *m_previous
                                                                                     : error);
  }
  log::detail(cat("retrying: ", error.what()));
  m_previous = error;
  os::sleep_until(deadline.within(jittered(m_pause)));
  m_pause = std::min<Duration>(m_pause * 2, 200ms);
}

} // namespace dlock
