// Dedupe keys, superseding, pools and freezes, on every store.

#include "conformance/arena.hpp"
#include "lock/lock_set.hpp"

using namespace dlock;

namespace {

Client deploy(const Arena& arena, const std::string& commit) {
  Client client = arena.client();
  client.claim.dedupe = commit.empty() ? 0h : 1h;
  client.claim.dedupe_key = commit;
  return client;
}

bool runs(Client client, Outcome outcome = Outcome::ran) {
  return client.takes() && client.release(outcome);
}

bool is_skipped(const Client& client, IfBusy if_busy = IfBusy::give_up) {
  return std::holds_alternative<Deduplicated>(client.attempt(if_busy));
}

Client superseding(const Arena& arena, Supersede whom, int started) {
  Client client = arena.client();
  client.claim.supersede = whom;
  client.claim.started = StoreTime(400000h + Duration(started));
  client.claim.pid = started;
  return client;
}

int64_t superseded_by(const Client& client) {
  return std::get<Busy>(client.attempt(IfBusy::queue)).newer.value_or(Party()).pid;
}

std::string frozen_by(const Client& client) {
  return std::get<Busy>(client.attempt()).freeze.value_or(Freeze()).by;
}

} // namespace

TEST_CASE("a dedupe key skips only a repeat of the latest run") {
  FOR_EVERY_STORE;
  CHECK(runs(deploy(arena, "A")));
  CHECK(is_skipped(deploy(arena, "A")));
  CHECK(arena.state().dedupe_key == "A");
  for (const Outcome outcome : {Outcome::ran, Outcome::failed}) {
    for (const char* const other : {"B", ""}) {
      CHECK(runs(deploy(arena, other), outcome));
      CHECK(runs(deploy(arena, "A")));
    }
  }
  Client vanishes = deploy(arena, "B");
  REQUIRE(vanishes.for_a_moment().takes());
  Client rollback = deploy(arena, "A");
  CHECK(eventually([&] { return rollback.takes(); }));
}

TEST_CASE("a repeat waits for the runs ahead of it, which may change what is latest") {
  FOR_EVERY_STORE;
  Client first = deploy(arena, "A");
  Client twin = deploy(arena, "A");
  Client bad = deploy(arena, "B");
  Client rollback = deploy(arena, "A");
  REQUIRE((first.takes() && twin.queues() && bad.queues() && rollback.queues()));
  first.release();
  CHECK(rollback.queues());
  CHECK(is_skipped(twin, IfBusy::queue));
  CHECK(rollback.queues());
  CHECK(runs(bad));
  CHECK(runs(rollback));
}

TEST_CASE("nested runs have dedupe keys of their own") {
  FOR_EVERY_STORE;
  const Client outer = arena.holder();
  CHECK(runs(deploy(arena, "A").inside(outer)));
  CHECK(is_skipped(deploy(arena, "A").inside(outer)));
  CHECK(runs(deploy(arena, "B").inside(outer), Outcome::failed));
  CHECK(runs(deploy(arena, "A").inside(outer)));
  CHECK(runs(deploy(arena, "").inside(outer)));
  CHECK(runs(deploy(arena, "A").inside(outer)));
  outer.release(Outcome::failed);
  CHECK(runs(deploy(arena, "A")));
}

TEST_CASE("the newest superseding run displaces older ones, however late they come") {
  FOR_EVERY_STORE;
  Client holder = superseding(arena, Supersede::waiting, 1);
  const Client older = superseding(arena, Supersede::running, 2);
  Client plain = arena.client();
  Client newest = superseding(arena, Supersede::running, 4);
  REQUIRE((holder.takes() && older.queues() && plain.queues() && newest.queues()));
  CHECK(holder.check() == Standing::held);
  CHECK(superseded_by(older) == 4);
  CHECK(arena.state().waiters.size() == 2);

  // One that does not stay displaces nobody.
  CHECK_FALSE(superseding(arena, Supersede::running, 5).takes());
  holder.release();
  CHECK(runs(plain));
  CHECK(runs(newest));
  CHECK(superseded_by(superseding(arena, Supersede::waiting, 3)) == 4);
}

TEST_CASE("a displaced holder keeps the lock until its job is gone") {
  FOR_EVERY_STORE;
  Client holder = superseding(arena, Supersede::running, 1);
  REQUIRE(holder.takes());
  CHECK(runs(superseding(arena, Supersede::running, 9).inside(holder)));
  const Client waiter = superseding(arena, Supersede::waiting, 2);
  CHECK(waiter.queues());
  CHECK(holder.check() == Standing::held);
  waiter.release(Outcome::cancelled);

  Client newest = superseding(arena, Supersede::running, 3);
  newest.claim.user = "ann";
  newest.claim.note = "hotfix";
  arena.freeze();
  CHECK(newest.queues());
  CHECK(holder.check() == Standing::held);
  arena.thaw();
  CHECK(newest.queues());
  CHECK(holder.renew() == Standing::revoked);
  CHECK(newest.queues());
  holder.release(Outcome::lost);
  CHECK(describe(arena.state().history.at(0).revocation) ==
        "ann@web1 (superseded by job.sh, pid 3: hotfix)");
  CHECK(eventually([&] { return newest.takes(IfBusy::queue); }));
}

