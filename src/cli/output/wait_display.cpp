#include "cli/output/wait_display.hpp"

#include "base/log.hpp"
#include "os/files.hpp"
#include "os/host.hpp"

#include <unistd.h>

namespace dlock::cli {

namespace {

constexpr std::string_view k_wipe = "\r\033[K";
// Also the delay before the first drawing, so that a short wait shows nothing.
constexpr Duration k_refresh = 250ms;
constexpr size_t k_shortest_rest = 8;
// Most CI systems show a silent job as one that hangs.
constexpr Duration k_silence_in_ci = 10s;

bool runs_in_ci() {
  const std::string value = to_lower(trim(os::environment_variable("CI").value_or("")));
  return !value.empty() && value != "false" && value != "0" && isatty(STDERR_FILENO) == 0;
}

} // namespace

WaitDisplay::~WaitDisplay() {
  if (m_drawn) {
    os::write_all(STDERR_FILENO, k_wipe);
  }
}

Duration WaitDisplay::show(const Claim& claim, const Busy& busy) {
  const auto width = m_wanted ? os::terminal_width(STDERR_FILENO) : std::nullopt;
  if (!width || os::environment_variable("TERM") == "dumb") {
    return log_holder(claim, busy);
  }
  const pid_t foreground = tcgetpgrp(STDERR_FILENO);
  if (time_since(m_arrived) >= k_refresh && (foreground < 0 || foreground == getpgrp())) {
    draw(busy, *width - 1);
  }
  return k_refresh;
}

Duration WaitDisplay::log_holder(const Claim& claim, const Busy& busy) {
  const Duration silence = log::is_verbose() ? 0ms
                           : runs_in_ci()    ? k_silence_in_ci - time_since(m_arrived)
                                             : k_longest_duration;
  if (silence > 0ms) {
    return silence;
  }
  const std::string obstacle =
      cat(busy.holder ? busy.holder->owner : "", busy.freeze ? "@" + busy.freeze->by : "");
  // Between two holders there is nobody to name.
  if (!m_logged || (!obstacle.empty() && obstacle != m_logged)) {
    m_logged = obstacle;
    (log::is_verbose() ? log::detail
                       : log::warning)(cat("waiting for ", quote(claim.key), ", ", describe(busy)));
  }
  return k_longest_duration;
}

// In a shorter form if need be, so that who it is stays whole.
void WaitDisplay::draw(const Busy& busy, size_t width) {
  const std::string lead = cat("dlock: waited ", rounded_duration(time_since(m_arrived)), ", #",
                               busy.place, " in line behind ");
  std::string line = lead + "an earlier waiter";
  if (busy.freeze || busy.holder) {
    const std::string who =
        printable(busy.freeze ? "a freeze by " + busy.freeze->by : whereabouts(*busy.holder));
    const std::string& note = busy.freeze ? busy.freeze->note : busy.holder->note;
    line = printable(lead + (busy.freeze ? "a freeze by " + describe(*busy.freeze, busy.time)
                                         : describe(*busy.holder, busy.time)));
    if (display_width(line) > width) {
      line = (display_width(lead + who) <= width ? lead : "behind ") + who;
      const std::string rest =
          printable(note.empty() && !busy.freeze ? busy.holder->command : note);
      line +=
          rest.empty() || display_width(line) + k_shortest_rest > width ? "" : cat(" (", rest, ")");
    }
  }
  os::write_all(STDERR_FILENO, cat(k_wipe, fit(line, width)));
  m_drawn = true;
}

} // namespace dlock::cli
