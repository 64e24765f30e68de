#include "backend/queue/gate.hpp"
#include "backend/queue/lock_rules.hpp"
#include "backend/queue/pace.hpp"
#include "backend/queue/settling.hpp"
#include "base/log.hpp"
#include "os/host.hpp"

#include <map>
#include <utility>

namespace dlock::queue {

namespace {

using Detail = Storage::Detail;

// One in this many new names has the storage look at k_sweep_size old ones, so old ones go faster
// than new ones come.
constexpr unsigned k_sweep_odds = 32;
constexpr Duration k_sweep_time = 1s;
// For as long as most of what it finds is old, it goes on for this long.
constexpr Duration k_backlog_time = 100ms;

// From a release's reading of the queue to its commit, with room to spare.
constexpr Duration k_time_to_release = 50ms;

// A history that runs out sooner may be gone before a release is repeated.
constexpr Duration k_shortest_proof = 1h;

Grant grant_of(const HoldRecord& hold, Duration validity) {
  return {hold.token, hold.slot, validity};
}

class QueueBackend final : public Backend {
public:
  explicit QueueBackend(std::unique_ptr<Storage> storage) : m_storage(std::move(storage)) {}

  void before_fork() override { m_storage->before_fork(); }

  void await_room(const Claim& claim, const Deadline& deadline) override {
    if (const std::string server = m_storage->scarce_server(); !server.empty() && !m_gate) {
      m_gate = pass_gate(server, claim.key, deadline);
    }
  }

  Attempt try_acquire(const Claim& claim, IfBusy if_busy, const Deadline& deadline) override {
    Progress& progress = m_progress[claim.key + claim.owner];
    progress.was_held = false;
    progress.recalled.reset();
    Attempt attempt = until_settled(deadline, [&]() -> std::optional<Attempt> {
      LockRules rules(claim.key, enter(claim, progress, deadline));
      progress.is_new_name = progress.is_new_name || rules.snapshot().version == 0;
      if (const HoldRecord* const hold = rules.hold_of(claim.owner)) {
        // Not every store can extend a hold that has no process.
        const Duration validity =
            claim.has_process
                ? m_storage->validity(claim)
                : rules.ticket_of(claim.owner)->left.value_or(m_storage->validity(claim));
        const Grant grant = grant_of(*hold, std::min(validity, claim.lease));
        return m_storage->extend(claim, deadline) &&
                       commit(claim.key, rules, rules.begin_anew(claim), deadline)
                   ? std::optional(grant)
                   : std::nullopt;
      }
      rules.forget_lapsed_grant(claim);
      const Ticket* const ticket = rules.ticket_of(claim.owner);
      return ticket != nullptr ? decide(rules, claim, *ticket, if_busy, deadline) : std::nullopt;
    });
    m_gate.close();
    return attempt;
  }

  Strings await_change(std::span<const Claim> claims, const Deadline& deadline) override {
    Deadline until = deadline;
    bool is_woken = true;
    Watched watched;
    for (const Claim& claim : claims) {
      const Progress& progress = m_progress[claim.key + claim.owner];
      until = until.no_later_than(progress.retry_at);
      is_woken = is_woken && progress.is_woken;
      watched[claim.key] = progress.watched;
    }
    is_woken ? m_storage->await(claims, watched, until) : os::sleep_until(until);
    return {};
  }

  HoldStatus renew(const Claim& claim, const Deadline& deadline) override {
    LockRules rules = read(claim.key, deadline);
    HoldStatus status = rules.status_of(claim.owner);
    if (status.standing == Standing::lost || !m_storage->extend(claim, deadline)) {
      return {};
    }
    status.valid_for = m_storage->validity(claim);
    if (rules.hold_of(claim.owner)->leftovers != claim.leftovers) {
      annotate(rules, claim, deadline);
    }
    return status;
  }

  HoldStatus check(const Claim& claim, const Deadline& deadline) override {
    LockRules rules = read(claim.key, deadline);
    return rules.status_of(claim.owner);
  }

  HoldStatus record(const Claim& claim, const ReleaseReport& report,
                    const Deadline& deadline) override {
    return until_settled(deadline, [&] {
      LockRules rules = read(claim.key, deadline);
      const HoldStatus status = rules.status_of(claim.owner);
      return status.standing != Standing::held || rules.hold_of(claim.owner)->revoked ||
                     commit(claim.key, rules, rules.record(claim, report), deadline)
                 ? std::optional(status)
                 : std::nullopt;
    });
  }

  void await_threat(std::span<const Claim> claims, const Deadline& deadline) override {
    m_storage->await(claims, {}, deadline.within(k_check_interval));
  }

