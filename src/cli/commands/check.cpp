#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/scheduling.hpp"
#include "cli/store.hpp"

namespace dlock::cli {

Exit execute_check(const Settings& settings) {
  using enum Table::Kind;
  const schedule::Leeway leeway = read_leeway(settings);
  const bool is_quiet = settings.is_typed("quiet"); // in a configuration file it is about logging
  const auto states = ChosenStore(settings).list(settings, ListQuery::Interest::schedules);
  Table table({{"NAME"},
               {"LAST TICK (UTC)", word},
               {"OUTCOME", word},
               {"HOST"},
               {"NEXT TICK (UTC)", word},
               {"FROZEN BY", extra}});
  Json rows = Json::array();
  std::string problems;
  for (const LockState& state : states) {
    const TickMark mark = state.tick_mark.value_or(TickMark());
    const schedule::Health health = schedule::assess(state, mark, leeway);
    const std::string name = state.key.substr(settings.prefix().size());
    const bool is_fine = health.problem.empty();
    table.add({name,
               minute_of(health.last_tick),
               {health.outcome, is_fine ? Colour::green : Colour::red},
               health.host,
               minute_of(health.next_tick),
               freeze_of(state)});
    problems += is_fine ? "" : paragraph(cat(name, ": ", health.problem));
    if (!is_fine || !is_quiet) {
      rows.push_back({{"key", state.key}});
      rows.back().update(to_json(mark, health));
      rows.back()["frozen"] = to_json(state.freeze);
    }
  }
  if (states.empty()) {
    problems = paragraph(
        cat("no schedule is on record",
            settings.operands().empty() ? "" : " for " + quote(settings.operands().front()),
            "; a name has one from its first run with --schedule until --history after a "
            "missed tick"));
  }
  print(settings.flag("json")        ? json_line(rows)
        : is_quiet || states.empty() ? problems
                                     : table.render() + problems);
  return {problems.empty() ? 0 : 1};
}

} // namespace dlock::cli
