"""freeze and thaw."""

import json

import pytest

from support.redis import Redis
from support.waiting import until


def test_the_holder_finishes_and_waiters_enter_after_the_thaw(anywhere):
    holder = anywhere.start("-n", "job", "-c", "echo 1; cat; dlock -n job echo nested")
    holder.await_start()
    waiter = anywhere.queue()
    said = anywhere("freeze", "job", "--note", "db <upgrade>").succeeds()
    assert "frozen until dlock thaw" in said and f"still held by sh (pid {holder.pid}" in said
    late = anywhere("freeze", "job", "--wait", "50ms")
    assert late.status == 75 and "still held by" in late.err
    drain = anywhere.start("freeze", "job", "--wait", "1m")
    assert holder.finish().succeeds() == "nested\n"
    drain.finish().succeeds()

    anywhere.attempt().fails(75, "frozen by ", " since 20", "(db <upgrade>)", "dlock thaw")
    assert anywhere("-n", "job", "--strategy", "skip-fast", "echo", "ran").succeeds() == ""
    assert "stays frozen" in anywhere("release", "--force", "job").succeeds()
    for words in (["status", "job"], ["list"]):
        assert "frozen" in (shown := anywhere(*words).succeeds()) and "(db <upgrade>)" in shown
    anywhere("status", "-q", "job").succeeds()
    assert 'dlock_frozen{key="lock:job"} 1' in anywhere("stats", "--format=prometheus").out
    assert not waiter.has_output()

    assert anywhere.json("thaw", "job")["thawed"]["note"] == "db <upgrade>"
    waiter.await_start().finish().succeeds()
    assert "was not frozen" in anywhere("thaw", "job").succeeds()


def test_a_timed_freeze_ends_by_itself_but_ends_no_other(anywhere):
    assert "check the name" in anywhere("freeze", "job", "--for", "300ms").succeeds()
    anywhere.hold().finish().succeeds()
    anywhere("freeze", "job").succeeds()
    assert "never shortened" in anywhere("freeze", "job", "--for", "1ms").succeeds()
    assert anywhere.status()["frozen"]["until"] is None
    anywhere("freeze", "job", "--for", "0").fails(64, "leave it out")


def test_a_freeze_can_be_the_first_use_of_a_database(client, postgres_server):
    dlock = client(postgres_server.fresh_database())
    assert "was not frozen" in dlock("thaw", "job").succeeds()
    dlock("freeze", "job").succeeds()
    dlock.attempt().fails(75, "frozen")


def test_check_says_that_a_freeze_cost_the_tick(anywhere):
    anywhere("freeze", "job", "--note", "retired").succeeds()
    anywhere("-n", "job", "--schedule", "@yearly", "-w0", "true").fails(75, "frozen")
    result = anywhere("check", "--late", "0")
    assert result.status == 1 and "no run started" in result.out
    assert result.out.count("(retired)") == 2
    assert json.loads(anywhere("check", "--json").out)[0]["frozen"]["note"] == "retired"


def test_neither_eviction_nor_clearing_out_ends_a_freeze(client, own):
    server = own(Redis("--maxmemory-policy", "volatile-ttl"))
    dlock = client(server.url)
    dlock("-n", "job", "--dedupe", "1ms", "true").succeeds()
    dlock("freeze", "job", "--note", "kept").succeeds()
    dlock("freeze", "brief", "--for", "1ms").succeeds()
    for limit in (1, 0):
        server("CONFIG", "SET", "maxmemory", limit)
    assert not server("EXISTS", "lock:job")
    dlock("freeze", "other", "--for", "1h").succeeds()
    assert not server("KEYS", "*brief*")
    dlock.attempt().fails(75, "(kept)")
    assert [state["key"] for state in dlock.json("list")] == ["lock:job", "lock:other"]

    server("DEL", "lock:job:dlock:marks:{lock:job}")
    dlock.attempt().fails(75, "frozen by someone")
    dlock("thaw", "job").succeeds()
    dlock.attempt().succeeds()
    server("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    dlock("freeze", "job").fails(69, "the freeze is stored, but", "--allow-eviction")


@pytest.mark.plain
def test_old_names_are_cleared_out_around_a_freeze(client, fresh_url):
    dlock = client(fresh_url("local"))
    dlock("freeze", "job").succeeds()
    dlock("freeze", "brief", "--for", "1ms").succeeds()
    numbers = iter(range(10000))

    def has_swept():
        dlock("--history=0", *(f"-n{next(numbers)}" for _ in range(50)), "true").succeeds()
        return "brief" not in dlock.shell(f"ls {dlock.url.removeprefix('local:')}").out

    until(has_swept)
    dlock.attempt().fails(75, "frozen")
