"""Every lock type against every strategy, and what is not "busy"."""

import json
import signal

import pytest

from support.redis import Redis
from support.server import free_port
from support.waiting import throughout

TYPES = {name: ["-t", name] for name in ["reentrant", "fair", "read", "write", "fenced"]}
TYPES["semaphore"] = ["--permits", "1"]

# What each strategy gives for a lock that stays busy.
WHEN_BUSY = {
    "skip-fast": (0, ""),
    "fail-fast": (75, ""),
    "skip-after-retry-timeout": (0, ""),
    "fail-after-retry-timeout": (75, ""),
    "retry-then-fallback": (3, "fell back\n"),
}
STRATEGIES = [*WHEN_BUSY, "keep-trying"]
WAITING = [name for name in STRATEGIES if not name.endswith("-fast")]


def options(strategy, wait="20ms"):
    fallback = ["--fallback", "echo fell back; exit 3"] * strategy.endswith("fallback")
    return ["--strategy", strategy, "--wait", wait, *fallback]


def blocker(kind):
    return TYPES["write" if kind == "read" else kind]


@pytest.mark.parametrize("kind", TYPES)
def test_every_strategy_free_and_busy(anywhere, kind):
    for strategy in STRATEGIES:
        assert (
            anywhere("-n", "job", *TYPES[kind], *options(strategy), "echo", "ran").succeeds()
            == "ran\n"
        )

    holder = anywhere.hold(*blocker(kind))
    for strategy, expected in WHEN_BUSY.items():
        result = anywhere("-n", "job", *TYPES[kind], *options(strategy), "echo", "ran")
        assert (result.status, result.out) == expected
        if result.status == 75:
            result.fails(75, "'lock:job' is held by sh", f"pid {holder.pid}")
        else:
            assert result.err == ""

    waiters = [anywhere.queue(*TYPES[kind], *options(strategy, "1m")) for strategy in WAITING]
    assert not any(waiter.has_output() for waiter in waiters)
    for run in [holder, *waiters]:
        run.process.stdin.close()
        run.process.stdin = None
    assert all(int(run.finish().succeeds().split()[0]) > holder.token for run in waiters)


def test_the_headline(dlock):
    dlock.write("cron.sh", '#!/bin/sh\necho "$DLOCK_KEY"\n', 0o755)
    line = 'dlock --name "job:<1>" --strategy fail-fast -- ./cron.sh'
    assert dlock.shell(line).succeeds() == "lock:job:\n"
    assert dlock.shell(line + " eu").succeeds() == "lock:job:eu\n"


def test_rounds_multiply_the_wait(dlock):
    dlock.hold()
    words = ["--strategy", "retry-then-fallback", "-w", "50ms", "--retries", "4", "--fallback", ":"]
    dlock("-n", "job", *words, "--report", "report", "true").succeeds()
    assert json.loads(dlock.lines("report")[0])["wait_ms"] >= 200


def test_a_fallback_serves_any_strategy_unlocked_and_with_the_arguments(dlock):
    dlock.hold()
    result = dlock.attempt("--fallback", 'echo "$1 ${DLOCK_TOKEN-unlocked}"; kill -USR1 $$')
    assert (result.status, result.out) == (-signal.SIGUSR1, "ran unlocked\n")


def test_the_busy_status_can_be_chosen(dlock):
    dlock.hold()
    dlock.attempt("-E", "9").fails(9, "is held")


SKIPPING = ["--strategy", "skip-fast", "--fallback", "echo fell back", "echo", "ran"]


def test_an_outage_or_a_refusal_is_never_a_skip(client, own):
    port = free_port()
    brief = ["--connect-timeout", "500ms"]
    absent = client(f"redis://127.0.0.1:{port}")
    absent("-n", "job", *brief, *SKIPPING).fails(69, f"127.0.0.1:{port}", "see that it is up")

    server = own(Redis(password="right"))
    dlock = client(server.url)
    dlock("-n", "job", *SKIPPING, env={"DLOCK_PASSWORD": "wrong"}).fails(77, "password")
    dlock("-n", "job", *SKIPPING).fails(77, "password is required")

    dlock.env["DLOCK_PASSWORD"] = "right"
    server("HSET", "lock:job", "someone:1", 1)
    server("PEXPIRE", "lock:job", 600000)
    server("CONFIG", "SET", "maxmemory", 1)
    dlock("-n", "free", *brief, *SKIPPING).fails(69, "OOM")
    server("CONFIG", "SET", "maxmemory", 0)
    server("REPLICAOF", "127.0.0.1", port)
    dlock("-n", "job", *brief, *SKIPPING).fails(69, "READONLY")


@pytest.mark.parametrize("scheme", ["redis", "postgres", "zk"])
def test_a_store_never_reached_fails_under_every_strategy(client, scheme):
    address = f"127.0.0.1:{free_port()}"
    dlock = client(f"{scheme}://{address}/0")
    for strategy in STRATEGIES:
        words = [*options(strategy, "50ms"), "--connect-timeout", "200ms"]
        result = dlock("-n", "job", *words, "echo", "ran")
        result.fails(69, address, "see that it is up")
        assert "--url" not in result.err


def test_a_store_that_never_answers_fails(dlock, proxy):
    proxy.dropping = True
    words = ["-u", proxy.in_front_of(dlock.url), "--connect-timeout", "300ms"]
    dlock.request(*words).finish().fails(69, "no answer in time")


def test_keep_trying_waits_through_an_outage(dlock, proxy):
    holder = dlock.hold()
    words = ["-v", "-u", proxy.in_front_of(dlock.url), "--connect-timeout", "1s"]
    waiter = dlock.await_refusal(dlock.request(*words))
    proxy.refusing = True
    proxy.cut()
    holder.finish().succeeds()
    throughout(1.5, waiter.is_running)
    proxy.heal()
    assert waiter.await_start().finish().status == 0


def test_a_timed_wait_that_ends_in_an_outage_is_no_skip(dlock, proxy):
    dlock.hold()
    words = ["-u", proxy.in_front_of(dlock.url), "--connect-timeout", "500ms"]
    waiter = dlock.queue(*words, *options("skip-after-retry-timeout", "2s"))
    proxy.refusing = True
    proxy.cut()
    waiter.ends().fails(69, "cannot reach Redis")
