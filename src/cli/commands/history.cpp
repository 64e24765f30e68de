#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/store.hpp"

namespace dlock::cli {

namespace {

using States = std::vector<LockState>;

Table::Cell outcome_of(const PastRun& run) {
  const bool has_status = run.outcome == name_of(Outcome::failed) && run.exit_status;
  return {has_status ? cat(run.outcome, " (", *run.exit_status, ")") : run.outcome,
          run.outcome == name_of(Outcome::ran)     ? Colour::green
          : run.outcome == name_of(Outcome::ended) ? Colour::plain
                                                   : Colour::red};
}

// Without a prefix, the runs are those of one name, which is then left out.
std::string as_table(const States& states, const std::optional<std::string>& prefix) {
  std::vector<std::pair<const PastRun*, const std::string*>> runs;
  for (const LockState& state : states) {
    for (const PastRun& run : state.history) {
      runs.emplace_back(&run, &state.key);
    }
  }
  if (runs.empty()) {
    return prefix ? "no runs are on record\n"
                  : printable(states.front().key) + " has no runs on record\n";
  }
  if (prefix) {
    std::ranges::stable_sort(runs, std::greater(),
                             [](const auto& item) { return item.first->started; });
  }
  using enum Table::Kind;
  Table table({{"NAME", extra},
               {"STARTED (UTC)", word},
               {"HOST"},
               {"COMMAND"},
               {"WAITED", number},
               {"RAN", number},
               {"OUTCOME", word},
               {"TICK (UTC)", extra},
               {"USER", extra},
               {"REVOKED BY", extra},
               {"NOTE", extra}});
  for (const auto& [run, key] : runs) {
    table.add({prefix ? key->substr(prefix->size()) : "",
               os::format_utc(run->started, "%Y-%m-%d %H:%M:%S"), run->host, run->command,
               rounded_duration(run->waited), rounded_duration(run->held), outcome_of(*run),
               minute_of(run->tick), run->user,
               run->revocation.by.empty() ? "" : describe(run->revocation), run->note});
  }
  return table.render();
}

Json as_json(const LockState& state) {
  Json runs = Json::array();
  for (const PastRun& run : state.history) {
    runs.push_back({{"started", to_json(run.started)},
                    {"host", run.host},
                    {"command", run.command},
                    {"wait_ms", to_json(run.waited)},
                    {"run_ms", to_json(run.held)},
                    {"outcome", run.outcome},
                    {"exit_status", to_json(run.exit_status)},
                    {"token", run.token},
                    {"tick", to_json(run.tick)},
                    {"user", known(run.user)},
                    {"note", known(run.note)},
                    {"revocation", to_json(run.revocation)}});
  }
  return {{"key", state.key}, {"runs", runs}};
}

// The one name that the operand means, unless it is a pattern. A name may look like one.
std::optional<LockState> named_state(const Settings& settings, const ChosenStore& store) {
  if (settings.operands().empty()) {
    return std::nullopt;
  }
  const std::string& operand = settings.operands().front();
  LockState state = store.inspect(store.key_of_operand(settings));
  const bool is_pattern =
      operand.find_first_of("*?[") != std::string::npos && state.history.empty();
  return is_pattern ? std::nullopt : std::optional(std::move(state));
}

} // namespace

Exit execute_history(const Settings& settings) {
  const Duration since = settings.duration("since").value_or(k_longest_duration);
  const ChosenStore store(settings);
  const auto named = named_state(settings, store);
  States states = named ? States{*named} : store.list(settings, ListQuery::Interest::runs);
  Json list = Json::array();
  for (LockState& state : states) {
    std::erase_if(state.history, [&](const PastRun& run) {
      return state.time - (run.started + run.held) > since;
    });
    if (settings.flag("json") && (named || !state.history.empty())) {
      list.push_back(as_json(state));
    }
  }
  print(settings.flag("json")
            ? json_line(named ? list.front() : list)
            : as_table(states, named ? std::nullopt : std::optional(settings.prefix())));
  return {};
}

} // namespace dlock::cli
