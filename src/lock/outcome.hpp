#pragma once

#include "base/duration.hpp"

#include <array>
#include <string_view>

namespace dlock {

// How a run ended. The names are stored in the history and written to reports.
enum class Outcome {
  ran,       // the job exited 0
  failed,    // the job exited otherwise
  ended,     // a block's shell ended without saying how
  timed_out, // --max-runtime
  lost,
  killed,    // dlock itself was killed
  error,     // the store failed, or the command could not be started
  cancelled, // given up before the job started; leaves no trace in the store
  skipped,
  deduplicated,
  busy,
  fallback,
  acquired, // and left to `dlock release`
};

inline constexpr std::array<std::string_view, 13> k_outcome_names{
    "ran",       "failed",  "ended",        "timed-out", "lost",     "killed",  "error",
    "cancelled", "skipped", "deduplicated", "busy",      "fallback", "acquired"};

constexpr std::string_view name_of(Outcome outcome) {
  return k_outcome_names.at(static_cast<size_t>(outcome));
}

// Whether the job came to its own end.
constexpr bool is_finished(Outcome outcome) {
  return outcome == Outcome::ran || outcome == Outcome::failed || outcome == Outcome::ended;
}

// What a release tells the store.
struct ReleaseReport {
  Outcome outcome = Outcome::cancelled;
  int exit_status = 0;
  Duration waited{};
  bool tree_killed = false; // the runs nested in the job are dead, so their holds go too
  bool is_recorded = false; // the store has the result already
  bool was_asked = false;   // to end, so that its status 0 may be that of a clean abort

  // Whether the job had its turn, which is what a minimum hold protects.
  bool used_its_turn() const {
    return is_finished(outcome) || outcome == Outcome::timed_out || outcome == Outcome::killed;
  }
};

} // namespace dlock
