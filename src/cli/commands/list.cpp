#include "base/log.hpp"
#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/store.hpp"
#include "os/host.hpp"

#include <unistd.h>

namespace dlock::cli {

namespace {

std::string as_table(const std::vector<LockState>& states, const std::string& prefix) {
  if (states.empty()) {
    return "no lock is held\n";
  }
  using enum Table::Kind;
  Table table({{"NAME"},
               {"TYPE", word},
               {"HOLDER"},
               {"COMMAND"},
               {"FOR", number},
               {"LEASE", number},
               {"WAIT", number},
               {"USER", extra},
               {"FROZEN BY", extra},
               {"NOTE", extra}});
  for (const LockState& state : states) {
    const size_t count = state.holders.size();
    const Party first = count > 0 ? state.holders.front() : Party();
    table.add({state.key.substr(prefix.size()),
               state.freeze ? Table::Cell("frozen", Colour::red)
                            : Table::Cell(first.finished ? "min-hold" : first.type),
               (count > 1 ? cat(count, "x ") : "") + whereabouts(first),
               first.command,
               age_of(first, state.time),
               lease_of(first),
               {cat(state.waiters.size()), state.waiters.empty() ? Colour::plain : Colour::yellow},
               first.user,
               freeze_of(state),
               first.note});
  }
  return table.render();
}

std::string as_json(const std::vector<LockState>& states) {
  Json list = Json::array();
  for (const LockState& state : states) {
    list.push_back(to_json(state));
  }
  return json_line(list);
}

// One screenful, drawn over the last.
std::string as_frame(const std::string& table, size_t height) {
  auto lines = split(table, '\n');
  lines.pop_back();
  const size_t room = std::max<size_t>(height, 4) - 2;
  const size_t shown = lines.size() <= room ? lines.size() : room - 1;
  std::string frame =
      "\033[H" + os::format_utc(std::chrono::system_clock::now(), "%H:%M:%S UTC\033[K\n");
  for (size_t i = 0; i < shown; ++i) {
    // Wiped before it is written: wiping after a full line would take its last character.
    frame += cat("\033[K", lines[i], "\n");
  }
  return cat(frame, "\033[J",
             shown < lines.size() ? cat("and ", lines.size() - shown, " more\n") : "");
}

} // namespace

Exit execute_list(const Settings& settings) {
  const ChosenStore store(settings);
  const auto listing = [&] {
    const auto states = store.list(settings, ListQuery::Interest::holders);
    return settings.flag("json") ? as_json(states) : as_table(states, settings.prefix());
  };
  std::string text = listing();
  if (!settings.flag("watch")) {
    print(text);
    return {};
  }
  while (true) {
    const auto height = settings.flag("json") ? std::nullopt : os::terminal_height(STDOUT_FILENO);
    print(height ? as_frame(text, *height) : settings.flag("json") ? text : text + "\n");
    os::sleep_until({now() + 1s});
    try {
      text = listing();
    } catch (const Error& error) {
      if (!error.is_outage()) {
        throw;
      }
      text = height ? printable(error.what()) + "\n" : "";
      if (!height) {
        log::warning(error.what());
      }
    }
  }
}

} // namespace dlock::cli
