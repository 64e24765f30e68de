"""One lock with the real Redisson, on one server and on a cluster."""

import uuid
from dataclasses import dataclass

import pytest

from support.deployments import Cluster
from support.java import REDISSON_VERSIONS, Peer
from support.proxy import Proxy
from support.redis import Redis
from support.waiting import throughout, until

KINDS = ["reentrant", "fair", "read", "write", "fenced"]
# Longer than any test waits, so a Java waiter that is woken was woken by a message.
HOUR = 3600000


@dataclass
class Site:
    redis: Redis  # the server of every name with the tag {job}
    address: str
    mode: str
    peer: Peer
    brisk_peer: Peer  # with a watchdog time-out of 3 s


# One worker for each deployment, so that no two start the same Java peers.
MODES = [pytest.param(mode, marks=pytest.mark.xdist_group(mode)) for mode in ("single", "cluster")]


@pytest.fixture(scope="module", params=MODES)
def deployment(request):
    if request.param == "single":
        with Redis() as server:
            yield server, server.url, "single"
    else:
        with Cluster(key="job", silence_ms=15000) as cluster:
            yield cluster.primary(), cluster.url.split(",")[0], "cluster"


OLDER, NEWEST = REDISSON_VERSIONS


@pytest.fixture(
    scope="module",
    params=[pytest.param(OLDER, marks=[pytest.mark.plain, pytest.mark.wide]), NEWEST],
)
def site(request, deployment):
    redis, address, mode = deployment
    with Peer(request.param, mode, address, HOUR) as peer:
        with Peer(request.param, mode, address, 3000) as brisk_peer:
            redis.await_maturity()
            yield Site(redis, address, mode, peer, brisk_peer)


class Shared:
    """One name, as Java and dlock see it."""

    def __init__(self, site, dlock):
        self.site, self.dlock, self.redis = site, dlock, site.redis
        # With and without braces, which Redisson names differently.
        self.name = uuid.uuid4().hex + ("{job}" if site.mode == "cluster" else "é")
        self.key = f"lock:{self.name}"

    def java(self, kind, peer=None):
        return (peer or self.site.peer).thread(kind, self.key)

    def hold(self, kind, *words):
        return self.dlock.hold("-t", kind, *words, name=self.name)

    def queue(self, kind, *words):
        return self.dlock.queue("-t", kind, *words, name=self.name)

    def takes(self, kind, *words):
        result = self.dlock.attempt("-t", kind, *words, name=self.name)
        assert result.status in (0, 75), result
        return result.status == 0

    def status(self):
        return self.dlock.status(self.name)

    def listeners(self):
        has_shards = (
            self.site.mode == "cluster" and self.redis.info("server")["redis_version"] >= "7"
        )
        return self.redis("PUBSUB", "SHARDCHANNELS" if has_shards else "CHANNELS", f"*{self.key}*")

    def waiting_java(self, kind):
        before = set(self.listeners())
        thread = self.java(kind).begin("lock")
        until(lambda: set(self.listeners()) - before)
        return thread


@pytest.fixture
def shared(site, client):
    return Shared(site, client(site.address))


def rival(kind):
    return "write" if kind == "read" else kind


def test_each_side_excludes_the_other(shared):
    for held in KINDS:
        holder = shared.hold(held)
        for wanted in KINDS:
            thread = shared.java(wanted)
            assert thread.takes() == (held == wanted == "read"), (held, wanted)
            if held == wanted == "read":
                thread("unlock")
        holder.finish().succeeds()

        thread = shared.java(held)
        thread("lock")
        assert [shared.takes(wanted) for wanted in KINDS] == [
            held == wanted == "read" for wanted in KINDS
        ]
        [holder] = shared.status()["holders"]
        assert holder["type"] == (held if held in ("read", "write") else "reentrant")
        thread("unlock")


