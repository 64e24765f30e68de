#include "lock/claim.hpp"
#include "supervise/stop_policy.hpp"
#include "support/catch.hpp"

#include <cmath>
#include <random>

using namespace dlock;

namespace {

constexpr Instant k_start{1000h};

} // namespace

TEST_CASE("for any lease and grace, the job is dead before the store can let go") {
  std::mt19937 random(7); // NOLINT(cert-*)
  const auto between = [&random](Duration least, Duration most) {
    std::uniform_real_distribution exponent(std::log(least.count()), std::log(most.count()));
    return std::clamp(Duration(std::llround(std::exp(exponent(random)))), least, most);
  };
  for (int round = 0; round < 5000; ++round) {
    const Lease lease{k_start, between(k_shortest_lease, k_longest_lease)};
    const Duration grace = between(1ms, k_longest_duration) - 1ms;
    INFO(lease.length.count() << " " << grace.count());
    // The store's clock may run 1% fast, and a killed tree needs time to die.
    REQUIRE(lease.kill_at() + 49ms < k_start + lease.length * 99 / 100);
    REQUIRE(lease.terminate_at(grace) <= lease.kill_at());
    REQUIRE(lease.terminate_at(grace) >= lease.kill_at() - grace);
    REQUIRE(lease.start_by() < lease.terminate_at(grace));
    // An outage of a quarter of the lease, and one request lost in it, cost nothing.
    REQUIRE(lease.renew_at() + lease.length / 4 + lease.request_timeout() <
            lease.terminate_at(grace));

    StopPolicy policy({.grace = grace}, k_start, lease);
    Instant time = k_start;
    while (policy.advance(time) != Force::kill) {
      REQUIRE(policy.next_change(time) > time);
      time = policy.next_change(time);
    }
    REQUIRE(time == lease.kill_at());
  }
}

TEST_CASE("the default lease rides out 15 s, with the whole default grace") {
  const Lease lease{k_start, Claim().lease};
  CHECK(lease.renew_at() + 15s + lease.request_timeout() + 100ms <
        lease.terminate_at(Rules().grace));
  CHECK(lease.kill_at() - lease.terminate_at(Rules().grace) == 5s);
}

TEST_CASE("a late renewal does not take a termination back") {
  const Lease lease{k_start, 30s};
  StopPolicy policy({}, k_start, lease);
  REQUIRE(policy.advance(k_start + 25s) == Force::terminate);
  policy.renewed(Lease{k_start + 25s, 30s});
  CHECK(policy.advance(k_start + 26s) == Force::terminate);
  CHECK(policy.advance(lease.kill_at()) == Force::kill);
  CHECK(policy.cause() == Cause::lease_ending);
}

TEST_CASE("a lost lock is met as --on-lost says") {
  const auto force_after = [](OnLost on_lost, Duration span) {
    StopPolicy policy({.on_lost = on_lost}, k_start, Lease{k_start, 1s});
    policy.renewed(std::nullopt);
    policy.lock_lost(k_start);
    return policy.advance(k_start + span);
  };
  CHECK(force_after(OnLost::kill, 0s) == Force::kill);
  CHECK(force_after(OnLost::term, 4s) == Force::terminate);
  CHECK(force_after(OnLost::term, 5s) == Force::kill);
  CHECK(force_after(OnLost::carry_on, 1h) == Force::none);
}

TEST_CASE("the grace after --max-runtime ends with the lease") {
  const Lease lease{k_start, 3s};
  StopPolicy policy({.grace = 1h, .max_runtime = 1s}, k_start, lease);
  CHECK(policy.advance(k_start + 1s) == Force::terminate);
  CHECK(policy.cause() == Cause::max_runtime);
  CHECK(policy.advance(lease.kill_at()) == Force::kill);
}
