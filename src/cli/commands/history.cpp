#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/store.hpp"

namespace dlock::cli {

namespace {

std::string as_table(const LockState& state) {
  if (state.history.empty()) {
    return printable(state.key) + " has no runs on record\n";
  }
  using enum Table::Kind;
  Table table({{"STARTED (UTC)", word},
               {"HOST"},
               {"COMMAND"},
               {"WAITED", number},
               {"RAN", number},
               {"OUTCOME", word}});
  for (const PastRun& run : state.history) {
    const bool has_status = run.outcome == name_of(Outcome::failed) && run.exit_status;
    table.add({os::format_utc(run.started, "%Y-%m-%d %H:%M:%S"),
               run.host,
               run.command,
               rounded_duration(run.waited),
               rounded_duration(run.held),
               {has_status ? cat(run.outcome, " (", *run.exit_status, ")") : run.outcome,
                run.outcome == name_of(Outcome::ran)     ? Colour::green
                : run.outcome == name_of(Outcome::ended) ? Colour::plain
                                                         : Colour::red}});
  }
  return table.render();
}

std::string as_json(const LockState& state) {
  Json runs = Json::array();
  for (const PastRun& run : state.history) {
    runs.push_back({{"started", to_json(run.started)},
                    {"host", run.host},
                    {"command", run.command},
                    {"wait_ms", to_json(run.waited)},
                    {"run_ms", to_json(run.held)},
                    {"outcome", run.outcome},
                    {"exit_status", to_json(run.exit_status)},
                    {"token", run.token}});
  }
  return json_line({{"key", state.key}, {"runs", runs}});
}

} // namespace

Exit execute_history(const Settings& settings) {
  const std::string key = key_for(settings, settings.operands().front(), {});
  const LockState state = ChosenStore(settings).inspect(key);
  print(settings.flag("json") ? as_json(state) : as_table(state));
  return {};
}

} // namespace dlock::cli
