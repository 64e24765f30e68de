// What every store must do.

#include "conformance/arena.hpp"

using namespace dlock;

TEST_CASE("only readers share") {
  FOR_EVERY_STORE;
  for (const char* first : {"reentrant", "fair", "read", "write", "fenced"}) {
    const Client holder = arena.holder(first);
    for (const char* second : {"reentrant", "fair", "read", "write", "fenced"}) {
      INFO(first << " then " << second);
      Client other = arena.client(second);
      const bool shares = holder.claim.type.name == "read" && other.claim.type.name == "read";
      CHECK(other.takes() == shares);
      CHECK(other.release() == shares);
    }
    CHECK(holder.release());
  }
}

TEST_CASE("a repeated acquire or release gives the first one's answer") {
  FOR_EVERY_STORE;
  Client holder = arena.holder(GENERATE("fenced", "read"));
  const int64_t token = holder.grant.token;
  CHECK(holder.grant.valid_for > 0ms);
  CHECK(holder.grant.valid_for <= holder.claim.lease);
  REQUIRE(holder.takes());
  CHECK(holder.grant.token == token);
  CHECK(holder.release());
  CHECK(holder.release());
  CHECK(arena.state().holders.empty());
  CHECK(arena.state().history.size() == 1);
}

TEST_CASE("a busy lock names its holder") {
  FOR_EVERY_STORE;
  const Client holder = arena.holder("write");
  const Client waiter = arena.client("read");
  const Busy busy = std::get<Busy>(waiter.attempt(IfBusy::queue));
  REQUIRE(busy.holder);
  CHECK(busy.holder->owner == holder.claim.owner);
  CHECK(describe(*busy.holder, *busy.holder->since + 2s) == "job.sh (pid 7 on web1) for 2.0s");
  CHECK(busy.place == 1);
  const LockState state = arena.state();
  CHECK(state.holders.at(0).type == "write");
  CHECK(state.holders.at(0).token == holder.grant.token);
  CHECK(state.waiters.at(0).host == "web1");
  CHECK_FALSE(waiter.release(Outcome::cancelled));
  CHECK(arena.state().waiters.empty());
}

TEST_CASE("a lapsed hold cannot be renewed, and its release spares the next holder") {
  FOR_EVERY_STORE;
  const auto [type, permits] = GENERATE(std::pair("write", 0), std::pair("semaphore", 1));
  Client first = arena.client(type, permits).for_a_moment();
  const Instant sent = now();
  REQUIRE(first.takes());
  Client second = arena.client(type, permits);
  // Without a pause, so that a try falls into the lease's last millisecond.
  REQUIRE(eventually([&] { return second.takes(); }, 0ms));
  CHECK(time_since(sent) >= first.grant.valid_for - 5ms);
  CHECK(second.grant.token > first.grant.token);
  CHECK(first.check() == Standing::lost);
  CHECK(first.renew() == Standing::lost);
  CHECK_FALSE(first.release());
  CHECK(second.renew() == Standing::held);
  CHECK(arena.state().history.at(0).outcome == "lost");
}

TEST_CASE("a dead reader's share ends while another's is renewed") {
  FOR_EVERY_STORE;
  const Client alive = arena.holder("read");
  REQUIRE(arena.client("read").for_a_moment().takes());
  REQUIRE(eventually(
      [&] { return alive.renew() == Standing::held && arena.state().holders.size() == 1; }));
  CHECK(alive.release());
  CHECK(arena.client("write").takes());
}

TEST_CASE("fair waiters are served in order, ahead of newcomers") {
  FOR_EVERY_STORE;
  const Client holder = arena.holder("fair");
  Client first = arena.client("fair");
  Client second = arena.client("fair");
  REQUIRE(first.queues());
  REQUIRE(second.queues());
  holder.release();
  CHECK_FALSE(arena.client("fair").takes());
  CHECK(second.queues());
  CHECK(first.takes());
  first.release();
  CHECK(second.takes());
}

TEST_CASE("a waiting writer holds back new readers, but not nested ones") {
  FOR_EVERY_STORE;
  const Client reader = arena.holder("read");
  const Client writer = arena.client("write");
  REQUIRE(writer.queues());
  CHECK_FALSE(arena.client("read").takes());
  CHECK(arena.client("read").inside(reader).takes());
  writer.release(Outcome::cancelled);
  CHECK(arena.client("read").takes());
}

TEST_CASE("a waiter sleeps until the release, and no longer") {
  FOR_EVERY_STORE;
  // Whether the wait ended by itself, although its deadline lay ahead of the waiter's own timer.
  const auto is_woken = [](const Client& waiter) {
    const Deadline deadline{now() + 100ms};
    waiter.backend->await_change({&waiter.claim, 1}, deadline);
    return !deadline.passed();
  };
  // A busy machine can spoil a try, but a store that wakes nobody fails every one: its
  // waiter comes again only with its heartbeat, after 800 ms.
  CHECK(eventually([&] {
    const Client holder = arena.holder();
    holder.backend->await_threat({&holder.claim, 1}, {now() + 20ms}); // as its watchdog would
    Client waiter = arena.client();
    Instant asked;
    REQUIRE(eventually([&] {
      asked = now();
      return waiter.queues() && !is_woken(waiter);
    }));
    holder.release();
    const bool by_the_release = is_woken(waiter) && time_since(asked) < 700ms;
    CHECK(eventually([&] { return waiter.takes(IfBusy::queue); }));
    waiter.release();
    return by_the_release;
  }));
}