@pytest.mark.parametrize("kind", KINDS)
def test_dlock_wakes_java_by_message(shared, kind):
    holder = shared.hold(rival(kind), "--lease", "1h")
    thread = shared.waiting_java(kind)
    holder.finish().succeeds()
    thread.answer()
    thread("unlock")


@pytest.mark.parametrize("kind", KINDS)
def test_java_wakes_dlock_by_message(shared, own, kind):
    thread = shared.java(rival(kind))
    thread("lock")
    proxy = own(Proxy(shared.redis.port))
    waiter = shared.queue(kind, "-u", f"127.0.0.1:{proxy.port}")
    until(lambda: any(b"redisson_sc" in link.received for link in proxy.links))
    # Hidden from the waiter, but not from its subscription.
    proxy.is_blocked = lambda link: b"SUBSCRIBE" not in link.sent
    thread("unlock")
    until(lambda: any(b"message\r\n" in link.received for link in proxy.links))
    proxy.is_blocked = lambda _: False
    waiter.await_start().finish().succeeds()


def test_both_watchdogs_keep_their_holds_and_readers_outlive_each_other(site, client):
    peer = site.brisk_peer
    dlock = client(site.address)
    ours, theirs = ({kind: Shared(site, dlock) for kind in KINDS} for _ in range(2))
    holders = [lock.hold(kind, "--lease", "3s") for kind, lock in ours.items()]
    threads = [lock.java(kind, peer) for kind, lock in theirs.items()]
    late_reader = ours["read"].java("read", peer)
    for thread in [*threads, late_reader]:
        thread("lock")
    long_reader = theirs["read"].hold("read", "--lease", "1h")

    def all_held():
        return not any(
            [lock.java(rival(kind)).takes() for kind, lock in ours.items()]
            + [lock.takes(rival(kind)) for kind, lock in theirs.items()]
        )

    throughout(4, all_held)
    for holder in holders:
        holder.finish().succeeds()
    for thread in threads:
        thread("unlock")
    throughout(
        3.5, lambda: not ours["read"].takes("write") and not theirs["read"].java("write").takes()
    )
    late_reader("unlock")
    long_reader.finish().succeeds()
    assert ours["read"].takes("write") and theirs["read"].java("write").takes()


def test_one_fair_order_over_mixed_waiters(shared):
    release = shared.hold("fair", "--lease", "1h").finish
    waiters = []
    for side in "djdjjdd":
        waiters.append(shared.queue("fair") if side == "d" else shared.java("fair").begin("lock"))
        until(lambda: len(shared.status()["waiters"]) == len(waiters))
    for side, waiter in zip("djdjjdd", waiters):
        release()
        if side == "d":
            release = waiter.await_start().finish
        else:
            waiter.answer()
            release = lambda thread=waiter: thread("unlock")
    release()
    assert [key for key in shared.redis.lasting_keys() if shared.key in key] == []


def test_java_waits_only_seconds_for_a_dead_dlock_waiter(shared):
    holder = shared.hold("fair", "--lease", "1h")
    dead = shared.queue("fair")
    thread = shared.waiting_java("fair")
    until(lambda: len(shared.status()["waiters"]) == 2)
    dead.vanish()
    holder.finish()
    thread.answer()


def test_one_rising_token_sequence(shared):
    tokens = []
    for _ in range(3):
        thread = shared.java("fenced")
        tokens.append(int(thread("lock")))
        thread("unlock")
        holder = shared.hold("fenced")
        tokens.append(holder.token)
        holder.finish()
    assert tokens == sorted(set(tokens)) and tokens[0] == 1 and tokens[2] == tokens[1] + 1


def test_force_unlock_stops_our_job_and_a_forced_release_frees_javas_lock(shared):
    for kind in KINDS:
        holder = shared.hold(kind, "--lease", "1h")
        assert shared.java(kind)("force") == "true"
        holder.ends().fails(76, "was lost")
        shared.java(kind)("lock")
        assert "not stopped" in shared.dlock("release", "--force", shared.name).succeeds()
        assert not shared.status()["held"]


