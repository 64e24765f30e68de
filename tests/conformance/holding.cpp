// LockSet and Watchdog, on every store.

#include "conformance/arena.hpp"
#include "lock/watchdog.hpp"

using namespace dlock;

namespace {

std::vector<Claim> with_keys(const Claim& claim, const Strings& tails) {
  std::vector<Claim> claims(tails.size(), claim);
  for (size_t i = 0; i < tails.size(); ++i) {
    claims[i].key += tails[i];
  }
  return claims;
}

template <typename Condition>
bool hears(Watchdog& watchdog, const Condition& condition) {
  return eventually([&] { return condition(watchdog.read_news()); });
}

} // namespace

TEST_CASE("a set of locks is taken whole, or leaves nothing behind") {
  FOR_EVERY_STORE;
  const Client client = arena.client();
  LockSet locks(*client.backend, with_keys(client.claim, {"b", "a"}), k_patience);
  const std::string stem = arena.key;
  arena.key = stem + "b";
  const Client rival = arena.holder();
  const auto refusal = locks.acquire({.until = now() + 50ms});
  CHECK(refusal.value_or(Refusal()).key == stem + "b");
  CHECK(arena.state().waiters.empty());
  arena.key = stem + "a";
  CHECK(arena.state().holders.empty());

  rival.release();
  REQUIRE_FALSE(locks.acquire({.until = now()}));
  CHECK(locks.holds().at(0).claim.key == stem + "b");
  CHECK(arena.state().holders.size() == 1);
  arena.revoke();
  CHECK_FALSE(locks.release({Outcome::ran}, k_patience));
  arena.key = stem + "b";
  CHECK(arena.state().holders.empty());
}

TEST_CASE("the watchdog renews, records, and goes on renewing what is revoked") {
  FOR_EVERY_STORE;
  Client client = arena.client();
  client.claim.lease = 3s;
  LockSet locks(*client.backend, with_keys(client.claim, {"", "b"}), k_patience);
  REQUIRE_FALSE(locks.acquire({}));
  Watchdog watchdog(*client.backend, locks.holds(), true, k_patience);
  const auto renews = [&watchdog] {
    return hears(watchdog, [since = now()](const Watchdog::News& news) {
      return news.lease && news.lease->sent > since;
    });
  };
  CHECK(renews());

  watchdog.annotate("first");
  watchdog.record({Outcome::failed, 3});
  REQUIRE(hears(watchdog, [](const Watchdog::News& news) { return news.has_recorded; }));
  CHECK(arena.state().history.at(0).exit_status == 3);
  CHECK(arena.state().holders.at(0).leftovers == "first");
  watchdog.annotate("second");
  CHECK(eventually([&] { return arena.state().holders.at(0).leftovers == "second"; }));

  arena.revoke("", {"ann@web2"});
  CHECK(hears(watchdog, [&](const Watchdog::News& news) {
    return news.revoked_key == arena.key && news.revocation.by == "ann@web2";
  }));
  CHECK(renews());
  CHECK(watchdog.read_news().lost_key.empty());
}

TEST_CASE("the watchdog reports a loss, and keeps the holds that are left") {
  FOR_EVERY_STORE;
  const Client client = arena.client();
  LockSet locks(*client.backend, with_keys(client.claim, {"", "b"}), k_patience);
  REQUIRE_FALSE(locks.acquire({}));
  Watchdog watchdog(*client.backend, locks.holds(), true, k_patience);
  arena.client().backend->release(client.claim, {Outcome::killed}, soon());
  REQUIRE(hears(watchdog, [&](const Watchdog::News& news) { return news.lost_key == arena.key; }));
  CHECK(watchdog.read_news().lease);
}
