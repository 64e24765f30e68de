#pragma once

#include "base/error.hpp"
#include "lock/outcome.hpp"

#include <optional>
#include <string>

namespace dlock {

// The part of a result that travels as plain bytes.
struct RunFacts {
  Outcome outcome = Outcome::error;
  Fault fault = Fault::internal;  // for Outcome::error
  int exec_error = 0;             // likewise, if the command could not be executed
  std::optional<int> wait_status; // the job's or the fallback's, or a signal that ended the wait
  Duration waited{};
  std::optional<Duration> ran;
  std::optional<int64_t> token;
  bool release_failed = false;
  bool guardian_stays = false;
};

// How a run ended, as the guardian tells the front.
struct RunResult {
  RunFacts facts;
  std::string message; // for stderr, or empty
  std::string output;  // for stdout, where dlock has no job

  static RunResult failure(const std::exception& error);
  static RunResult interruption(int signal);

  std::string encode() const;
  static RunResult decode(std::string_view bytes);
};

// What a shell would show as $?.
int shell_status(int wait_status);

} // namespace dlock
