#include "supervise/leftover_policy.hpp"
#include "support/catch.hpp"

#include <sys/wait.h>

#include <random>

using namespace dlock;

namespace {

using Action = Order::Action;

constexpr Instant k_start{1000h};

Order order_after(Leftovers leftovers, const JobEnd& end, Duration span, bool holds_lock = true) {
  LeftoverPolicy policy({.leftovers = leftovers});
  policy.decide(end, holds_lock, k_start);
  Order order = policy.decide(end, holds_lock, k_start + span);
  CHECK(order.until > k_start + span);
  return {order.action, order.scope};
}

} // namespace

TEST_CASE("whatever the settings and the news, a revoked job dies within its lease and its grace") {
  std::mt19937 random(11); // NOLINT(cert-*)
  const auto up_to = [&random](Duration most) { return Duration(random() % (most.count() + 1)); };
  for (int round = 0; round < 3000; ++round) {
    const Rules rules{.grace = up_to(20s), .on_lost = static_cast<OnLost>(random() % 3)};
    std::optional<Lease> lease = Lease{k_start, 500ms + up_to(10s)};
    const Instant revoked_at = k_start + up_to(3s);
    const Instant renewed_until = k_start + up_to(30s);
    const Instant lost_at = random() % 3 == 0 ? k_start + up_to(10s) : k_never;
    const bool skips_grace = random() % 4 == 0;
    INFO(round);
    StopPolicy policy(rules, k_start, lease);
    Force before = Force::none;
    for (Instant time = k_start; before != Force::kill;
         time = std::min(policy.next_change(time), time + 1ms + up_to(80ms))) {
      if (time >= lost_at) {
        lease.reset();
      } else if (time < renewed_until) {
        lease = Lease{time, lease.value_or(Lease()).length};
      }
      policy.renewed(lease);
      if (time >= revoked_at) {
        policy.revoked(time, skips_grace);
      }
      if (!lease) {
        policy.lock_lost(time);
      }
      const Force force = policy.advance(time);
      REQUIRE(force >= before);
      if (time >= revoked_at) {
        const bool is_due = skips_grace || !lease || time >= lease->kill_at() ||
                            time > revoked_at + rules.grace + 81ms;
        REQUIRE(force >= (is_due ? Force::kill : Force::terminate));
        REQUIRE(policy.cause() == Cause::revoked);
      }
      before = force;
    }
  }
}

TEST_CASE("a revoked job has its whole grace while the lease is renewed") {
  StopPolicy policy({.grace = 1h}, k_start, Lease{k_start, 3s});
  for (Instant time = k_start; time < k_start + 1h; time += 500ms) {
    policy.renewed(Lease{time, 3s});
    policy.revoked(time, false);
    REQUIRE(policy.advance(time) == Force::terminate);
  }
  CHECK(policy.advance(k_start + 1h) == Force::kill);
}

TEST_CASE("going on without one lock does not excuse the lease of another") {
  const Lease other{k_start, 3s};
  StopPolicy policy({.on_lost = OnLost::carry_on}, k_start, other);
  policy.lock_lost(k_start);
  CHECK(policy.advance(k_start + 1s) == Force::none);
  CHECK(policy.advance(other.kill_at()) == Force::kill);
}

TEST_CASE("leftovers are met as --leftovers says") {
  const JobEnd end = JobEnd::with_status(W_EXITCODE(3, 0));
  CHECK(order_after(Leftovers::hold, end, 199ms) == Order{Action::await, Scope::attached});
  CHECK(order_after(Leftovers::hold, end, 200ms) == Order{Action::hold, Scope::attached});
  CHECK(order_after(Leftovers::hold, end, 0ms, false).action == Action::let_go);
  CHECK(order_after(Leftovers::release, end, 0ms).action == Action::let_go);
  CHECK(order_after(Leftovers::kill, end, 4s) == Order{Action::terminate, Scope::everything});
  CHECK(order_after(Leftovers::kill, end, 5s) == Order{Action::kill, Scope::everything});
  CHECK(order_after(Leftovers::kill, {.frees_lock = true}, 0ms).action == Action::let_go);
}

TEST_CASE("a signal takes the leftovers along, and KILL the daemons too") {
  const Leftovers leftovers = GENERATE(Leftovers::hold, Leftovers::release);
  for (const JobEnd& end : {JobEnd::with_status(SIGTERM), JobEnd{.was_asked = true}}) {
    CHECK(order_after(leftovers, end, 200ms) == Order{Action::terminate, Scope::attached});
    CHECK(order_after(leftovers, end, 0ms).action ==
          (end.was_asked ? Action::terminate : Action::await));
  }
  CHECK(order_after(leftovers, {.was_asked = true}, 5s) == Order{Action::kill, Scope::attached});
  CHECK(order_after(leftovers, JobEnd::with_status(SIGKILL), 5s) ==
        Order{Action::kill, Scope::everything});
}

TEST_CASE("leftovers that are asked to end late still get the grace") {
  LeftoverPolicy policy({});
  policy.decide({}, true, k_start);
  CHECK(policy.decide({.was_asked = true}, true, k_start + 1h).until == k_start + 1h + 5s);
}
