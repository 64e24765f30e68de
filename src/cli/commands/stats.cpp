#include "cli/options/choices.hpp"
#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/scheduling.hpp"
#include "cli/store.hpp"

namespace dlock::cli {

namespace {

struct Assessed : LockState {
  bool has_problem = false; // that `check` would report
};

using States = std::vector<Assessed>;

std::string as_table(const States& states, const std::string& prefix) {
  if (states.empty()) {
    return "no runs are on record\n";
  }
  using enum Table::Kind;
  Table table({{"NAME"},
               {"ACQUIRED", number},
               {"BUSY", number},
               {"DEDUPED", number},
               {"FAILED", number},
               {"LOST", number},
               {"AVG WAIT", number},
               {"AVG HOLD", number}});
  for (const Assessed& state : states) {
    const Counters& c = state.counters;
    const auto mean = [&c](Duration total) {
      return c.finished > 0 ? rounded_duration(total / c.finished) : "";
    };
    const auto bad = [](int64_t count) {
      return Table::Cell(cat(count), count > 0 ? Colour::red : Colour::plain);
    };
    table.add({state.key.substr(prefix.size()), cat(c.acquired), cat(c.busy), cat(c.deduplicated),
               bad(c.failed), bad(c.lost), mean(c.waited), mean(c.held)});
  }
  return table.render();
}

std::string as_json(const States& states) {
  Json list = Json::array();
  for (const Assessed& state : states) {
    const Counters& c = state.counters;
    list.push_back({{"key", state.key},
                    {"acquired", c.acquired},
                    {"busy", c.busy},
                    {"deduplicated", c.deduplicated},
                    {"finished", c.finished},
                    {"failed", c.failed},
                    {"lost", c.lost},
                    {"wait_ms", to_json(c.waited)},
                    {"hold_ms", to_json(c.held)},
                    {"last_success", to_json(c.last_success)},
                    {"frozen", state.freeze.has_value()},
                    {"schedule_problem", state.has_problem}});
  }
  return json_line(list);
}

std::string seconds(Duration duration) {
  return cat(duration / 1s, ".", cat(1000 + duration.count() % 1000).substr(1));
}

struct Metric {
  std::string_view name;
  std::string_view help;
  std::string (*value)(const Assessed&);
};

// clang-format off
constexpr auto k_metrics = std::to_array<Metric>({
  {"acquired_total", "Runs that got the lock.", [](const Assessed& s) { return cat(s.counters.acquired); }},
  {"busy_total", "Runs that gave up on the busy lock.", [](const Assessed& s) { return cat(s.counters.busy); }},
  {"deduplicated_total", "Runs skipped by --dedupe or --schedule.", [](const Assessed& s) { return cat(s.counters.deduplicated); }},
  {"finished_total", "Runs whose hold has ended.", [](const Assessed& s) { return cat(s.counters.finished); }},
  {"failed_total", "Runs that held the lock and did not succeed.", [](const Assessed& s) { return cat(s.counters.failed); }},
  {"lost_total", "Runs that lost the lock.", [](const Assessed& s) { return cat(s.counters.lost); }},
  {"wait_seconds_total", "Time that finished runs waited.", [](const Assessed& s) { return seconds(s.counters.waited); }},
  {"hold_seconds_total", "Time that finished runs held the lock.", [](const Assessed& s) { return seconds(s.counters.held); }},
  {"holders", "Current holders.", [](const Assessed& s) { return cat(s.holders.size()); }},
  {"waiters", "Current waiters.", [](const Assessed& s) { return cat(s.waiters.size()); }},
  {"frozen", "1 while the lock is frozen.", [](const Assessed& s) { return cat(s.freeze ? 1 : 0); }},
  {"last_success_timestamp_seconds", "When a job last exited 0; 0 if none has.", [](const Assessed& s) {
     return seconds(s.counters.last_success.value_or(StoreTime()).time_since_epoch()); }},
  {"schedule_problem", "1 if a tick was missed or failed, or a run has outlasted the next.", [](const Assessed& s) {
     return cat(s.has_problem ? 1 : 0); }},
});
// clang-format on

std::string label_value(const std::string& key) {
  // Backslashes are doubled first too, so that no two keys share a label.
  const std::string visible = printable(replace_all(key, "\\", "\\\\"));
  return replace_all(replace_all(visible, "\\", "\\\\"), "\"", "\\\"");
}

std::string as_prometheus(const States& states) {
  Strings labels;
  for (const Assessed& state : states) {
    labels.push_back(label_value(state.key));
  }
  std::string text;
  for (const Metric& metric : k_metrics) {
    text += cat("# HELP dlock_", metric.name, " ", metric.help, "\n# TYPE dlock_", metric.name,
                metric.name.ends_with("_total") ? " counter\n" : " gauge\n");
    for (size_t i = 0; i < states.size(); ++i) {
      text +=
          cat("dlock_", metric.name, "{key=\"", labels[i], "\"} ", metric.value(states[i]), "\n");
    }
  }
  return text;
}

} // namespace

Exit execute_stats(const Settings& settings) {
  settings.exclude("json", "format");
  const StatsFormat format =
      settings.choice("format", k_stats_formats, settings.flag("json") ? "json" : "table").value;
  const schedule::Leeway leeway = read_leeway(settings);
  States states;
  for (LockState& state : ChosenStore(settings).list(settings, ListQuery::Interest::counters)) {
    const bool has_problem =
        state.tick_mark && !schedule::assess(state, *state.tick_mark, leeway).problem.empty();
    states.push_back({std::move(state), has_problem});
  }
  print(format == StatsFormat::table  ? as_table(states, settings.prefix())
        : format == StatsFormat::json ? as_json(states)
                                      : as_prometheus(states));
  return {};
}

} // namespace dlock::cli
