// Five hosts for two years, in simulated time, on the real tick arithmetic and lock rules.

#include "backend/queue/storage.hpp"
#include "schedule/zone.hpp"
#include "support/catch.hpp"

#include <list>
#include <map>
#include <random>
#include <utility>

using namespace dlock;
using namespace std::chrono;

namespace {

constexpr WallTime k_start = sys_days(2027y / January / 1);
constexpr WallTime k_end = k_start + days(731);
constexpr Duration k_lease = 30s;

// One name. A ticket lives until it is removed, or its run is said to have died.
struct Memory final : queue::Storage {
  queue::Snapshot state;
  int64_t arrivals = 0;

  void remove(const std::string& owner) {
    std::erase_if(state.tickets, [&](const queue::Ticket& t) { return t.who.owner == owner; });
  }

  queue::Snapshot read(const std::string& /*key*/, Detail /*detail*/,
                       const Deadline& /*deadline*/) override {
    return state;
  }

  queue::Snapshot enter(const Claim& claim, Duration /*patience*/,
                        const Deadline& /*deadline*/) override {
    if (std::ranges::none_of(state.tickets,
                             [&](const auto& t) { return t.who.owner == claim.owner; })) {
      state.tickets.push_back({queue::Claimant::of(claim, {}), ++arrivals});
    }
    return state;
  }

  bool commit(const std::string& /*key*/, const queue::Snapshot& /*base*/,
              const queue::Change& change, const Deadline& /*deadline*/) override {
    state.record = change.record.value_or(state.record);
    ++state.version;
    std::ranges::for_each(change.removed, [this](const std::string& owner) { remove(owner); });
    return true;
  }

  bool extend(const Claim& /*claim*/, const Deadline& /*deadline*/) override { return true; }
  void await(std::span<const Claim> /*claims*/, const queue::Watched& /*watched*/,
             const Deadline& /*deadline*/) override {}
  void survey(const ListQuery& /*query*/, Duration /*patience*/,
              const Visitor& /*visit*/) override {}
  size_t sweep(const Judge& /*is_obsolete*/, const Deadline& /*deadline*/) override { return 0; }
  std::vector<Finding> diagnose(const Claim& /*trial*/, const Deadline& /*deadline*/) override {
    return {};
  }
};

struct Tally {
  int starts = 0;
  int successes = 0;
  bool met_free_lock =
      false; // a run for it came while the store was up and no other tick in the way
};

class Fleet {
public:
  Fleet(const schedule::Ticks& ticks, int attempts, unsigned seed)
      : m_ticks(ticks), m_attempts(attempts), m_dice(seed) {
    auto memory = std::make_unique<Memory>();
    m_memory = memory.get();
    m_store = queue::make_backend(std::move(memory));
  }

  std::map<WallTime, Tally> run() {
    for (WallTime tick = next(k_start); tick < k_end; tick = next(tick)) {
      plan_starts(tick);
    }
    for (; !m_events.empty(); m_events.erase(m_events.begin())) {
      m_memory->state.time = m_now = m_events.begin()->first;
      m_events.begin()->second();
      std::erase_if(m_standbys, [this](const Claim& claim) { return !is_down() && !ask(claim); });
    }
    return m_tallies;
  }

private:
  WallTime next(WallTime time) const { return m_ticks.first_after(floor<seconds>(time)); }
  bool one_in(unsigned count) { return m_dice() % count == 0; }
  Duration up_to(Duration most) {
    return Duration(std::uniform_int_distribution<int64_t>(0, most.count())(m_dice));
  }
  void at(WallTime time, std::function<void()> event) { m_events.emplace(time, std::move(event)); }
  bool is_down() const { return m_now < m_up_again; }

  void plan_starts(WallTime tick) {
    const Duration gap = next(tick) - tick;
    for (int host = 0; host < 5; ++host) {
      const Duration skew = up_to(8min) - 4min;
      const Duration delay = one_in(10) ? up_to(gap - 2min) : one_in(10) ? -up_to(30s) : up_to(2s);
      if (!one_in(8)) {
        at(tick + delay - skew, [=, this] { arrive(tick, tick + delay, host); });
      }
    }
    if (one_in(15)) {
      at(tick + up_to(10min) - 5min, [this] { break_store(); });
    }
  }

