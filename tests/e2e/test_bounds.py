"""Slow links, and sets of names under traffic."""

import itertools
import json
import os
import signal
from datetime import datetime

import pytest

from conftest import SERVERS
from support.proxy import Proxy
from support.waiting import throughout, until

MANY = [word for number in range(64) for word in ("-n", f"n{number}")]


def test_a_link_too_slow_for_the_lease_ends_the_run_and_leaves_no_run(dlock, proxy):
    proxy.delay = 1.3
    words = ["-u", proxy.in_front_of(dlock.url), "-l", "1s"]
    dlock.attempt(*words, "--report", "report").fails(69, "too slowly", "--lease")
    assert (
        json.loads(dlock.lines("report")[0])["wait_ms"] < 3500
    )  # a third reply would come at 3.9 s
    dlock("-n", "job", *words, "-w", "3s", "echo", "ran").fails(69, "too slowly", "--lease")
    dlock.hold().finish().succeeds()
    assert [run["outcome"] for run in dlock.json("history", "job")["runs"]] == ["ran"]
    [counters] = dlock.json("stats")
    assert (counters["acquired"], counters["lost"]) == (1, 0)


@pytest.mark.parametrize("store", SERVERS)
def test_many_names_on_a_slow_link_stop_at_the_bound(request, client, own, store):
    server = request.getfixturevalue(f"{store}_server")
    dlock, proxy = client(server.fresh_url()), own(Proxy(server.port))
    dlock.attempt().succeeds()
    proxy.delay = 0.06  # so that all of them cannot be taken within the default 3s
    dlock.attempt(*MANY[2:], "-u", proxy.in_front_of(dlock.url)).fails(69, "--connect-timeout")
    assert dlock.json("list") == []


@pytest.mark.parametrize("names", ["ab", "abcdef"])
def test_a_set_gets_in_within_a_few_jobs(anywhere, names):
    """Time is counted in the jobs that ran meanwhile."""
    for name, _ in itertools.product(names, range(2)):
        job = f"dlock -n {name} --strategy keep-trying -c 'echo {name} >>log; sleep 0.7'"
        anywhere.spawn("sh", "-c", f"while {job}; do :; done")
    until(lambda: set(anywhere.lines()) == set(names))
    words = [f"--name={name}" for name in names]
    before = len(anywhere.lines())
    meanwhile = anywhere(*words, "-w", "25s", "cat", "log").succeeds().split()[before:]
    assert max(map(meanwhile.count, names)) <= 12, meanwhile


def test_the_time_for_which_a_set_has_waited_is_not_the_jobs(anywhere):
    """The set gets b early, and keeps it while it waits for a."""
    first = anywhere.hold(name="a")
    both = anywhere.request("-n", "b", "--min-hold", "1h", name="a")
    anywhere.await_queued(both, "a")
    throughout(1.5, both.is_running)
    rival = anywhere.hold(name="b")
    first.finish()
    anywhere.await_queued(both, "b")
    second = anywhere.hold(name="a")
    rival.finish()
    anywhere.await_queued(both, "a")
    throughout(1, lambda: anywhere.is_held("b"))
    second.finish()
    both.await_start().finish().succeeds()
    since = [anywhere.status(name)["holders"][0]["since"] for name in "ab"]
    assert (
        abs(datetime.fromisoformat(since[0]) - datetime.fromisoformat(since[1])).total_seconds() < 1
    )


def test_a_waiter_that_was_suspended_past_its_bound_still_asks_once_more(dlock):
    dlock.hold()
    timed = ["--strategy", "fail-after-retry-timeout", "-w", "2s", "--connect-timeout", "500ms"]
    waiter = dlock.queue(*timed)
    waiter.process.send_signal(signal.SIGSTOP)
    os.kill(guardian := waiter.guardian, signal.SIGSTOP)
    throughout(3, waiter.is_running)
    for pid in (guardian, waiter.pid):
        os.kill(pid, signal.SIGCONT)
    waiter.ends().fails(75, "is held")
