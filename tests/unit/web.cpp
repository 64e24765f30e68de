#include "backend/etcd/layout.hpp"
#include "backend/kubernetes/lease.hpp"
#include "backend/kubernetes/settings.hpp"
#include "support/catch.hpp"

#include <random>
#include <set>

using namespace dlock;
using web::ServerClock;

namespace {

constexpr Instant k_start{1000h};

std::string random_key(std::mt19937& random) {
  constexpr std::string_view k_letters("ab.-:/A_\xff\x01 9");
  std::string key(1 + random() % (random() % 8 == 0 ? 400 : 6), ' ');
  std::ranges::generate(key, [&] { return k_letters[random() % k_letters.size()]; });
  return key;
}

// A server whose clock runs at its own rate, and one client's knowledge of it.
struct Observer {
  ServerClock::Time true_time(Instant instant) const {
    return origin + std::chrono::floor<std::chrono::microseconds>((instant - k_start) * rate);
  }

  // Returns when the answer came.
  Instant ask(Instant sent, std::mt19937& random) {
    const Instant stamped = sent + Duration(random() % 300);
    const Instant received = stamped + Duration(random() % 300);
    clock.note(std::chrono::floor<std::chrono::seconds>(true_time(stamped)), sent, received);
    return received;
  }

  kubernetes::Time time_at(Instant instant) const {
    return {clock.at(instant), clock.at(instant).earliest};
  }

  ServerClock::Time origin;
  double rate = 1;
  ServerClock clock;
};

ServerClock::Time random_origin(std::mt19937& random) {
  return ServerClock::Time(500000h + Duration(random() % 100000));
}

} // namespace

TEST_CASE("a server's clock stays within what its dates allow") {
  std::mt19937 random(17); // NOLINT(cert-*)
  for (int round = 0; round < 300; ++round) {
    Observer seen{random_origin(random), 0.991 + static_cast<double>(random() % 19) / 1000};
    Instant instant = k_start;
    for (int request = 0; request < 30; ++request) {
      instant = seen.ask(instant, random);
      const ServerClock::Bounds fresh = seen.clock.at(instant);
      REQUIRE(fresh.latest - fresh.earliest < 1610ms);
      REQUIRE(std::chrono::abs(fresh.best_guess(seen.origin - 1h) - seen.true_time(instant)) < 1s);
      instant += Duration(random() % 6000);
      const ServerClock::Time truth = seen.true_time(instant);
      REQUIRE(seen.clock.at(instant).best_guess(truth) == truth);
    }
    seen.origin -= 1h;
    instant = seen.ask(instant, random);
    REQUIRE(seen.clock.at(instant).earliest <= seen.true_time(instant));
  }
}

TEST_CASE("no Lease is taken over while its holder trusts it, with servers a second apart") {
  std::mt19937 random(18); // NOLINT(cert-*)
  for (int round = 0; round < 150; ++round) {
    const Claim claim{
        .key = "job", .owner = new_owner(), .lease = Duration(500 + random() % 60000)};
    Observer holder{random_origin(random)};
    Observer rival{holder.origin + 1s};
    const Instant asked = holder.ask(k_start, random);
    kubernetes::Lease lease(claim.key, kubernetes::Lease(claim.key, {}).blank_object());
    lease.enter(claim, holder.time_at(asked));
    lease.apply({.promotion = {{&claim, nullptr, 1}}}, holder.time_at(asked));
    const web::Json stored = lease.next_object(holder.time_at(asked));
    const auto is_held_at = [&](Instant instant) {
      rival.ask(instant - 600ms, random);
      return !kubernetes::Lease(claim.key, stored).snapshot(rival.time_at(instant)).tickets.empty();
    };
    REQUIRE(is_held_at(asked + claim.lease - 1ms));
    REQUIRE_FALSE(is_held_at(asked + claim.lease + 4s));
  }
}

TEST_CASE("every key has a valid Lease name of its own") {
  std::mt19937 random(19); // NOLINT(cert-*)
  std::set<std::string> keys;
  std::set<std::string> names;
  for (int round = 0; round < 3000; ++round) {
    const std::string name = kubernetes::lease_name(*keys.insert(random_key(random)).first);
    INFO(name);
    REQUIRE((name.size() <= 253 && std::ranges::all_of(split(name, '.'), kubernetes::is_label)));
    names.insert(name);
  }
  CHECK(names.size() == keys.size());
  CHECK(kubernetes::lease_name("my.lease-1") == "my.lease-1");
}

TEST_CASE("a range of etcd's has exactly the keys with its prefix") {
  std::mt19937 random(20); // NOLINT(cert-*)
  for (int round = 0; round < 5000; ++round) {
    const std::string prefix = random_key(random).substr(0, random() % 3);
    const std::string key = random_key(random);
    const etcd::Range range = etcd::Range::under(prefix);
    const bool has_no_end = range.end == std::string(1, '\0');
    REQUIRE((key >= range.key && (has_no_end || key < range.end)) == key.starts_with(prefix));
    REQUIRE(etcd::bytes_in({{"key", etcd::to_base64(key)}}, "key") == key);
  }
}
