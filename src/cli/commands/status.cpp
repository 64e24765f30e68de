#include "cli/output/json.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/scheduling.hpp"
#include "cli/store.hpp"

namespace dlock::cli {

namespace {

std::string headline(const LockState& state) {
  const std::string held = paint("held", Colour::yellow);
  std::string line =
      cat(paint(printable(state.key), Colour::bold), " is ",
          state.is_free() ? paint("free", Colour::green)
          : !state.freeze ? held
                          : paint("frozen", Colour::red) +
                                (state.holders.empty() ? "" : ", and still " + held));
  if (state.permits) {
    line += cat(", a semaphore of ", *state.permits);
  }
  if (state.dedupe_left) {
    line += cat("; --dedupe skips it for another ", rounded_duration(*state.dedupe_left));
  }
  return cat(line, "\n",
             state.dedupe_key.empty()
                 ? ""
                 : paragraph("its latest run succeeded with --dedupe-key " + state.dedupe_key),
             state.freeze ? paragraph("frozen by " + describe(*state.freeze, state.time)) : "");
}

std::string schedule_of(const TickMark& mark, const schedule::Health& health) {
  return paragraph(cat("scheduled ", quote(mark.schedule.expression), " in ",
                       mark.schedule.zone_label(), "; next tick ", minute_of(health.next_tick),
                       " UTC")) +
         paragraph(cat("last tick ", minute_of(health.last_tick), " UTC: ", health.outcome,
                       health.host.empty() ? "" : " on ", health.host)) +
         (health.problem.empty() ? "" : paint(paragraph(health.problem), Colour::red));
}

Table::Cell role_of(const Party& holder) {
  if (holder.revoked) {
    return {"revoked", Colour::red};
  }
  return {holder.finished ? "min-hold"
          : holder.slot   ? cat("slot ", *holder.slot)
                          : "holds",
          Colour::yellow};
}

std::string parties(const LockState& state) {
  using enum Table::Kind;
  Table table({{"ROLE", word},
               {"TYPE", word},
               {"WHO"},
               {"COMMAND"},
               {"FOR", number},
               {"LEASE", number},
               {"TOKEN", spare},
               {"USER", extra},
               {"REVOKED BY", extra},
               {"NOTE", extra}});
  std::string notes;
  const auto add = [&](const Table::Cell& role, const Party& party) {
    table.add({role, party.type, whereabouts(party), party.command, age_of(party, state.time),
               lease_of(party), party.token ? cat(*party.token) : "", party.user,
               party.revoked ? describe(party.revocation) : "", party.note});
    notes +=
        party.leftovers.empty()
            ? ""
            : paragraph(cat(whereabouts(party), " stays for its leftovers: ", party.leftovers));
  };
  for (const Party& holder : state.holders) {
    add(role_of(holder), holder);
  }
  for (const Party& waiter : state.waiters) {
    add({"waits"}, waiter);
  }
  return table.render() + notes;
}

} // namespace

Exit execute_status(const Settings& settings) {
  const ChosenStore store(settings);
  const LockState state = store.inspect(store.key_of_operand(settings));
  // Only the flag: `quiet` in a configuration file is about logging.
  if (settings.is_typed("quiet")) {
    return {state.is_free() ? 1 : 0};
  }
  const auto& mark = state.tick_mark;
  const schedule::Health health =
      mark ? schedule::assess(state, *mark, read_leeway(settings)) : schedule::Health();
  if (settings.flag("json")) {
    Json json = to_json(state);
    json["schedule"] = mark ? to_json(*mark, health) : Json();
    print(json_line(json));
  } else {
    print(headline(state) + (mark ? schedule_of(*mark, health) : "") +
          (state.holders.empty() && state.waiters.empty() ? "" : parties(state)));
  }
  return {};
}

} // namespace dlock::cli
