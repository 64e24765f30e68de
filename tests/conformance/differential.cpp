// The rules in Lua and those in C++ play the same random sequences, and must answer alike.
// DLOCK_TEST_SEEDS says how many sequences.

#include "conformance/arena.hpp"

#include <random>
#include <set>
#include <utility>

namespace dlock {

namespace {

// Every answer as text, without what depends on a store's clock.
class Player {
public:
  explicit Player(const std::string& store) : m_backend(Arena(store).client().backend) {}

  Backend& backend() { return *m_backend; }

  std::string show(const Attempt& attempt) {
    if (const auto* grant = std::get_if<Grant>(&attempt)) {
      return cat("granted ", show_token(grant->token), " slot ", grant->slot.value_or(-1));
    }
    const auto* busy = std::get_if<Busy>(&attempt);
    return busy != nullptr ? cat(busy->newer ? "superseded by " + show(*busy->newer) : "busy",
                                 " with ", busy->holders, show(busy->freeze),
                                 busy->calls_for_standby() ? ", standing by" : "")
                           : "deduplicated";
  }

  static std::string show(std::optional<StoreTime> tick) {
    return tick ? cat(" tick ", tick->time_since_epoch() / 1h) : "";
  }

  static std::string show(const std::optional<Freeze>& freeze) {
    return freeze ? cat(" frozen by ", freeze->by, " ", freeze->note, " for ",
                        (freeze->ends.value_or(freeze->since) - freeze->since) / 1h)
                  : "";
  }

  static std::string show(const Party& party) {
    return cat(party.command, " ", party.user, " ", party.note);
  }

  static std::string show(bool held) { return held ? "held" : "not held"; }

  static std::string show(const HoldStatus& status) {
    const Revocation& why = status.revocation;
    return cat("standing ", static_cast<int>(status.standing), " ", why.by, " ", why.note, " ",
               why.skips_grace);
  }

  // In a fixed order, because holds of the same millisecond have none.
  std::string show(const LockState& state) {
    Strings lines;
    for (const Party& holder : state.holders) {
      lines.push_back(
          cat(show(holder), " holds ", holder.type, " ", show_token(holder.token.value_or(0)),
              " slot ", holder.slot.value_or(-1), holder.finished ? " finished" : "",
              holder.revoked ? " revoked by " + describe(holder.revocation) : "",
              holder.unguarded ? " unguarded " : " ", holder.leftovers, show(holder.tick)));
    }
    for (const Party& waiter : state.waiters) {
      lines.push_back(cat(show(waiter), " waits ", waiter.type));
    }
    for (const PastRun& run : state.history) {
      lines.push_back(cat(run.command, " was ", run.outcome, " ", run.exit_status.value_or(-1), " ",
                          show_token(run.token), " ", run.waited.count(), show(run.tick), " ",
                          run.user, " ", run.note, " ", describe(run.revocation)));
    }
    std::ranges::sort(lines);
    if (const auto& mark = state.tick_mark) {
      lines.push_back(cat(mark->schedule.expression, " in ", mark->schedule.zone, " expected",
                          show(mark->expected), " at", show(mark->time), " closed",
                          show(mark->closed), " gaps ", mark->gaps.size(),
                          mark->gaps.empty() ? "" : show(mark->gaps.front().first), " starts ",
                          mark->starts, " ", mark->owner, " ", mark->host, " ", mark->outcome));
    }
    const Counters& c = state.counters;
    return cat(join(lines, "\n"), "\npermits ", state.permits.value_or(0), " dedupe ",
               state.dedupe_left.has_value(), " ", state.dedupe_key, show(state.freeze),
               " acquired ", c.acquired, " busy ", c.busy, " deduplicated ", c.deduplicated,
               " finished ", c.finished, " failed ", c.failed, " lost ", c.lost, " waited ",
               c.waited.count(), " success ", c.last_success.has_value());
  }

private:
  // By its rank among those seen, which shows too whether it is the highest.
  std::string show_token(int64_t token) {
    const auto place = m_tokens.insert(token).first;
    return cat("token ", std::distance(m_tokens.begin(), place));
  }

  std::shared_ptr<Backend> m_backend;
  std::set<int64_t> m_tokens;
};

class Game {
public:
  explicit Game(unsigned seed)
      : m_dice(seed), m_is_semaphore(one_in(4)), m_is_scheduled(!m_is_semaphore && one_in(2)),
        m_deploys(one_in(2)) {}

  void play() {
    // So few that the history keeps them all.
    while (m_claims < k_runs_remembered) {
      m_granted.empty() || one_in(3) ? arrive() : one_in(8) ? revoke() : act_as_holder();
      if (!m_waiting.empty() && one_in(10)) {
        release(take_one(m_waiting), {Outcome::cancelled});
      }
      if (m_deploys && one_in(4)) {
        freeze_or_thaw();
      }
      let_waiters_try();
      both("inspect", [this](Backend& store) { return store.inspect(m_key, soon()); });
    }
  }

private:
  size_t below(size_t count) { return m_dice() % count; }
  bool one_in(size_t count) { return below(count) == 0; }