TEST_CASE("nested runs enter, siblings take turns, and the last one out frees the lock") {
  FOR_EVERY_STORE;
  const auto [type, permits] = GENERATE(std::pair("fair", 0), std::pair("semaphore", 1));
  const Client outer = arena.holder(type, permits);
  Client inner = arena.client(type, permits).inside(outer);
  Client sibling = arena.client(type, permits).inside(outer);
  REQUIRE(inner.takes());
  CHECK(inner.grant.token == outer.grant.token);
  CHECK(inner.grant.slot == outer.grant.slot);
  CHECK_FALSE(sibling.takes());
  CHECK(outer.release());
  CHECK_FALSE(arena.client(type, permits).takes());
  CHECK(inner.renew() == Standing::held);
  CHECK(inner.release());
  const Client stranger = arena.holder(type, permits);
  CHECK_FALSE(sibling.takes());
}

TEST_CASE("reading inside a write is shared, and writing inside a read is refused") {
  FOR_EVERY_STORE;
  const Client writer = arena.holder("write");
  Client reader = arena.client("read").inside(writer);
  REQUIRE(reader.takes());
  CHECK(arena.client("read").inside(writer).takes());
  CHECK_FALSE(arena.client("read").takes());
  CHECK_FALSE(arena.client("write").inside(writer).takes());
  CHECK(fails_with(Fault::unsuitable, "held for reading",
                   [&] { arena.client("write").inside(reader).takes(); }));
}

TEST_CASE("killing a job frees the holds nested in it") {
  FOR_EVERY_STORE;
  const Client outer = arena.holder();
  Client inner = arena.client().inside(outer);
  REQUIRE(inner.takes());
  outer.backend->release(outer.claim, {.outcome = Outcome::killed, .tree_killed = true}, soon());
  CHECK(arena.client().takes());
}

TEST_CASE("a semaphore admits its size, each in a slot of its own") {
  FOR_EVERY_STORE;
  const Client first = arena.holder("semaphore", 2);
  const Client second = arena.holder("semaphore", 2);
  CHECK(first.grant.slot == 0);
  CHECK(second.grant.slot == 1);
  CHECK(arena.state().permits == 2);
  CHECK_FALSE(arena.client("semaphore", 2).takes());
  const auto is_refused = [](const Client& client, const char* cause) {
    const bool refused = fails_with(Fault::unsuitable, cause, [&] { client.attempt(); });
    return !client.release(Outcome::cancelled) && refused;
  };
  CHECK(is_refused(arena.client("semaphore", 3), "of 2 permits, not 3"));
  CHECK(is_refused(arena.client(), "is a semaphore"));
  first.release();
  const Client third = arena.holder("semaphore", 2);
  CHECK(third.grant.slot == 0);
  second.release();
  third.release();
  const Client lock = arena.holder();
  CHECK(is_refused(arena.client("semaphore", 5), "held as a lock"));
}

TEST_CASE("a minimum hold outlasts a job that had its turn, and admits nobody") {
  FOR_EVERY_STORE;
  const auto [type, permits] =
      GENERATE(std::pair("write", 0), std::pair("read", 0), std::pair("semaphore", 1));
  Client holder = arena.client(type, permits);
  holder.claim.min_hold = 1h;
  REQUIRE(holder.takes());
  holder.release(Outcome::error);
  REQUIRE(arena.state().holders.empty());
  REQUIRE(holder.takes());
  CHECK(holder.release(Outcome::failed));
  CHECK(arena.state().holders.at(0).finished);
  Client next = arena.client(permits > 0 ? "semaphore" : "write", permits).inside(holder);
  CHECK_FALSE(next.takes());
  arena.revoke();
  CHECK(next.takes());
}

TEST_CASE("only a success leaves a dedupe mark, and only runs that ask heed it") {
  FOR_EVERY_STORE;
  Client twin = arena.client();
  twin.claim.dedupe = 1h;
  REQUIRE(twin.takes());
  twin.release(Outcome::failed);
  REQUIRE(twin.takes());
  twin.release(Outcome::ran);
  CHECK(std::holds_alternative<Deduplicated>(twin.attempt()));
  CHECK(arena.holder().release());
  CHECK(arena.revoke().dedupe_left > 59min);
  CHECK(twin.takes());
}

