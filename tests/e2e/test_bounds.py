"""Slow links, and sets of names under traffic."""

import itertools

import pytest

from support.proxy import Proxy
from support.waiting import until

MANY = [word for number in range(64) for word in ("-n", f"n{number}")]


def test_a_link_too_slow_for_the_lease_ends_the_run_and_leaves_no_run(dlock, proxy):
    proxy.delay = 1.3
    words = ["-u", proxy.in_front_of(dlock.url), "-l", "1s"]
    dlock.attempt(*words).fails(69, "too slowly", "--lease")
    dlock("-n", "job", *words, "-w", "3s", "echo", "ran").fails(69, "too slowly", "--lease")
    dlock.hold().finish().succeeds()
    assert [run["outcome"] for run in dlock.json("history", "job")["runs"]] == ["ran"]
    [counters] = dlock.json("stats")
    assert (counters["acquired"], counters["lost"]) == (1, 0)


@pytest.mark.parametrize("store", ["redis", "postgres", "zookeeper"])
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