  Claim take_one(std::vector<Claim>& claims) {
    const auto place = claims.begin() + static_cast<ptrdiff_t>(below(claims.size()));
    Claim claim = *place;
    claims.erase(place);
    return claim;
  }

  template <typename Call>
  std::string both(const std::string& what, const Call& call) {
    Strings answers;
    for (Player& player : m_players) {
      try {
        answers.push_back(player.show(call(player.backend())));
      } catch (const Error& error) {
        answers.push_back(cat("refused: ", error.what()));
      }
    }
    m_log += what == "inspect" ? "" : cat(what, ": ", answers[0], "\n");
    INFO(m_log << "and then " << what << ", in Lua and in C++");
    REQUIRE(answers[0] == answers[1]);
    return answers[0];
  }

  // Zones agree if their names start alike.
  Tick new_tick() {
    m_tick += one_in(3) ? 1h : 0h;
    const StoreTime time = m_tick - (one_in(6) ? 1h : 0h);
    const std::string zone = one_in(4) ? "a2" : one_in(6) ? "b" : "a";
    Tick tick{.time = time,
              .next = time + 1h,
              .kept_for = 1h,
              .attempts = 1 + static_cast<int>(below(3)),
              .schedule = {one_in(8) ? "0 */1 * * *" : "0 * * * *", zone, zone}};
    if (!one_in(4)) {
      tick.is_same_in = [zone](const std::string& rule) { return rule.front() == zone.front(); };
    }
    return tick;
  }

  void make_a_deploy(Claim& claim) {
    if (one_in(2)) {
      claim.dedupe = 1h;
      claim.dedupe_key = one_in(4) ? "B" : "A";
    }
    if (!claim.tick && claim.type.access == Access::exclusive && one_in(2)) {
      claim.supersede = one_in(2) ? Supersede::waiting : Supersede::running;
      // Some come late, some at the same moment, and a few are from before the clock was set back.
      claim.started = StoreTime(one_in(20) ? 1000000h : 400000h + Duration(m_claims + below(4)));
    }
    m_log += cat(claim.command, " deploys '", claim.dedupe_key, "', supersedes ",
                 static_cast<int>(claim.supersede), " from ",
                 claim.started.time_since_epoch().count(), "\n");
  }

  void freeze_or_thaw() {
    if (!one_in(3)) {
      both("thaw", [this](Backend& store) { return store.thaw(m_key, soon()); });
      return;
    }
    m_freeze_length += one_in(2) ? 1h : -1h;
    const FreezeOrder order{cat("op", m_claims), one_in(2) ? "why" : "",
                            one_in(2) ? std::optional(m_freeze_length) : std::nullopt};
    both("freeze", [&](Backend& store) { return store.freeze(m_key, order, soon()); });
    os::sleep_until({now() + 2ms}); // or two of one length could end together on one store only
  }

  Claim new_claim() {
    // Now and then one of the wrong kind or size.
    const bool is_permit = m_is_semaphore != one_in(15);
    Claim claim{.key = m_key,
                .owner = new_owner(),
                .type = is_permit   ? k_lock_types.back()
                        : one_in(3) ? choose(k_lock_types, "read")
                                    : k_lock_types.at(below(k_lock_types.size() - 1)),
                .permits = !is_permit   ? 0
                           : one_in(15) ? 3
                                        : 2,
                .lease = 1h,
                .min_hold = one_in(8) ? 2h : 0h,
                .dedupe = one_in(6) ? 1h : 0h,
                .history = one_in(10) ? 0h : 1h,
                .has_process = !one_in(6),
                .host = one_in(5) ? "web2" : "web1",
                .command = cat("job", ++m_claims),
                .user = one_in(2) ? "ann" : "bob",
                .note = one_in(3) ? "a \"note\"\n" : ""};
    if (m_is_scheduled && claim.type.access == Access::exclusive && !one_in(5)) {
      claim.tick = new_tick();
      m_log += cat(claim.command, " has", Player::show(claim.tick->time), " of ",
                   claim.tick->attempts, " in ", claim.tick->schedule.zone, "\n");
    }
    if (m_deploys) {
      make_a_deploy(claim);
    }
    if (!m_granted.empty() && one_in(3)) {
      const Claim& parent = m_granted[below(m_granted.size())];
      claim.ancestors = parse_ancestry(ancestry_for_job(parent));
      m_log += cat(claim.command, " is inside ", parent.command, "\n");
    }
    m_log +=
        cat(claim.command, " is ", claim.type.name, " of ", claim.permits, " on ", claim.host,
            claim.min_hold > 0h ? " min-hold" : "", claim.dedupe > 0h ? " dedupe" : "",
            claim.history > 0h ? "" : " no-history", claim.has_process ? "" : " unguarded", "\n");
    return claim;
  }