  bool release(const Claim& claim, const ReleaseReport& report, const Deadline& deadline) override {
    Progress& progress = m_progress[claim.key + claim.owner];
    progress.ticket_lasts_until = Instant::min();
    const bool held = release_as_recalled(claim, report, progress, deadline) ||
                      release_as_read(claim, report, progress, deadline);
    // A withdrawal has only the time that the other names need.
    if (report.outcome != Outcome::cancelled && std::exchange(progress.is_new_name, false) &&
        static_cast<unsigned char>(os::random_bytes(1).front()) % k_sweep_odds == 0) {
      sweep(deadline.within(k_sweep_time));
    }
    return held;
  }

  LockState inspect(const std::string& key, const Deadline& deadline) override {
    return read(key, deadline, Detail::display).describe();
  }

  std::vector<LockState> list(const ListQuery& query, Duration patience) override {
    std::vector<LockState> states;
    m_storage->survey(query, patience, [&](const std::string& key, Snapshot snapshot) {
      if (query.interest != ListQuery::Interest::runs) {
        snapshot.record.resize(Record::without_runs(snapshot.record).size());
      }
      if (LockState state = LockRules(key, std::move(snapshot)).describe(); query.covers(state)) {
        states.push_back(std::move(state));
      }
    });
    std::ranges::sort(states, {}, &LockState::key);
    return states;
  }

  LockState revoke(const std::string& key, const std::string& owner, const Revocation& revocation,
                   const Deadline& deadline) override {
    return operate(key, deadline,
                   [&](LockRules& rules) { return rules.revoke(owner, revocation); });
  }

  LockState freeze(const std::string& key, const FreezeOrder& order,
                   const Deadline& deadline) override {
    return operate(key, deadline, [&](LockRules& rules) { return rules.freeze(order); });
  }

  LockState thaw(const std::string& key, const Deadline& deadline) override {
    return operate(key, deadline, &LockRules::thaw);
  }

  std::vector<Finding> diagnose(const Claim& trial, const Deadline& deadline) override {
    return m_storage->diagnose(trial, deadline);
  }

private:
  struct Progress {
    Pace pace;
    bool is_woken = true;
    Instant retry_at;
    Instant joined = now();
    Instant ticket_lasts_until = Instant::min();
    std::vector<Ticket> watched;
    bool is_new_name = false;
    bool was_held = false;
    std::optional<HoldRecord> recalled; // while its release without a reading is in doubt
  };

  // Saves a reading. If its reply is lost, only the history can show that the hold had lasted.
  bool release_as_recalled(const Claim& claim, const ReleaseReport& report, Progress& progress,
                           const Deadline& deadline) {
    const bool is_repeat = progress.recalled || progress.was_held;
    auto snapshot =
        is_finished(report.outcome) && !is_repeat ? m_storage->recall(claim) : std::nullopt;
    if (!snapshot) {
      return false;
    }
    LockRules rules(claim.key, *std::move(snapshot));
    const HoldRecord* const hold = rules.hold_of(claim.owner);
    if (hold == nullptr || hold->revoked || hold->recorded || hold->history < k_shortest_proof) {
      return false;
    }
    progress.recalled = *hold;
    progress.was_held = commit(claim.key, rules, rules.release(claim, report), deadline);
    progress.recalled.reset();
    return progress.was_held;
  }

  bool release_as_read(const Claim& claim, const ReleaseReport& report, Progress& progress,
                       const Deadline& deadline) {
    return until_settled(deadline, [&] {
      LockRules rules = read(claim.key, deadline);
      // Remembered for a repeat, which would find the hold gone.
      const HoldRecord* const hold = rules.hold_of(claim.owner);
      progress.was_held =
          progress.was_held ||
          (hold != nullptr ? !hold->revoked
                           : progress.recalled && rules.shows_release_of(*progress.recalled));
      return commit(claim.key, rules, rules.release(claim, report), deadline)
                 ? std::optional(progress.was_held)
                 : std::nullopt;
    });
  }

  // A waiter that was here a moment ago need not write.
  Snapshot enter(const Claim& claim, Progress& progress, const Deadline& deadline) {
    const Instant wanted = now() + progress.pace.patience();
    if (progress.ticket_lasts_until > wanted - k_heartbeat / 2) {
      Snapshot snapshot = m_storage->look_again(claim, deadline);
      if (std::ranges::any_of(snapshot.tickets, [&claim](const Ticket& ticket) {
            return ticket.who.owner == claim.owner;
          })) {
        return snapshot;
      }
    }
    Snapshot snapshot = m_storage->enter(claim, progress.pace.patience(), deadline);
    progress.ticket_lasts_until = wanted;
    return snapshot;
  }