TEST_CASE("a repeat that is skipped still supersedes") {
  FOR_EVERY_STORE;
  REQUIRE(runs(deploy(arena, "A")));
  arena.freeze();
  const Client bad = superseding(arena, Supersede::waiting, 1);
  Client rollback = superseding(arena, Supersede::waiting, 2);
  rollback.claim.dedupe = 1h;
  rollback.claim.dedupe_key = "A";
  REQUIRE((bad.queues() && rollback.queues()));
  CHECK(superseded_by(bad) == 2);
  CHECK(is_skipped(rollback, IfBusy::queue));
}

TEST_CASE("a freeze lets holders and their nested runs finish, and nobody else in") {
  FOR_EVERY_STORE;
  const auto [type, permits] =
      GENERATE(std::pair("fair", 0), std::pair("read", 0), std::pair("semaphore", 2));
  const Client holder = arena.holder(type, permits);
  CHECK_FALSE(arena.freeze({"ann@web2", "a \"note\"\n"}).freeze);
  CHECK(frozen_by(arena.client(type, permits)) == "ann@web2");
  CHECK(runs(arena.client(type, permits).inside(holder)));
  CHECK(holder.renew() == Standing::held);
  CHECK(holder.release());

  arena.revoke();
  Client waiter = arena.client(type, permits);
  CHECK(waiter.queues());
  CHECK(frozen_by(arena.client(type, permits).inside(holder)) == "ann@web2");
  const LockState state = arena.state();
  CHECK(state.holders.empty());
  CHECK(state.freeze.value_or(Freeze()).note == "a \"note\"\n");
  const auto is_ours = [&](const std::string& key) { return key == arena.key; };
  CHECK(waiter.backend->list({.prefix = "lock:", .wanted = is_ours}, k_patience).size() == 1);
  CHECK(arena.thaw().freeze);
  CHECK(waiter.takes());
  CHECK_FALSE(arena.thaw().freeze);
}

TEST_CASE("a freeze ends by itself only if it was given an end, and is never shortened") {
  FOR_EVERY_STORE;
  Client client = arena.client();
  arena.freeze({"ann@web2", "", 300ms});
  CHECK(eventually([&] { return runs(client = arena.client()); }));
  arena.freeze({"ann@web2", "", 1h});
  arena.freeze({"bob@web2", "incident"});
  arena.freeze({"cron@web2", "nightly", 1ms});
  arena.freeze({"eve@web2"});
  CHECK(frozen_by(arena.client()) == "bob@web2");
  CHECK_FALSE(arena.state().freeze.value_or(Freeze()).ends);
}

TEST_CASE("a pool gives one free member, and leaves no trace on the others") {
  FOR_EVERY_STORE;
  const Client client = arena.client();
  const std::string stem = arena.key;
  std::vector<Claim> members(3, client.claim);
  members[1].key += "b";
  members[2].key += "c";
  const Client rival = arena.holder();
  arena.key = stem + "b";
  arena.freeze();
  LockSet pool(*client.backend, members, k_patience, Need::any);
  REQUIRE_FALSE(pool.acquire({.until = now()}));
  REQUIRE(pool.holds().size() == 1);
  CHECK(pool.holds().front().claim.key == stem + "c");
  for (const std::string& key : {stem, stem + "b"}) {
    arena.key = key;
    CHECK(arena.state().waiters.empty());
    CHECK(arena.state().counters.busy == 0);
  }

  const Client late = arena.client();
  for (Claim& member : members) {
    member.owner = late.claim.owner;
  }
  CHECK(LockSet(*late.backend, members, k_patience, Need::any).acquire({.until = now() + 50ms}));
  CHECK(arena.state().waiters.empty());
  CHECK(arena.state().counters.busy == 1);
}

TEST_CASE("who and why are kept with holders, waiters and past runs") {
  FOR_EVERY_STORE;
  const std::string note = std::string("\x1b[2J \"%\xff\n=", 10) + std::string(990, ' ');
  Client holder = arena.client();
  Client waiter = arena.client();
  for (Claim* claim : {&holder.claim, &waiter.claim}) {
    claim->user = "ann";
    claim->note = note;
  }
  REQUIRE((holder.takes() && waiter.queues()));
  arena.revoke("", {"bob@web2", note});
  LockState state = arena.state();
  for (const Party& party : {state.holders.at(0), state.waiters.at(0)}) {
    CHECK(std::pair(party.user, party.note) == std::pair(std::string("ann"), note));
  }
  holder.release(Outcome::lost);
  state = arena.state();
  CHECK(state.history.at(0).user == "ann");
  CHECK(state.history.at(0).note == note);
  CHECK(state.history.at(0).revocation == Revocation{"bob@web2", note});
}
