"""One lock with Curator's InterProcessMutex."""

import pytest

from support.java import REDISSON_VERSIONS, Peer
from support.waiting import throughout, until


@pytest.fixture(scope="module")
def peer(zookeeper_server):
    with Peer(REDISSON_VERSIONS[-1], "zookeeper", f"127.0.0.1:{zookeeper_server.port}") as peer:
        yield peer


@pytest.fixture
def dlock(client, zookeeper_server):
    return client(zookeeper_server.fresh_url())


@pytest.fixture
def java(peer, dlock, zookeeper_server):
    root = dlock.url.removeprefix(zookeeper_server.url)
    return lambda name="job": peer.thread("mutex", f"{root}/lock:{name}")


def test_each_side_excludes_and_wakes_the_other(dlock, java):
    holder = dlock.hold(name="café")
    thread = java("café")
    assert not thread.takes()
    thread.begin("lock")
    until(lambda: dlock.status("café")["waiters"])
    waiter = dlock.queue("-t", "read", name="café")
    holder.finish().succeeds()
    thread.answer()
    dlock.attempt(name="café").fails(75, "another client")
    assert len(dlock.json("list")) == 1 and not waiter.has_output()
    thread("unlock")
    waiter.await_start()


def test_curator_stays_behind_a_nested_run_that_outlives_its_parent(dlock, java):
    script = "echo 1; read _; exec 3<&0; dlock -n job -c 'touch inside; cat' <&3 & until [ -e inside ]; do sleep 0.01; done"
    outer = dlock.start("-n", "job", "--leftovers", "release", "-c", script).await_start()
    thread = java().begin("lock")
    until(lambda: dlock.status()["waiters"])
    outer.tell()
    outer.process.wait()
    throughout(1, thread.is_waiting)
    outer.finish()
    thread.answer()


def test_curator_respects_a_hold_without_a_process(dlock, java):
    handle = dlock("acquire", "-n", "job", "--no-renew", "-l", "1h").succeeds().strip()
    assert not java().takes()
    dlock("release", handle).succeeds()
    assert java().takes()
    assert "not stopped" in dlock("release", "--force", "job").succeeds()
    dlock.attempt().succeeds()


def test_a_mixed_counter_ends_exact(dlock, java):
    counter = dlock.write("counter", "0\n")
    one = "dlock -n job -w 1m -c 'read n <counter; echo $((n + 1)) >counter' || exit"
    loops = [dlock.spawn("sh", "-c", f"for i in $(seq 25); do {one}; done") for _ in range(3)]
    threads = [java().begin("count", counter, 25) for _ in range(3)]
    for loop, thread in zip(loops, threads):
        loop.finish(patience=120).succeeds()
        thread.answer(120)
    assert dlock.lines("counter") == ["150"]