  // Makes an operator's change, and returns the state before it.
  LockState operate(const std::string& key, const Deadline& deadline,
                    const std::function<Change(LockRules&)>& change) {
    return until_settled(deadline, [&] {
      LockRules rules = read(key, deadline, Detail::all);
      const LockState before = rules.describe();
      return commit(key, rules, change(rules), deadline) ? std::optional(before) : std::nullopt;
    });
  }

  // Leftovers that cannot be stored take nothing from the renewal, and go with the next.
  void annotate(LockRules& rules, const Claim& claim, const Deadline& deadline) try {
    commit(claim.key, rules, rules.annotate(claim), deadline);
  } catch (const Error& error) {
    log::detail(cat("could not name the leftovers: ", error.what()));
  }

  LockRules read(const std::string& key, const Deadline& deadline,
                 Detail detail = Detail::admission) {
    return {key, m_storage->read(key, detail, deadline)};
  }

  bool commit(const std::string& key, const LockRules& rules, const Change& change,
              const Deadline& deadline) {
    return m_storage->commit(key, rules.snapshot(), change, deadline);
  }

  std::optional<Attempt> decide(LockRules& rules, const Claim& claim, const Ticket& ticket,
                                IfBusy if_busy, const Deadline& deadline) {
    const auto after = [&](const Change& change, const Attempt& result) {
      return commit(claim.key, rules, change, deadline) ? std::optional(result) : std::nullopt;
    };
    rules.require_fit(claim);
    if (rules.is_past_its_tick(claim)) {
      return after(rules.skip(claim), Deduplicated());
    }
    const Obstacles obstacles = rules.obstacles(claim, ticket);
    const bool contends = claim.supersede != Supersede::no && obstacles.parent == nullptr;
    if (const auto newer = contends ? rules.newer_than(claim) : std::nullopt) {
      return after(rules.give_up(claim, &Counters::busy),
                   Busy{.time = rules.time(), .newer = newer});
    }
    const bool skips =
        rules.is_repeat(claim) && (claim.dedupe_key.empty() || obstacles.predecessor == nullptr);
    if (contends && (skips || !obstacles.any() || if_busy == IfBusy::queue)) {
      rules.become_newest(claim);
    }
    if (skips) {
      return after(rules.skip(claim), Deduplicated());
    }
    if (!obstacles.any()) {
      const Change change = rules.grant(claim, ticket, obstacles.parent);
      if (!commit(claim.key, rules, change, deadline)) {
        return std::nullopt;
      }
      return grant_of(*rules.hold_of(claim.owner), m_storage->validity(claim));
    }
    if (contends && claim.supersede == Supersede::running && if_busy == IfBusy::queue) {
      rules.displace_holders(claim);
    }
    Busy busy = rules.describe_busy(claim, ticket, obstacles);
    if (!stays_in_queue(if_busy, busy)) {
      return after(rules.give_up(claim, &Counters::busy), busy);
    }
    if (const auto change = rules.wait(); change && !after(*change, busy)) {
      return std::nullopt;
    }
    plan_wait(rules, claim, obstacles, busy, deadline);
    return busy;
  }

  void plan_wait(const LockRules& rules, const Claim& claim, const Obstacles& obstacles,
                 const Busy& busy, const Deadline& deadline) {
    Progress& progress = m_progress[claim.key + claim.owner];
    auto [watched, unattended] = rules.what_to_await(obstacles, claim.permits > 0);
    progress.watched = std::move(watched);
    progress.is_woken = m_storage->keeps_watch(busy.place, deadline);
    const Duration interval = progress.pace.next_visit(busy.place, progress.is_woken, now());
    // A lock that is on its way to an earlier waiter may find that one dead.
    const bool is_in_doubt = progress.is_woken && !busy.holder && !busy.freeze;
    // A release that read the queue just before this waiter joined it wakes nobody.
    const bool is_new = busy.place == 1 && time_since(progress.joined) < k_time_to_release;
    progress.retry_at = now() + std::min({is_in_doubt ? interval / 4 : interval, unattended + 1ms,
                                          is_new ? k_time_to_release : interval});
  }

  // These stores expire nothing by themselves.
  void sweep(const Deadline& deadline) try {
    const auto is_obsolete = [](const std::string& key, Snapshot snapshot) {
      return LockRules(key, std::move(snapshot)).is_obsolete();
    };
    const Deadline backlog = deadline.within(k_backlog_time);
    while (m_storage->sweep(is_obsolete, deadline) > k_sweep_size / 4 && !backlog.passed()) {
    }
  } catch (const Error& error) {
    log::detail(cat("stopped clearing out old names: ", error.what()));
  }

  std::unique_ptr<Storage> m_storage;
  std::map<std::string, Progress> m_progress;
  os::Fd m_gate;
};

} // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<Storage> storage) {
  return std::make_unique<QueueBackend>(std::move(storage));
}

} // namespace dlock::queue