@pytest.mark.parametrize("kind", ["reentrant", "fair", "write", "fenced", "semaphore"])
def test_a_mixed_counter_ends_exact(shared, kind):
    counter = shared.dlock.write("counter", "0\n")
    if kind == "semaphore":
        shared.java(kind)("size", 1)
    option = "--permits 1" if kind == "semaphore" else f"-t {kind}"
    one = f"dlock -n '{shared.name}' {option} -w 1m -c 'read n <counter; echo $((n + 1)) >counter' || exit"
    loops = [
        shared.dlock.spawn("sh", "-c", f"for i in $(seq 25); do {one}; done") for _ in range(3)
    ]
    # A Java writer can miss another's message, and then sleeps until the lease would have ended.
    peer = shared.site.brisk_peer
    threads = [shared.java(kind, peer).begin("count", counter, 25) for _ in range(3)]
    for loop, thread in zip(loops, threads):
        loop.finish(patience=120).succeeds()
        thread.answer(120)
    assert shared.dlock.lines("counter") == ["150"]


@pytest.mark.parametrize("kind", ["reentrant", "fair", "write"])
def test_java_gets_its_turn_among_dlocks_that_hand_the_lock_on(shared, kind):
    one = f"dlock -n '{shared.name}' -t {kind} -w 1m life log job 5 quiet || exit"
    loop = f"until [ -e enough ]; do {one}; done"
    loops = [shared.dlock.spawn("sh", "-c", loop) for _ in range(3)]
    thread = shared.java(kind)
    for turn in range(1, 4):
        until(lambda: len(shared.dlock.lines()) > 10 * turn)
        thread("lock")
        thread("unlock")
    shared.dlock.write("enough", "")
    for run in loops:
        run.finish().succeeds()


def test_one_semaphore(shared):
    first = shared.java("semaphore")
    assert first("size", 2) == "true" and first.takes()
    shared.dlock.attempt("--permits", "3", name=shared.name).fails(69, "of 2 permits")
    holder = shared.hold("semaphore", "--permits", "2", "--lease", "1h")
    assert first("free") == "0" and len(shared.status()["holders"]) == 2

    second = shared.waiting_java("semaphore")
    holder.finish().succeeds()
    second.answer()
    waiter = shared.queue("semaphore", "--permits", "2", "--lease", "1s")
    first("unlock")
    waiter.await_start()
    throughout(1.5, lambda: not first.takes())
    waiter.vanish()
    until(first.takes)
    first("unlock")
    second("unlock")
    assert first("free") == "2" and shared.redis("PTTL", shared.key) == -1


def test_a_dead_java_waiter_is_dropped_after_it_has_ignored_the_free_lock(dlock, redis):
    holder = dlock.hold("-t", "fair")
    with Peer(NEWEST, "single", redis.url) as peer:
        peer.thread("fair", "lock:job").begin("lock")
        until(lambda: dlock.status()["waiters"])
    waiter = dlock.queue("-t", "fair")
    holder.finish()
    throughout(5, lambda: not waiter.has_output())
    waiter.await_start()


@pytest.mark.parametrize("kind", ["reentrant", "fair", "read"])
def test_java_sees_a_frozen_lock_as_held(shared, kind):
    holder = shared.hold("write")
    shared.dlock("freeze", shared.name).succeeds()
    waiter = shared.waiting_java(kind)
    holder.finish().succeeds()
    assert not shared.java(kind).takes() and not shared.status()["holders"]
    shared.dlock("thaw", shared.name).succeeds()
    waiter.answer()

    assert "knows no freezes" in shared.dlock("freeze", shared.name).err
    drain = shared.dlock.start("freeze", shared.name, "--wait", "1m")
    waiter("unlock")
    drain.finish().succeeds()
    assert not shared.java(kind).takes()
    shared.dlock("thaw", shared.name).succeeds()
