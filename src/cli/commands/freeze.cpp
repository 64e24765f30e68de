#include "cli/deploying.hpp"
#include "cli/output/json.hpp"
#include "cli/output/operator.hpp"
#include "cli/store.hpp"

namespace dlock::cli {

namespace {

std::vector<Party> running(std::vector<Party> holders) {
  std::erase_if(holders, [](const Party& holder) { return holder.finished; });
  return holders;
}

std::string who_holds(const LockState& state) {
  const std::vector<Party> holders = running(state.holders);
  return describe(Busy{state.time, holders.front(), std::ssize(holders)});
}

class Freezer {
public:
  explicit Freezer(const Settings& settings)
      : m_settings(settings), m_order{operators_name(), read_note(settings), read_length()},
        m_patience(settings.duration("wait")), m_store(settings),
        m_key(m_store.key_of_operand(settings)) {}

  Exit run() {
    if (m_key.find_first_of("*?") != std::string::npos && !m_store.inspect(m_key).is_known()) {
      throw Error(
          Fault::usage,
          cat(quote(m_key),
              " looks like a pattern, and no lock is called so; freeze each name by itself"));
    }
    const LockState before = order(m_order);
    LockState state = m_store.inspect(m_key);
    if (!m_settings.flag("json")) {
      tell(before, state);
    }
    warn_of_strangers(state);
    if (m_patience) {
      state = await_holders(std::move(state), {now() + *m_patience});
    }
    if (m_settings.flag("json")) {
      print(json_line(to_json(state)));
    }
    if (!m_patience || (state.freeze && running(state.holders).empty())) {
      return {};
    }
    log::error(state.freeze ? cat("lock ", quote(m_key), " is frozen, but after ",
                                  format_duration(*m_patience), " still ", who_holds(state),
                                  "; give a longer --wait, or stop that with dlock release --force")
                            : cat("the freeze of ", quote(m_key),
                                  " has ended during the wait; freeze it again, for longer"));
    return {k_exit_busy};
  }

private:
  std::optional<Duration> read_length() const {
    const auto length = m_settings.duration("for");
    if (length == 0ms) {
      throw m_settings.complaint(
          "for", "0 would freeze nothing; leave it out for a freeze without an end");
    }
    return length;
  }

  LockState order(const FreezeOrder& wish) const {
    return m_store.patiently(
        [&](const Deadline& deadline) { return m_store.backend->freeze(m_key, wish, deadline); });
  }

  void tell(const LockState& before, const LockState& state) const {
    if (!state.freeze) {
      return say("the freeze has ended already");
    }
    if (before.freeze && before.freeze->since == state.freeze->since) {
      say(cat("it stays frozen by ", describe(*state.freeze, state.time),
              state.freeze->ends ? "" : ", until dlock thaw",
              m_order.length ? "; a freeze is never shortened" : ""));
    } else {
      say(cat("frozen ",
              m_order.length ? "for " + format_duration(*m_order.length) : "until dlock thaw",
              before.freeze ? ", in place of the freeze by " + describe(*before.freeze, before.time)
                            : ""));
    }
    if (!before.is_known()) {
      say("no run of it is on record, so check the name");
    }
    if (!running(state.holders).empty()) {
      say(cat("it is still ", who_holds(state),
              m_patience ? "; waiting up to " + format_duration(*m_patience)
                         : "; --wait waits for that"));
    }
  }

  // Only this version's holders name their user.
  void warn_of_strangers(const LockState& state) const {
    if (!m_patience && std::ranges::contains(state.holders, "", &Party::user)) {
      log::warning(cat("the holder of ", quote(m_key),
                       " knows no freezes, so others of its kind may get in after it; give --wait, "
                       "and see dlock-stores(7)"));
    }
  }

  LockState await_holders(LockState state, const Deadline& deadline) const {
    for (Duration pause = 2ms; state.freeze; pause = std::min<Duration>(pause * 2, 200ms)) {
      if (running(state.holders).empty()) {
        // It changes no freeze, but bars a lock that another client has left open to its kin.
        state = order({m_order.by, "", 1ms});
      }
      if (running(state.holders).empty() || deadline.passed()) {
        break;
      }
      os::sleep_until(deadline.within(pause));
      state = m_store.inspect(m_key);
    }
    return state;
  }

  void say(const std::string& line) const { tell_operator(m_settings, m_key, line); }

  const Settings& m_settings;
  FreezeOrder m_order;
  std::optional<Duration> m_patience;
  ChosenStore m_store;
  std::string m_key;
};

} // namespace

Exit execute_freeze(const Settings& settings) {
  return Freezer(settings).run();
}

Exit execute_thaw(const Settings& settings) {
  const ChosenStore store(settings);
  const std::string key = store.key_of_operand(settings);
  const LockState before =
      store.once([&](const Deadline& deadline) { return store.backend->thaw(key, deadline); });
  if (settings.flag("json")) {
    print(json_line({{"key", key}, {"thawed", to_json(before.freeze)}}));
  } else {
    tell_operator(settings, key,
                  before.freeze ? "ended the freeze by " + describe(*before.freeze, before.time)
                                : "it was not frozen");
  }
  return {};
}

} // namespace dlock::cli
