#pragma once

#include "lock/retry.hpp"

namespace dlock::queue {

// Over how long clients that have collided should come again. In a crowd, a try has taken as long
// as the store needs to serve them all, and only one of them has won.
inline Duration spread_after(int conflicts, Duration slowest_try) {
  constexpr Duration k_usual_try = 20ms;
  return std::min(conflicts * 2ms, k_usual_try) + 3 * std::max(slowest_try - k_usual_try, 0ms);
}

// Repeats `step` for as long as it returns nothing, because others change the record under it.
template <typename Step>
std::invoke_result_t<Step>::value_type until_settled(const Deadline& deadline, const Step& step,
                                                     Duration longest_pause = k_longest_duration) {
  Duration slowest = 0ms;
  for (int conflicts = 0; !deadline.passed() || conflicts == 0; ++conflicts) {
    const Instant start = now();
    if (auto result = step()) {
      return *std::move(result);
    }
    slowest = std::max(slowest, time_since(start));
    const Duration spread =
        std::min({spread_after(conflicts, slowest), time_until(deadline.at) / 2, longest_pause});
    os::sleep_until(deadline.within(jittered(2 * spread) - spread));
  }
  throw Error(Fault::transient, "too many clients are changing the lock at once; try again");
}

} // namespace dlock::queue
