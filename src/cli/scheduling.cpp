#include "cli/scheduling.hpp"

#include "lock/shared_rules.hpp"
#include "os/host.hpp"
#include "schedule/zone.hpp"

#include <unistd.h>

namespace dlock::cli {

namespace {

using schedule::Expression;
using schedule::Time;
using schedule::Zone;
using schedule::ZonedTicks;

constexpr int k_most_attempts = 1000;

// With only its times, and those as text.
Tick tick_at(Time time, const Expression& expression, const Zone& zone) {
  const ZonedTicks ticks(expression, zone);
  const Time own = ticks.of_start(time);
  const Time next = ticks.first_after(own);
  return {own, ZonedTicks::format(own), next, ZonedTicks::format(next)};
}

// Some schedulers heed these and some do not. On a host with a zone, TZ is the job's alone.
void require_one_zone(const std::function<bool(const Zone&)>& has_same_ticks) {
  for (const std::string name : {"CRON_TZ", "TZ"}) {
    const std::string value = os::environment_variable(name).value_or("");
    if (value.empty() || (name == "TZ" && access("/etc/localtime", F_OK) == 0)) {
      continue;
    }
    try {
      if (has_same_ticks(Zone::named(value))) {
        continue;
      }
    } catch (const Error& error) {
      log::detail(error.what());
    }
    throw Error(Fault::usage,
                cat(name, " is ", quote(value),
                    ", which is not this host's zone; say with --tz which one the scheduler uses"));
  }
}

} // namespace

void read_tick(const Settings& settings, Claim& claim) {
  const auto text = settings.text("schedule");
  if (!text) {
    for (const OptionName name : std::initializer_list<OptionName>{"tz", "attempts"}) {
      if (settings.has(name)) {
        throw settings.complaint(name, "it needs --schedule");
      }
    }
    return;
  }
  if (claim.type.access != Access::exclusive) {
    throw settings.complaint("schedule", cat("a ", claim.type.name,
                                             " lock would let a tick's runs overlap; give the job "
                                             "a lock of its own, and take this one inside it"));
  }
  const auto expression = settings.about("schedule", [&] { return Expression(*text); });
  const auto chosen = settings.text("tz");
  const Zone zone =
      chosen ? settings.about("tz", [&] { return Zone::named(*chosen); }) : Zone::of_host();
  const auto clock = std::chrono::floor<Duration>(std::chrono::system_clock::now());
  const Time time = std::chrono::floor<std::chrono::seconds>(clock);
  Tick& tick = claim.tick.emplace(
      settings.about("schedule", [&] { return tick_at(time, expression, zone); }));
  const Duration left = tick.next - clock;
  tick.ends = now() + left;
  tick.kept_for = left + std::max(claim.history, k_furthest_tick);
  tick.attempts = settings.integer("attempts", 1, k_most_attempts).value_or(1);
  tick.schedule = {expression.text(), zone.name(), zone.rule()};
  if (!chosen) {
    const auto has_same_ticks = [=, own = std::pair(tick.time, tick.next)](const Zone& other) {
      const Tick there = tick_at(time, expression, other);
      return std::pair(there.time, there.next) == own;
    };
    require_one_zone(has_same_ticks);
    tick.is_same_in = [=](const std::string& rule) {
      return has_same_ticks(Zone::recalled("", rule));
    };
  }
  // The counters of a monthly job must not vanish between its runs.
  claim.history += claim.history > 0ms ? left : 0ms;
}

schedule::Leeway read_leeway(const Settings& settings) {
  return {settings.duration("late").value_or(5min), settings.duration("since").value_or(0ms)};
}

} // namespace dlock::cli
