"""On Redis, a release hands the lock to the next waiter, whatever has become of that one."""

import json
import os
import re
import signal
from dataclasses import dataclass

import pytest

from support.proxy import Proxy
from support.redis import OFFER, Redis
from support.runner import Run
from support.waiting import throughout, until

WAITERS = "lock:job:dlock:waiters:{lock:job}"
LANE = "lock:job:dlock:exclusive:{lock:job}"


def await_listener(redis, run):
    def record():
        waiters = map(json.loads, redis("HVALS", WAITERS))
        return next((w for w in waiters if w["pid"] == run.pid and "listening" in w), None)

    return until(record, "the waiter's subscription")


@dataclass
class Offer:
    waiter: Run
    channel: str
    message: str

    @property
    def token(self):
        return int(self.message.split()[1])


@pytest.fixture
def offer(dlock, redis, proxy):
    """offer(meddle) has the lock offered to a new waiter, after which the name has had one run.

    `meddle` gets the waiter as the offer is on its way, and says whether it is to arrive.
    """

    def attempt(meddle, words):
        proxy.heal()
        redis("FLUSHALL")
        holder = dlock.hold()
        waiter = dlock.request("-u", proxy.in_front_of(dlock.url), *words)
        await_listener(redis, waiter)
        seen = []

        def watch(_, data):
            if not seen and (found := OFFER.search(data)):
                seen.append(Offer(waiter, *map(bytes.decode, found.groups())))
                return data if meddle(waiter) else b""
            return data

        proxy.on_reply = watch
        holder.finish().succeeds()
        until(lambda: seen or waiter.has_output())
        if not seen:
            waiter.finish()
        return seen and seen[0]

    # A waiter whose heartbeat is overdue is only woken.
    return lambda meddle, *words: until(lambda: attempt(meddle, words), "an offer")


@pytest.fixture
def cut_off(offer, proxy):
    """cut_off() is a waiter whose job has started, while none of its requests gets through."""

    def isolate(_):
        proxy.is_blocked = lambda _: True
        return True

    def attempt():
        made = offer(isolate)
        if made.waiter.has_output(1):
            return made.waiter.await_start()
        # On a busy machine it takes the store for slow, and asks first.
        proxy.is_blocked = lambda _: False
        made.waiter.finish()

    return lambda: until(attempt, "a job that starts on an offer")


def outcomes(dlock):
    """Oldest first. The counters must agree with them."""
    runs = [run["outcome"] for run in dlock.json("history", "job")["runs"]][::-1]
    [counters] = dlock.json("stats")
    assert (counters["acquired"], counters["lost"]) == (len(runs), runs.count("lost"))
    return runs


@pytest.mark.watchdog
@pytest.mark.parametrize("kind", ["reentrant", "fair", "write", "fenced"])
def test_an_offer_becomes_the_hold_that_was_asked_for(dlock, redis, offer, kind):
    made = offer(lambda _: True, "-t", kind, "--note", "why")
    assert made.waiter.await_start().token == made.token
    until(lambda: redis("PTTL", "lock:job") > 20_000, "the full lease")
    status = dlock.status()
    [holder] = status["holders"]
    assert (holder["pid"], holder["type"], holder["note"]) == (made.waiter.pid, kind, "why")
    assert status["waiters"] == [] and redis("LLEN", "redisson_lock_queue:{lock:job}") == 0
    counter = redis("GET", "redisson_lock_token:{lock:job}")
    assert counter == (str(made.token) if kind == "fenced" else None)
    made.waiter.finish().succeeds()
    assert outcomes(dlock) == ["ran", "ran"]


def test_jobs_that_end_before_any_renewal_are_counted_once_each(dlock, redis, proxy):
    def has_offers():
        redis("FLUSHALL")
        one = f"dlock -u {proxy.in_front_of(dlock.url)} -n job -w 1m true || exit"
        loops = [dlock.spawn("sh", "-c", f"for i in 1 2 3 4 5; do {one}; done") for _ in range(4)]
        for loop in loops:
            loop.finish().succeeds()
        assert outcomes(dlock) == ["ran"] * 20
        return any(OFFER.search(link.received) for link in proxy.links)

    until(has_offers)


