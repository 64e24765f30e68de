#include "backend/queue/gate.hpp"

#include "base/log.hpp"
#include "base/text.hpp"
#include "lock/retry.hpp"
#include "os/local_socket.hpp"

namespace dlock::queue {

os::Fd pass_gate(const std::string& server, const std::string& key, const Deadline& deadline) try {
  constexpr int k_places = 3;
  constexpr Duration k_first_pause = 4ms;
  constexpr Duration k_longest_wait = 2min;
  const std::string name = cat("dlock-gate-", std::hash<std::string>()(server + key), "-");
  const Deadline until = deadline.within(jittered(k_longest_wait));
  // One more, for when those inside are suspended, or newcomers keep being quicker.
  const Instant spare_opens = now() + 5s;
  for (Duration pause = k_first_pause; !until.passed();
       pause = std::min<Duration>(pause * 2, 200ms)) {
    for (int place = 0; place < k_places + (now() >= spare_opens ? 1 : 0); ++place) {
      if (os::Fd taken = os::bind_local_name(cat(name, place))) {
        return taken;
      }
    }
    if (pause == k_first_pause) {
      log::detail("letting other runs of this host connect first");
    }
    os::sleep_until(until.within(jittered(pause)));
  }
  return {};
} catch (const Error& error) {
  log::detail(error.what());
  return {};
}

} // namespace dlock::queue
