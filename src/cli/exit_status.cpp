#include "cli/exit_status.hpp"

#include "base/log.hpp"

#include <sys/wait.h>
#include <sysexits.h>

#include <cerrno>

namespace dlock::cli {

namespace {

constexpr int k_exit_timed_out = 124;
constexpr int k_exit_own_failure = 125;
constexpr int k_exit_cannot_run = 126;
constexpr int k_exit_not_found = 127;

} // namespace

Exit exit_for(Fault fault) {
  switch (fault) {
  case Fault::usage:
    return {EX_USAGE};
  case Fault::unavailable:
  case Fault::transient:
  case Fault::not_ready:
  case Fault::unsuitable:
    return {EX_UNAVAILABLE};
  case Fault::denied:
    return {EX_NOPERM};
  case Fault::internal:
    break;
  }
  return {k_exit_own_failure};
}

Exit exit_for(const RunResult& result, int busy_code) {
  switch (result.outcome) {
  case Outcome::skipped:
  case Outcome::deduplicated:
  case Outcome::acquired:
  case Outcome::ended:
    return {};
  case Outcome::busy:
    return {busy_code};
  case Outcome::lost:
    return {k_exit_lost};
  case Outcome::timed_out:
    return {k_exit_timed_out};
  case Outcome::killed:
    return {k_exit_own_failure};
  case Outcome::error:
    if (result.exec_error != 0) {
      return {result.exec_error == ENOENT ? k_exit_not_found : k_exit_cannot_run};
    }
    return exit_for(result.fault);
  case Outcome::ran:
  case Outcome::failed:
  case Outcome::fallback:
  case Outcome::cancelled:
    break;
  }
  const int status = result.wait_status.value_or(0);
  return WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{WEXITSTATUS(status)};
}

Exit conclude(const RunResult& result, int busy_code) {
  const Outcome outcome = result.outcome;
  const bool is_notice =
      outcome == Outcome::ran || outcome == Outcome::failed || outcome == Outcome::busy;
  if (!result.message.empty()) {
    (is_notice ? log::warning : log::error)(result.message);
  }
  return exit_for(result, busy_code);
}

} // namespace dlock::cli