  // Returns whether the claim is in the queue.
  bool attempt(const Claim& claim, IfBusy if_busy) {
    const std::string answer =
        both(cat(claim.command, if_busy == IfBusy::queue ? " asks" : " tries"),
             [&](Backend& store) { return store.try_acquire(claim, if_busy, soon()); });
    if (answer.starts_with("granted")) {
      m_granted.push_back(claim);
    } else if (answer.starts_with("refused")) {
      release(claim, {Outcome::cancelled});
    }
    return answer.starts_with("busy") &&
           (if_busy == IfBusy::queue ||
            (if_busy == IfBusy::stand_by && answer.ends_with("standing by")));
  }

  void arrive() {
    Claim claim = new_claim();
    if (one_in(10)) {
      // Whether such a lease is over at a given step would otherwise depend on the timing.
      claim.lease = 5ms;
      claim.has_process = false;
      m_log += claim.command + " will vanish\n";
      attempt(claim, IfBusy::give_up);
      os::sleep_until({now() + 10ms});
      // As when the reply came too late for a job to start.
      if (!m_granted.empty() && m_granted.back().owner == claim.owner && one_in(2)) {
        m_granted.pop_back();
        claim.lease = 1h;
        attempt(claim, IfBusy::give_up);
      }
    } else if (attempt(claim, one_in(2)                 ? IfBusy::queue
                              : claim.tick && one_in(2) ? IfBusy::stand_by
                                                        : IfBusy::give_up)) {
      m_waiting.push_back(claim);
    }
  }

  // Only Redis lets a newcomer pass a waiter that is yet to come for a free lock, so none is.
  void let_waiters_try() {
    for (size_t i = 0; i < m_waiting.size();) {
      if (attempt(m_waiting[i], IfBusy::queue)) {
        ++i;
      } else {
        m_waiting.erase(m_waiting.begin() + static_cast<ptrdiff_t>(std::exchange(i, 0)));
      }
    }
  }

  ReleaseReport new_report() {
    constexpr std::array k_outcomes{Outcome::ran,    Outcome::ran,       Outcome::failed,
                                    Outcome::ended,  Outcome::timed_out, Outcome::lost,
                                    Outcome::killed, Outcome::error};
    const Outcome outcome = k_outcomes.at(below(k_outcomes.size()));
    return {outcome,  outcome == Outcome::ran ? 0 : 3, Duration(below(9)), one_in(4), false,
            one_in(6)};
  }

  void release(const Claim& claim, const ReleaseReport& report) {
    both(cat(claim.command, " releases as ", name_of(report.outcome),
             report.tree_killed ? " with its tree" : ""),
         [&](Backend& store) { return store.release(claim, report, soon()); });
  }

  void act_as_holder() {
    Claim claim = take_one(m_granted);
    const auto ask = [&](const char* what, const auto& call) {
      both(cat(claim.command, what), call);
      m_granted.push_back(claim);
    };
    const bool is_recorded = m_recorded.contains(claim.owner);
    if (one_in(2)) {
      const ReleaseReport report =
          !is_recorded && one_in(6) ? ReleaseReport{Outcome::cancelled} : new_report();
      release(claim, report);
      if (one_in(4)) {
        release(claim, report); // as after a lost reply
        both(claim.command + " renews too late",
             [&](Backend& store) { return store.renew(claim, soon()); });
      }
    } else if (one_in(3)) {
      ask(" checks", [&](Backend& store) { return store.check(claim, soon()); });
    } else if (one_in(3)) {
      m_recorded.insert(claim.owner);
      const ReleaseReport report = new_report();
      ask(" records", [&](Backend& store) { return store.record(claim, report, soon()); });
    } else {
      claim.leftovers = one_in(2) ? "sleep[9]" : "";
      ask(" renews", [&](Backend& store) { return store.renew(claim, soon()); });
    }
  }

  void revoke() {
    const Claim* const one = one_in(2) ? &m_granted[below(m_granted.size())] : nullptr;
    const Revocation why{"ann@web3", one_in(2) ? "stuck" : "", one_in(3), one_in(4)};
    both("revoke " + (one != nullptr ? one->command : "all"), [&](Backend& store) {
      return store.revoke(m_key, one != nullptr ? one->owner : "", why, soon());
    });
  }

  std::mt19937 m_dice;
  bool m_is_semaphore;
  bool m_is_scheduled;
  bool m_deploys;
  StoreTime m_tick{400000h};
  Duration m_freeze_length = 100h;
  std::string m_key = "lock:" + new_owner();
  std::array<Player, 2> m_players{Player("redis"), Player("local")};
  size_t m_claims = 0;
  std::vector<Claim> m_granted; // and not released, though some have lost the lock
  std::vector<Claim> m_waiting;
  std::set<std::string> m_recorded;
  std::string m_log;
};

} // namespace

TEST_CASE("the rules in Lua and in C++ agree") {
  const int64_t seeds =
      to_integer(os::environment_variable("DLOCK_TEST_SEEDS").value_or("")).value_or(100);
  const auto seed = GENERATE_COPY(range<int64_t>(0, seeds));
  INFO("seed " << seed);
  Game(static_cast<unsigned>(seed)).play();
}

} // namespace dlock
