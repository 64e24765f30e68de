#include "cli/output/wait_display.hpp"

#include "base/log.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

#include <unistd.h>

#include <utility>

namespace dlock::cli {

namespace {

constexpr std::string_view k_wipe = "\r\033[K";
// Also the delay before the first drawing, so that a short wait shows nothing.
constexpr Duration k_refresh = 250ms;

} // namespace

WaitDisplay::~WaitDisplay() {
  if (m_drawn) {
    os::write_all(STDERR_FILENO, k_wipe);
  }
}

Duration WaitDisplay::show(const Claim& claim, const Busy& busy) {
  const auto holder = [&busy] {
    return busy.holder ? describe(*busy.holder, busy.time) : "an earlier waiter";
  };
  if (log::is_verbose() && !std::exchange(m_logged, true)) {
    log::detail(cat("waiting for ", quote(claim.key), ", held by ", holder()));
  }
  const auto width = m_wanted ? os::terminal_width(STDERR_FILENO) : std::nullopt;
  if (!width || os::environment_variable("TERM") == "dumb") {
    return k_longest_duration;
  }
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (time_since(m_arrived) >= k_refresh && (foreground < 0 || foreground == getpgrp())) {
    const std::string line = cat("dlock: waited ", rounded_duration(time_since(m_arrived)), ", #",
                                 busy.place, " in line behind ", holder());
    os::write_all(STDERR_FILENO, cat(k_wipe, fit(printable(line), *width - 1)));
    m_drawn = true;
  }
  return k_refresh;
}

} // namespace dlock::cli