TEST_CASE("a revoked holder learns who and why, and keeps the lock until it lets go") {
  FOR_EVERY_STORE;
  Client holder = arena.client();
  holder.claim.min_hold = holder.claim.dedupe = 1h;
  REQUIRE(holder.takes());
  const Revocation orderly{"ann@web2", "disk = full, 100%"};
  CHECK(arena.revoke("", orderly).holders.size() == 1);
  holder.backend->await_threat({&holder.claim, 1}, soon());
  CHECK(holder.backend->check(holder.claim, soon()).revocation == orderly);
  arena.revoke("", {.skips_grace = true});
  arena.revoke("", orderly);
  const HoldStatus renewed = holder.backend->renew(holder.claim, soon());
  CHECK(renewed.standing == Standing::revoked);
  CHECK(renewed.revocation.skips_grace);
  CHECK(renewed.valid_for > 0ms);
  CHECK_FALSE(arena.client().takes());
  CHECK(holder.backend->record(holder.claim, {Outcome::ran}, soon()).standing == Standing::revoked);
  CHECK_FALSE(holder.release(Outcome::ran));
  const LockState state = arena.state();
  CHECK(state.history.at(0).outcome == "lost");
  CHECK_FALSE(state.counters.last_success);
  CHECK_FALSE(state.dedupe_left);
  CHECK(arena.holder().grant.token > holder.grant.token);
}

TEST_CASE("a revocation can pick one holder, and removes one that has no process") {
  FOR_EVERY_STORE;
  const Client guarded = arena.holder("read");
  Client unguarded = arena.client("read");
  unguarded.claim.has_process = false;
  REQUIRE(unguarded.takes());
  CHECK(arena.revoke(unguarded.claim.owner).holders.size() == 2);
  CHECK(guarded.check() == Standing::held);
  CHECK(arena.state().holders.size() == 1);
  CHECK_FALSE(unguarded.release());
  CHECK(arena.state().history.at(0).outcome == "lost");
  CHECK(arena.state().history.size() == 1);
}

TEST_CASE("a result that is recorded early counts once, however the hold ends") {
  FOR_EVERY_STORE;
  const bool lapses = GENERATE(false, true);
  Client holder = arena.client();
  holder.claim.dedupe = 1h;
  holder.claim.has_process = !lapses;
  holder.claim.lease = lapses ? 2s : holder.claim.lease;
  REQUIRE(holder.takes());
  holder.claim.leftovers = "sleep[9]";
  for (int repeat = 0; repeat < 2; ++repeat) {
    CHECK(holder.backend->record(holder.claim, {Outcome::ran}, soon()).standing == Standing::held);
  }
  CHECK(arena.state().dedupe_left > 59min);
  if (!lapses) {
    CHECK(std::get<Busy>(arena.client().attempt()).holder.value_or(Party()).leftovers ==
          "sleep[9]");
    CHECK(holder.release(Outcome::killed));
  }
  Client next = arena.client();
  REQUIRE(eventually([&] { return next.takes(); }));
  const LockState state = arena.state();
  CHECK(state.history.size() == 1);
  CHECK(state.history.at(0).outcome == "ran");
  CHECK(state.counters.lost + state.counters.failed == 0);
}

TEST_CASE("history and counters are kept, within bounds") {
  FOR_EVERY_STORE;
  Client client = arena.client();
  for (int status = 0; status < 25; ++status) {
    REQUIRE(client.takes());
    client.backend->release(client.claim,
                            {status == 0 ? Outcome::ran : Outcome::failed, status, 2ms}, soon());
  }
  REQUIRE(client.takes());
  CHECK_FALSE(arena.client().takes());
  const LockState state = arena.state();
  CHECK(state.history.size() == k_runs_remembered);
  CHECK(state.history.front().exit_status == 24);
  CHECK(state.counters.acquired == 26);
  CHECK(state.counters.failed == 24);
  CHECK(state.counters.busy == 1);
  CHECK(state.counters.waited == 50ms);
  CHECK(state.counters.last_success);

  arena.key += "-forgotten";
  Client forgetful = arena.client();
  forgetful.claim.history = GENERATE(0ms, 100ms);
  REQUIRE(forgetful.takes());
  forgetful.release();
  CHECK(eventually([&] { return arena.state().history.empty(); }));
}

TEST_CASE("any bytes make a key of their own, which a listing finds") {
  FOR_EVERY_STORE;
  const std::string stem = arena.key;
  Strings keys;
  std::vector<Client> holders;
  for (const std::string& tail :
       Strings{"", "/../a", "%2f..%2fa", " '\";--\\", "\n\xff\x01", "日本🔒", "{x}", "*",
               std::string(k_longest_key - stem.size(), 'k')}) {
    keys.push_back(arena.key = stem + tail);
    holders.push_back(arena.holder());
  }
  std::ranges::sort(keys);
  for (const auto interest : {ListQuery::Interest::holders, ListQuery::Interest::counters}) {
    Strings found;
    const ListQuery listing{
        interest, "lock:", [&stem](const std::string& key) { return key.starts_with(stem); }};
    for (const LockState& state : arena.client().backend->list(listing, k_patience)) {
      found.push_back(state.key);
    }
    CHECK(found == keys);
  }
}