@pytest.mark.watchdog
def test_a_job_that_cannot_confirm_its_offer_is_stopped_before_the_next(dlock, cut_off):
    waiter = cut_off()
    [job] = until(lambda: dlock.processes("cat"))
    dlock("-n", "job", "-w", "20s", "-c", f"! kill -0 {job} 2>/dev/null").succeeds()
    waiter.ends().fails(76, "handed over", "--lease")


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_such_a_job_is_in_the_history(dlock, redis, proxy, offer, is_overtaken):
    def attempt():
        def lose_all_but_releases(_):
            proxy.on_request = lambda _, data: data if b"\r\nrelease\r\n" in data else b""
            return True

        waiter = offer(lose_all_but_releases, "--connect-timeout", "20s", "--grace", "0").waiter
        if waiter.has_output(1):
            return waiter.await_start()
        proxy.heal()
        waiter.finish()

    waiter = until(attempt)
    proxy.stalled = True
    until(lambda: not redis("EXISTS", "lock:job"), "the offer's end")
    if is_overtaken:
        dlock.attempt().succeeds()
    proxy.stalled = False
    assert waiter.ends().status == 76
    assert outcomes(dlock) == ["ran"] * (1 + is_overtaken) + ["lost"]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGTERM])
def test_a_waiter_that_ends_as_the_offer_comes_was_no_run(dlock, offer, fate):
    made = offer(lambda waiter: os.killpg(waiter.pid, fate), "-t", "fair")
    result = made.waiter.ends()
    assert (result.status, result.out) == (-fate, "")
    # Long before the lease that it asked for.
    dlock("-n", "job", "-w", "20s", "true").succeeds()
    assert outcomes(dlock) == ["ran", "ran"]


def test_a_waiter_that_wakes_up_to_a_lapsed_offer_goes_on_waiting(dlock, redis, offer):
    made = offer(lambda waiter: os.killpg(waiter.pid, signal.SIGSTOP) or True)
    other = dlock.hold()
    os.killpg(made.waiter.pid, signal.SIGCONT)
    await_listener(redis, made.waiter)
    # The same message again, as if it had been on its way all the time.
    assert redis("PUBLISH", made.channel, made.message) == 1
    throughout(0.5, lambda: not made.waiter.has_output())
    other.finish().succeeds()
    assert made.waiter.await_start().token > other.token > made.token
    made.waiter.finish().succeeds()
    assert outcomes(dlock) == ["ran"] * 3


def test_a_waiter_that_misses_the_message_finds_its_hold(dlock, offer):
    made = offer(lambda _: False)
    assert made.waiter.await_start().token == made.token
    made.waiter.finish().succeeds()
    assert outcomes(dlock) == ["ran", "ran"]


@pytest.mark.parametrize("event", ["deleted", "revoked", "frozen"])
def test_an_offer_that_was_read_late_yields_to_what_happened_meanwhile(dlock, redis, offer, event):
    made = offer(lambda waiter: os.killpg(waiter.pid, signal.SIGSTOP) or True)
    until(lambda: redis("PTTL", "lock:job") < int(made.message.split()[3]) - 120)
    if event == "deleted":
        redis("DEL", "lock:job")
        other = dlock.hold()
    elif event == "revoked":
        dlock.start("release", "--force", "job")
        until(lambda: all(holder["revoked"] for holder in dlock.status()["holders"]))
    else:
        dlock("freeze", "job").succeeds()
    os.killpg(made.waiter.pid, signal.SIGCONT)
    if event != "revoked":
        await_listener(redis, made.waiter)
        assert not made.waiter.has_output()
        (other.finish() if event == "deleted" else dlock("thaw", "job")).succeeds()
    assert made.waiter.await_start().token > made.token
    made.waiter.finish().succeeds()


def asks_for_offer(dlock, redis, *words, **options):
    dlock.hold()
    return "terms" in await_listener(redis, dlock.request(*words, **options))


@pytest.mark.parametrize(
    "options",
    [
        *("--no-renew", "--lease 31s", "-t read", "-n other", "-n other --any"),
        *("--min-hold 1ms", "--dedupe 1h", "--supersede waiting", "--schedule @yearly"),
    ],
)
def test_other_claims_ask_for_themselves(dlock, redis, options):
    if "--any" in options:
        dlock.hold(name="other")
    assert not asks_for_offer(dlock, redis, *options.split())


