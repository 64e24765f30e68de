#pragma once

#include "supervise/run_result.hpp"

namespace dlock::cli {

// How the process ends.
struct Exit {
  int code = 0;
  int signal = 0; // if not 0, it dies of this instead

  int shell_status() const { return signal != 0 ? 128 + signal : code; }
};

constexpr int k_exit_busy = 75;
constexpr int k_exit_lost = 76;

Exit exit_for(Fault fault);
Exit exit_for(const RunResult& result, int busy_code);

// Logs the result's message, and gives its Exit.
Exit conclude(const RunResult& result, int busy_code);

} // namespace dlock::cli