  void arrive(WallTime meant, WallTime hosts_clock, int host) {
    const WallTime time = m_ticks.of_start(floor<seconds>(hosts_clock));
    REQUIRE(time == meant);
    const Duration left = next(time) - hosts_clock;
    const Claim claim{.key = "k",
                      .owner = new_owner(),
                      .tick = Tick{.time = time,
                                   .next = next(time),
                                   .kept_for = left + k_furthest_tick,
                                   .attempts = m_attempts},
                      .host = cat("web", host)};
    if (is_down()) {
      return;
    }
    const bool is_overtaken = m_tallies.upper_bound(time) != m_tallies.end();
    m_tallies[time].met_free_lock |= m_memory->state.tickets.empty() && !is_overtaken;
    if (ask(claim)) {
      m_standbys.push_back(claim);
      at(m_now + left, [this, claim] {
        if (std::erase_if(m_standbys,
                          [&](const Claim& other) { return other.owner == claim.owner; }) > 0) {
          m_store->release(claim, {}, {});
        }
      });
    }
  }

  // Returns whether it stands by.
  bool ask(const Claim& claim) {
    const Attempt answer = m_store->try_acquire(claim, IfBusy::stand_by, {});
    if (std::holds_alternative<Grant>(answer)) {
      start_job(claim);
    }
    const auto* busy = std::get_if<Busy>(&answer);
    return busy != nullptr && busy->calls_for_standby();
  }

  void start_job(const Claim& claim) {
    REQUIRE(m_running.empty());
    m_running = claim.owner;
    const Tick tick = claim.tick.value_or(Tick());
    ++m_tallies[tick.time].starts;
    const Duration length =
        one_in(40) ? up_to(2 * (tick.next - tick.time)) : up_to(one_in(2) ? 1s : 10min);
    at(m_now + length, [=, this] {
      if (m_running != claim.owner) {
        return;
      }
      if (one_in(8) || is_down()) {
        return crash();
      }
      const Outcome outcome = one_in(4) ? Outcome::failed : Outcome::ran;
      m_tallies[tick.time].successes += outcome == Outcome::ran ? 1 : 0;
      m_running.clear();
      m_store->release(claim, {outcome}, {});
    });
  }

  // The job is gone, and its lease outlives it.
  void crash() {
    at(m_now + k_lease, [this, owner = std::exchange(m_running, "")] { m_memory->remove(owner); });
  }

  void break_store() {
    m_up_again = m_now + up_to(20min);
    at(m_up_again, [] {});
    crash();
  }

  const schedule::Ticks& m_ticks;
  int m_attempts;
  std::mt19937 m_dice;
  Memory* m_memory;
  std::unique_ptr<Backend> m_store;
  std::multimap<WallTime, std::function<void()>> m_events;
  WallTime m_now;
  WallTime m_up_again;
  std::list<Claim> m_standbys;
  std::string m_running;
  std::map<WallTime, Tally> m_tallies;
};

} // namespace

TEST_CASE("five hosts run each tick once for two years") {
  const auto [expression, zone] = GENERATE(
      std::pair("30 0 * * *", "Europe/London"), std::pair("30 2 * * *", "America/New_York"),
      std::pair("15 */4 * * *", "Australia/Lord_Howe"), std::pair("0 0 1 * *", "America/Havana"));
  const int attempts = GENERATE(1, 3);
  const unsigned seed = GENERATE(1U, 2U);
  const schedule::ZonedTicks ticks(schedule::Expression(expression), schedule::Zone::named(zone));
  std::map<int, int> ticks_by_starts;
  int successes = 0;
  for (const auto& [time, tally] : Fleet(ticks, attempts, seed).run()) {
    REQUIRE(tally.starts >= (tally.met_free_lock ? 1 : 0));
    REQUIRE(tally.starts <= attempts);
    REQUIRE(tally.successes <= 1);
    ++ticks_by_starts[tally.starts];
    successes += tally.successes;
  }
  // For a run with --success.
  INFO(expression << " in " << zone << " with " << attempts << ": ticks with 0 to 3 starts "
                  << ticks_by_starts[0] << " " << ticks_by_starts[1] << " " << ticks_by_starts[2]
                  << " " << ticks_by_starts[3] << ", successes " << successes);
  CHECK(ticks_by_starts[attempts] > 0);
  CHECK(successes > 0);
}
