#include "backend/queue/lock_rules.hpp"
#include "support/catch.hpp"

using namespace dlock;
using namespace dlock::queue;

namespace {

constexpr StoreTime k_time{1000h};

// The state after a grant to the claim.
Snapshot granted_to(const Claim& claim) {
  Snapshot snapshot{.time = k_time, .tickets = {{Claimant::of(claim, k_time), 1}}};
  LockRules rules(claim.key, snapshot);
  snapshot.record = rules.grant(claim, snapshot.tickets.front(), nullptr).record.value_or("");
  snapshot.version = 1;
  return snapshot;
}

Claim some_claim() {
  return {.key = "k", .owner = new_owner(), .dedupe = 1h, .history = 1h};
}

} // namespace

TEST_CASE("a hold whose ticket has died is lost, and a new ticket does not revive it") {
  const Claim claim = some_claim();
  Snapshot snapshot = granted_to(claim);
  CHECK(LockRules("k", snapshot).hold_of(claim.owner) != nullptr);
  snapshot.tickets.front().position = 2;
  LockRules rules("k", snapshot);
  CHECK(rules.hold_of(claim.owner) == nullptr);
  CHECK(rules.describe().counters.lost == 1);
}

TEST_CASE("a result stays single although 0.1 has rewritten the record without its flag") {
  const Claim claim = some_claim();
  Snapshot snapshot = granted_to(claim);
  const Change recorded = LockRules("k", snapshot).record(claim, {Outcome::ran});
  CHECK(recorded.durable);
  snapshot.record = replace_all(recorded.record.value_or(""), " recorded=1", "");
  REQUIRE(snapshot.record != recorded.record);
  LockRules rules("k", snapshot);
  rules.release(claim, {.outcome = Outcome::ran, .is_recorded = true});
  CHECK(rules.describe().history.size() == 1);
}

TEST_CASE("a revocation wakes the holder, and leaves its ticket") {
  const Claim claim = some_claim();
  const Change change = LockRules("k", granted_to(claim)).revoke("", {"ann@web2"});
  CHECK(change.woken == Strings{claim.owner});
  CHECK(change.removed.empty());
  CHECK(Record::decode(change.record.value_or("")).holds.at(0).revocation.by == "ann@web2");
}

TEST_CASE("a waiter that leaves makes a release that would wake it read the queue again") {
  Snapshot snapshot = granted_to(some_claim());
  const Claim leaver = some_claim();
  snapshot.tickets.push_back({Claimant::of(leaver, k_time), 2});
  CHECK_FALSE(LockRules("k", snapshot).release(leaver, {}).record);
  snapshot.tickets.push_back({Claimant::of(some_claim(), k_time), 3});
  CHECK(LockRules("k", snapshot).release(leaver, {}).record);
}
