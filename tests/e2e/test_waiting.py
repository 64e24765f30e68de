"""Exclusion, order and wake-up."""

import os
import re
import signal
import time

import pytest

from support.call_errors import CANNOT_FAIL
from support.clock import clock_off_by
from support.system_calls import Interceptor
from support.waiting import throughout, until

ADD_ONE = "read n <counter; echo $((n + 1)) >counter"


def count_in_parallel(dlock, kind, loops, rounds):
    dlock.write("counter", "0\n")
    one = f"dlock -n job {kind} --strategy keep-trying -c '{ADD_ONE}' || exit"
    runs = [
        dlock.spawn("sh", "-c", f"for i in $(seq {rounds}); do {one}; done") for _ in range(loops)
    ]
    for run in runs:
        run.finish(patience=600).succeeds()
    return int(dlock.lines("counter")[0])


@pytest.mark.plain
@pytest.mark.parametrize("kind", ["reentrant", "fair", "write", "fenced"])
@pytest.mark.long
def test_sixteen_loops_count_exactly(dlock, redis, kind):
    assert count_in_parallel(dlock, f"-t {kind}", 16, 125) == 2000
    assert redis.lasting_keys() == []


def test_loops_count_exactly_on_every_store(anywhere):
    assert count_in_parallel(anywhere, "--permits 1", 6, 10) == 60
    assert count_in_parallel(anywhere, "-t fenced", 6, 10) == 60


@pytest.mark.watchdog
def test_a_job_of_twenty_leases_keeps_its_lock(dlock):
    holder = dlock.hold("--lease", "500ms")
    throughout(10, lambda: dlock.attempt().status == 75)
    holder.finish().succeeds()


def test_eight_instant_jobs_each_get_a_message_of_their_own(dlock, proxy):
    holder = dlock.hold()
    words = ["-u", proxy.in_front_of(dlock.url), "-n", "job", "-t", "fair", "-w", "1m", "true"]
    waiters = [dlock.start(*words) for _ in range(8)]
    subscribers = lambda: [link for link in proxy.links if b"$9\r\nsubscribe" in link.received]
    until(lambda: len(subscribers()) == 8)
    for run in [holder, *waiters]:
        run.finish().succeeds()
    messages = lambda: [link.received.count(b"$7\r\nmessage") for link in subscribers()]
    until(lambda: sum(count > 0 for count in messages()) >= 8)
    # Waking all at each release would take 36. A heartbeat that falls on a release adds one.
    assert sum(messages()) < 24


@pytest.mark.parametrize("kind", ["-treentrant", "-tread", "--permits=1"])
def test_a_sleeping_waiter_does_not_wait_for_its_timer(anywhere, kind):
    def enters_before_its_first_heartbeat():
        holder = anywhere.hold(kind.replace("read", "write"))
        began = time.monotonic()
        waiter = anywhere.queue(kind)
        throughout(0.1, lambda: not waiter.has_output())
        holder.finish()
        waiter.await_start()
        taken = time.monotonic() - began
        waiter.finish()
        return taken < 0.8

    # A busy machine can spoil a try, but a waiter that only polls fails every one.
    until(enters_before_its_first_heartbeat, patience=60)


def test_a_release_just_before_the_subscription_is_not_missed(dlock, proxy):
    holder = dlock.hold()

    def stall_at_subscription(_, data):
        if b"SUBSCRIBE" in data and holder.is_running():
            holder.finish()
        return data

    # The next heartbeat would make up for a missed release, so the waiter is told to take an hour.
    postponed = b"retry_in\r\n:3600000"
    proxy.on_reply = lambda _, data: re.sub(rb"retry_in\r\n:\d+", postponed, data)
    proxy.on_request = stall_at_subscription
    dlock.request("-u", proxy.in_front_of(dlock.url)).await_start()
    assert not holder.is_running()
    assert postponed in proxy.links[0].received


def test_a_dropped_message_is_made_up_for_long_before_the_lease_ends(dlock, proxy):
    holder = dlock.hold("--lease", "1h")
    proxy.on_reply = lambda _, data: b"" if b"$7\r\nmessage" in data else data
    waiter = dlock.queue("-u", proxy.in_front_of(dlock.url))
    until(lambda: any(b"subscribe" in link.received for link in proxy.links))
    holder.finish()
    waiter.await_start()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_twenty_dead_fair_waiters_are_dropped_together(dlock, redis, fate):
    holder = dlock.hold("-t", "fair")
    doomed = [dlock.queue("-t", "fair") for _ in range(20)]
    last = dlock.queue("-t", "fair")
    for run in doomed:
        os.killpg(run.pid, fate)
    holder.finish()
    last.await_start()
    # By the server's clock: no entry outlives its last heartbeat by more than 2.4 s.
    released = dlock.json("history", "job")["runs"][0]
    assert (last.token - released["token"]) / 1000 - released["run_ms"] < 3000
    assert redis("LLEN", "redisson_lock_queue:{lock:job}") == 0


def test_dead_waiters_hold_nobody_up_on_any_store(anywhere):
    holder = anywhere.hold("-t", "fair")
    doomed = [anywhere.queue("-t", "fair", "--lease", "2s") for _ in range(3)]
    last = anywhere.queue("-t", "fair")
    for run, fate in zip(doomed, [signal.SIGKILL, signal.SIGSTOP, signal.SIGKILL]):
        os.killpg(run.pid, fate)
    holder.finish()
    last.await_start()