@pytest.mark.parametrize("is_nested", [False, True])
def test_only_an_outermost_run_asks_for_an_offer(dlock, redis, is_nested):
    around = {"DLOCK_HOLDS": "dlock-" + "0" * 32 if is_nested else None}
    assert asks_for_offer(dlock, redis, env=around) != is_nested


def test_a_server_that_may_have_restarted_is_asked_for_no_offer(dlock, redis, proxy):
    young = lambda found: found[1] + b"0" * len(found[2])
    proxy.on_reply = lambda _, data: re.sub(rb"(uptime_in_seconds:)(\d+)", young, data)
    assert not asks_for_offer(dlock, redis, "-u", proxy.in_front_of(dlock.url))


def is_only_woken(dlock, redis, proxy, *holders_options, before_release=lambda: None):
    holder = dlock.hold(*holders_options)
    waiter = dlock.request("-u", proxy.in_front_of(dlock.url))
    assert "terms" in await_listener(redis, waiter)
    before_release()
    holder.finish().succeeds()
    waiter.await_start().finish().succeeds()
    return not any(OFFER.search(link.received) for link in proxy.links)


@pytest.mark.parametrize("channel", ["redisson_lock__channel", "redisson_rwlock"])
def test_a_listening_java_waiter_sees_the_lock_free(dlock, redis, proxy, channel):
    dlock.spawn("redis-cli", "-p", redis.port, "SUBSCRIBE", channel + ":{lock:job}").line()
    assert is_only_woken(dlock, redis, proxy)


def test_no_offer_voids_a_dedupe_key(dlock, redis, proxy):
    assert is_only_woken(dlock, redis, proxy, "--dedupe", "1h", "--dedupe-key", "A")


def test_a_replica_that_joins_during_the_wait_must_have_the_grant(client, own):
    primary, replica = own(Redis("--repl-diskless-sync-delay", 0)), own(Redis())
    primary.await_maturity()
    dlock, proxy = client(primary.url), own(Proxy(primary.port))
    assert is_only_woken(dlock, primary, proxy, before_release=lambda: replica.follow(primary))
    assert b"WAIT" in proxy.links[0].sent


def test_a_freeze_keeps_the_next_waiter_out(dlock, redis):
    holder = dlock.hold()
    waiter = dlock.request()
    await_listener(redis, waiter)
    dlock("freeze", "job").succeeds()
    holder.finish().succeeds()
    throughout(0.3, lambda: not waiter.has_output())
    dlock("thaw", "job").succeeds()
    waiter.await_start()


def stand_ahead(redis, count):
    """Tickets without a waiter, which count as places until a release drops them."""
    redis("ZADD", LANE, *(word for n in range(count) for word in (n, f"dlock-{n:032x}")))


def test_a_waiter_far_back_gets_an_offer_long_after_its_one_attempt(dlock, redis, proxy):
    holder = dlock.hold()
    stand_ahead(redis, 400)
    waiter = dlock.request("-u", proxy.in_front_of(dlock.url))
    assert "terms" in await_listener(redis, waiter)
    throughout(1, lambda: not waiter.has_output())
    assert b"\r\nticket\r\n" not in proxy.links[0].sent
    holder.finish().succeeds()
    waiter.await_start().finish().succeeds()
    *_, age, length = map(int, OFFER.search(proxy.links[1].received)[2].split())
    assert age >= 1000 and length == 2400


def test_a_waiter_that_became_the_first_while_it_subscribed_asks_again(dlock, redis, proxy):
    holder = dlock.hold()
    stand_ahead(redis, 400)
    proxy.is_blocked = lambda link: link is not proxy.links[0]
    waiter = dlock.request("-u", proxy.in_front_of(dlock.url), "--connect-timeout", "1m")
    until(lambda: len(proxy.links) == 2, "the connection for the subscription")
    holder.finish().succeeds()
    proxy.is_blocked = lambda _: False
    waiter.await_start().finish().succeeds()
    # No pause was set in answer to `listen`.
    assert b"\r\nlisten\r\n" in proxy.links[0].sent
    assert proxy.links[0].received.count(b"retry_in") == 1
