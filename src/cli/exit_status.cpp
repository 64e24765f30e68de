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
  case Fault::unsuitable:
    return {EX_UNAVAILABLE};
  case Fault::denied:
    return {EX_NOPERM};
  case Fault::internal:
    break;
  }
  return {k_exit_own_failure};
}

Exit exit_for(const VerdictFacts& facts, int busy_code) {
  switch (facts.ending) {
  case Ending::skipped:
  case Ending::deduplicated:
  case Ending::acquired:
  case Ending::ended:
    return {};
  case Ending::busy:
    return {busy_code};
  case Ending::lost:
    return {k_exit_lost};
  case Ending::timed_out:
    return {k_exit_timed_out};
  case Ending::killed:
    return {k_exit_own_failure};
  case Ending::error:
    if (facts.exec_error != 0) {
      return {facts.exec_error == ENOENT ? k_exit_not_found : k_exit_cannot_run};
    }
    return exit_for(facts.fault);
  case Ending::ran:
  case Ending::failed:
  case Ending::fallback:
  case Ending::cancelled:
    break;
  }
  const int status = facts.wait_status.value_or(0);
  return WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{WEXITSTATUS(status)};
}

Exit conclude(const Verdict& verdict, int busy_code) {
  const Ending ending = verdict.facts.ending;
  const bool is_notice =
      ending == Ending::ran || ending == Ending::failed || ending == Ending::busy;
  if (!verdict.message.empty()) {
    (is_notice ? log::warning : log::error)(verdict.message);
  }
  return exit_for(verdict.facts, busy_code);
}

} // namespace dlock::cli