def test_fair_waiters_run_once_each_in_arrival_order(anywhere):
    holder = anywhere.hold("-t", "fair")
    waiters = []
    for number in range(10):
        waiters.append(
            anywhere.start("-n", "job", "-t", "fair", "-w", "1m", "-c", f"echo {number} >>log")
        )
        anywhere.await_queued(waiters[-1])
    holder.finish()
    for waiter in waiters:
        waiter.finish().succeeds()
    assert anywhere.lines() == [str(number) for number in range(10)]


def test_overlapping_readers_do_not_starve_a_writer(anywhere):
    reading = (
        "until [ -e written ]; do dlock -n job -t read -w 1m life log r 100 quiet || exit; done"
    )
    readers = [anywhere.spawn("sh", "-c", reading) for _ in range(4)]
    until(lambda: len(anywhere.lines()) > 8)
    anywhere("-n", "job", "-t", "write", "-w", "20s", "touch", "written").succeeds()
    for reader in readers:
        reader.finish().succeeds()


def test_waiting_readers_enter_together(anywhere):
    writer = anywhere.hold("-t", "write")
    readers = [anywhere.queue("-t", "read") for _ in range(3)]
    writer.finish()
    for reader in readers:
        reader.await_start()
    assert len(anywhere.status()["holders"]) == 3


@pytest.mark.watchdog
def test_a_dead_readers_share_ends_while_another_renews(anywhere):
    alive = anywhere.hold("-t", "read", "--lease", "2s")
    anywhere.hold("-t", "read", "--lease", "1s").vanish()
    until(lambda: [holder["pid"] for holder in anywhere.status()["holders"]] == [alive.pid])
    alive.finish().succeeds()
    anywhere.attempt("-t", "write").succeeds()


@pytest.mark.parametrize("ending", ["time-out", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_an_ended_wait_starts_nothing_and_leaves_the_queue(anywhere, ending):
    anywhere.hold("-t", "fair")
    if ending == "time-out":
        anywhere("-n", "job", "-t", "fair", "-w", "100ms", "echo", "ran").fails(75)
    else:
        waiter = anywhere.queue("-t", "fair")
        waiter.process.send_signal(ending)
        result = waiter.ends()
        assert (result.status, result.out, result.err) == (-ending, "", "")
    assert anywhere.status()["waiters"] == []


def test_a_wait_outlasts_signals_that_would_not_end_the_command(dlock):
    holder = dlock.hold()
    waiter = dlock.spawn("nohup", "dlock", "-n", "job", "-w", "1m", "echo", "ran")
    dlock.await_queued(waiter)
    for harmless in (signal.SIGHUP, signal.SIGWINCH, signal.SIGCHLD):
        waiter.process.send_signal(harmless)
    holder.finish()
    assert waiter.finish().succeeds() == "ran\n"


@pytest.mark.plain  # libfaketime and the sanitizers call different versions of the timer functions
@pytest.mark.parametrize("offset", ["+3m", "-3m"])
def test_a_wrong_client_clock_changes_nothing(dlock, offset):
    skewed = clock_off_by(offset)
    clock = lambda **options: int(dlock("-n", "clock", "date", "+%s", **options).succeeds())
    assert 150 < abs(clock(env=skewed) - clock()) < 210

    holder = dlock.hold("-t", "fair")
    dlock.attempt(env=skewed).fails(75)
    waiters = [dlock.queue("-t", "fair", "--lease", "2s", env=env) for env in ({}, skewed, {})]
    holder.finish()
    waiters[0].await_start().finish()
    assert waiters[1].await_start().token > waiters[0].token
    assert 0 < dlock.status()["holders"][0]["lease_left_ms"] <= 2000
    waiters[1].vanish()
    assert waiters[2].await_start().token > waiters[1].token


@pytest.mark.plain
@pytest.mark.parametrize(
    "words, status, out",
    [
        ("--strategy keep-trying", 0, "job\n"),
        ("--strategy keep-trying --any -n spare", 0, "spare\n"),
        ("--strategy fail-fast --any -n spare", 0, "spare\n"),
        ("--strategy fail-fast", 75, ""),
    ],
)
def test_a_run_that_stands_still_after_its_grant_asks_again(anywhere, words, status, out):
    held = []
    interceptor = Interceptor(
        lambda call: held.append(call) if call.name == "setsid" and not held else call.answer(),
        CANNOT_FAIL,
    )
    words = ["-n", "job", "--lease", "2s", *words.split(), "printenv", "DLOCK_NAME"]
    run = anywhere.start(*words, preexec_fn=interceptor.install)
    until(lambda: held)
    if anywhere.url.startswith(("local:", "zk:")):  # where a lock lasts as long as its process
        throughout(2, run.is_running)
        held[0].answer()
        assert run.finish().succeeds() == "job\n"
        return
    other = anywhere.hold()
    held[0].answer()
    if status == 0 and "--any" not in words:
        anywhere.await_queued(run)
        other.finish().succeeds()
    result = run.finish()
    assert (result.status, result.out) == (status, out)
    other.finish()
    assert {past["outcome"] for past in anywhere.json("history", "job")["runs"]} == {"ran"}
