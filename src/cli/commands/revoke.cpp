#include "base/log.hpp"
#include "cli/commands/release.hpp"
#include "cli/deploying.hpp"
#include "cli/output/json.hpp"
#include "cli/output/operator.hpp"
#include "cli/output/print.hpp"
#include "cli/output/table.hpp"
#include "cli/store.hpp"

namespace dlock::cli {

namespace {

constexpr Duration k_default_wait = 1min;
// Most holders are gone sooner, and then there is no wait to tell of.
constexpr Duration k_short_wait = 500ms;

// Empty for all holders.
std::string chosen_owner(const Settings& settings, const ChosenStore& store,
                         const std::string& key) {
  if (!settings.has("owner")) {
    return "";
  }
  const std::string wanted = to_lower(trim(settings.text("owner").value_or("")));
  Strings matches;
  Strings known;
  for (const Party& holder : store.inspect(key).holders) {
    if (wanted == to_lower(holder.owner) || wanted == to_lower(whereabouts(holder))) {
      matches.push_back(holder.owner);
    }
    known.push_back(whereabouts(holder));
  }
  if (matches.size() == 1) {
    return matches.front();
  }
  constexpr size_t k_named = 5;
  known.resize(std::min(known.size(), k_named));
  throw settings.complaint(
      "owner",
      !matches.empty()
          ? cat(quote(wanted), " is several holders; give one of ", join(matches, ", "))
          : cat(quote(wanted), " does not hold ", quote(key), "; ",
                known.empty() ? "nobody does" : "its holders include " + join(known, ", ")));
}

bool has_job_to_stop(const Party& holder) {
  return is_owner(holder.owner) && !holder.finished && !holder.unguarded;
}

std::string what_became_of(const Party& holder, StoreTime time) {
  if (holder.finished) {
    return "cleared " + describe(holder, time);
  }
  if (has_job_to_stop(holder)) {
    return "revoked the hold of " + describe(holder, time);
  }
  return holder.unguarded
             ? cat("removed the hold of ", describe(holder, time),
                   ", which has no process, so nothing was stopped")
             : cat("deleted the hold of ", describe(holder, time), ", which was not stopped");
}

class Revoker {
public:
  explicit Revoker(const Settings& settings)
      : m_settings(settings), m_revocation{operators_name(), read_note(settings),
                                           settings.flag("now"), settings.flag("forget")},
        m_patience(settings.duration("wait").value_or(k_default_wait)), m_store(settings),
        m_key(m_store.key_of_operand(settings)) {}

  Exit run() {
    const std::string owner = chosen_owner(m_settings, m_store, m_key);
    LockState before = m_store.once([&](const Deadline& deadline) {
      return m_store.backend->revoke(m_key, owner, m_revocation, deadline);
    });
    if (!owner.empty()) {
      std::erase_if(before.holders,
                    [&owner](const Party& holder) { return holder.owner != owner; });
      before.dedupe_left.reset();
      before.tick_mark.reset();
    }
    const LockState left = await_departure(before);
    tell(std::move(before), left);
    if (left.holders.empty()) {
      return {};
    }
    const Party& holder = left.holders.front();
    log::error(cat("lock ", quote(m_key), " is revoked, but after ", format_duration(m_patience),
                   " still held by ", describe(holder, left.time),
                   "; it is free once that job has stopped",
                   holder.lease_left ? cat(", or in ", rounded_duration(*holder.lease_left),
                                           " if its dlock is gone")
                                     : "",
                   "; give ", m_revocation.skips_grace ? "" : "--now, or ", "a longer --wait"));
    return {k_exit_busy};
  }

private:
  // Returns those of the revoked holders that are still there.
  LockState await_departure(const LockState& before) const {
    const Instant began = now();
    const Deadline deadline{began + m_patience};
    LockState state = before;
    bool has_told = false;
    for (Duration pause = 2ms;; pause = std::min<Duration>(pause * 2, 200ms)) {
      std::erase_if(state.holders, [&before](const Party& holder) {
        return !has_job_to_stop(holder) ||
               !std::ranges::contains(before.holders, holder.owner, &Party::owner);
      });
      if (state.holders.empty() || deadline.passed()) {
        return state;
      }
      if (time_since(began) >= k_short_wait && !std::exchange(has_told, true)) {
        const Party& first = state.holders.front();
        say(cat("waiting up to ", format_duration(m_patience), " for ", first.command, " on ",
                whereabouts(first),
                state.holders.size() > 1 ? cat(" and ", state.holders.size() - 1, " more") : "",
                " to stop"));
      }
      for (const Party& holder : state.holders) {
        // Its record had been evicted, so it could not be told.
        if (!holder.revoked && holder.since && pause >= 200ms) {
          m_store.backend->revoke(m_key, holder.owner, m_revocation, m_store.deadline());
        }
      }
      os::sleep_until(deadline.within(pause));
      state = m_store.inspect(m_key);
    }
  }

  void tell(LockState before, const LockState& left) const {
    for (Party& holder : before.holders) {
      holder.revoked = m_settings.flag("json") && !holder.finished;
      holder.revocation = holder.revoked ? m_revocation : holder.revocation;
    }
    if (m_settings.flag("json")) {
      return print(json_line({{"key", m_key},
                              {"holders", to_json(before.holders)},
                              {"dedupe_cleared", before.dedupe_left.has_value()},
                              {"released", left.holders.empty()}}));
    }
    for (const Party& holder : before.holders) {
      if (!std::ranges::contains(left.holders, holder.owner, &Party::owner)) {
        say(what_became_of(holder, before.time));
      }
    }
    const bool had_tick =
        before.tick_mark && (before.tick_mark->starts > 0 || m_revocation.forgets_schedule);
    if (had_tick) {
      say(m_revocation.forgets_schedule
              ? "forgot the schedule"
              : cat("cleared the tick of ", minute_of(before.tick_mark->time),
                    " UTC, which can now run again, on a standby too"));
    }
    if (before.dedupe_left) {
      say("cleared the dedupe mark");
    } else if (before.holders.empty() && !had_tick) {
      say("it was not held");
    }
    if (before.freeze) {
      say(cat("it stays frozen by ", describe(*before.freeze, before.time),
              "; dlock thaw ends that"));
    }
  }

  void say(const std::string& line) const { tell_operator(m_settings, m_key, line); }

  const Settings& m_settings;
  Revocation m_revocation;
  Duration m_patience;
  ChosenStore m_store;
  std::string m_key;
};

} // namespace

Exit revoke(const Settings& settings) {
  return Revoker(settings).run();
}

} // namespace dlock::cli
