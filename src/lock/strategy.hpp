#pragma once

#include "base/duration.hpp"

#include <array>
#include <optional>
#include <string_view>

namespace dlock {

enum class Waiting { no, one_round, all_rounds, without_limit };
enum class StillBusy { skip, fail, fall_back };

struct Strategy {
  std::string_view name;
  Waiting waiting;
  StillBusy still_busy;
  std::string_view summary;

  // Rounds are one unbroken wait, so that a waiter keeps its place in the queue.
  constexpr std::optional<Duration> total_wait(Duration round, int rounds) const {
    switch (waiting) {
    case Waiting::no:
      return 0ms;
    case Waiting::one_round:
      return round;
    case Waiting::all_rounds:
      return std::min(round * rounds, k_longest_duration);
    case Waiting::without_limit:
      break;
    }
    return std::nullopt;
  }
};

inline constexpr std::array<Strategy, 6> k_strategies{{
    {"skip-fast", Waiting::no, StillBusy::skip, "Exit 0 at once, silently"},
    {"fail-fast", Waiting::no, StillBusy::fail, "Exit 75 at once, naming the holder"},
    {"keep-trying", Waiting::without_limit, StillBusy::fail, "Wait without limit"},
    {"skip-after-retry-timeout", Waiting::one_round, StillBusy::skip,
     "Wait for --wait, then exit 0, silently"},
    {"fail-after-retry-timeout", Waiting::one_round, StillBusy::fail,
     "Wait for --wait, then exit 75 (the default)"},
    {"retry-then-fallback", Waiting::all_rounds, StillBusy::fall_back,
     "Wait --retries x --wait, then run --fallback"},
}};

} // namespace dlock
