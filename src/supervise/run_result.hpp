#pragma once

#include "base/error.hpp"
#include "base/fields.hpp"
#include "lock/backend.hpp"

namespace dlock {

// How a run ended.
struct RunResult {
  Outcome outcome = Outcome::error;
  std::string message;            // for stderr, or empty
  Fault fault = Fault::internal;  // for Outcome::error
  int exec_error = 0;             // likewise, if the command could not be executed
  std::optional<int> wait_status; // the job's or the fallback's, or a signal that ended the wait
  Duration waited{};
  std::optional<Duration> ran;
  std::vector<Grant> grants; // their tokens and slots
  std::string member;        // the key that was taken of a pool
  bool release_failed = false;
  bool guardian_stays = false;
  bool is_recorded = false; // in the store, although the guardian stays

  static RunResult failure(const std::exception& error);
  static RunResult interruption(int signal);

  // False while a block is yet to run.
  bool ends_run() const { return outcome != Outcome::acquired || !guardian_stays; }

  // By names, since `dlock release` may be of a later version than the guardian.
  void write(FieldWriter& fields) const;
  static RunResult read(const FieldReader& fields);
};

// What a shell would show as $?.
int shell_status(int wait_status);

} // namespace dlock
