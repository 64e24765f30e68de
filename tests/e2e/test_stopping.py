"""The job never outlives its lock."""

import os
import signal
import time

import pytest

from support import processes
from support.proxy import Proxy
from support.redis import Redis
from support.server import NOBODY
from support.waiting import throughout, until

pytestmark = pytest.mark.watchdog

FOREVER = 600000
STUBBORN_TREE = ["life", "log", "A", FOREVER, "tree", "stubborn"]
SHORT_LEASE = os.environ.get("DLOCK_TEST_SHORT_LEASE", "2s")


def start_tree(dlock, *words):
    run = dlock.start("-n", "job", "-w", "1m", *words, *STUBBORN_TREE)
    until(lambda: len(dlock.processes("life")) == 3 and dlock.lines())
    return run


def start_successor(dlock, *words):
    return dlock.start("-n", "job", "--strategy", "keep-trying", *words, "life", "log", "B", 50)


def assert_clean_succession(dlock, successor):
    assert successor.finish().status == 0
    labels = [line[0] for line in dlock.lines()]
    assert labels == sorted(labels) and labels[-1] == "B"
    assert dlock.processes("life") == []


@pytest.mark.parametrize("fault", ["dropping", "stalled"])
def test_a_cut_off_job_is_dead_before_the_next_starts(as_anyone, proxy, fault):
    first = start_tree(as_anyone, "-u", proxy.in_front_of(as_anyone.url), "--lease", SHORT_LEASE)
    second = start_successor(as_anyone)
    setattr(proxy, fault, True)
    assert_clean_succession(as_anyone, second)
    first.finish().fails(76, "could not be renewed")


@pytest.mark.parametrize("store", ["postgres", "zookeeper", "etcd", "kubernetes"])
def test_so_it_is_on_the_other_servers(request, client, own, store):
    server = request.getfixturevalue(f"{store}_server")
    dlock, proxy = client(server.fresh_url()), own(Proxy(server.port))
    first = start_tree(dlock, "-u", proxy.in_front_of(dlock.url), "--lease", "2s")
    second = start_successor(dlock)
    proxy.refusing = True
    proxy.cut()
    assert_clean_succession(dlock, second)
    first.finish().fails(76, "could not be renewed")


def test_a_blocked_stderr_delays_no_deadline(dlock, proxy):
    reading, writing = os.pipe()
    words = ["-v", "-u", proxy.in_front_of(dlock.url), "--lease", "2s"]
    flood = "head -c 1000000 /dev/zero >&2 & exec " + " ".join(map(str, STUBBORN_TREE))
    dlock.start("-n", "job", *words, "-c", flood, stderr=writing)
    until(dlock.lines)
    second = start_successor(dlock)
    proxy.refusing = True
    proxy.cut()
    assert_clean_succession(dlock, second)
    os.close(reading)
    os.close(writing)


def test_a_grant_that_comes_too_late_starts_nothing(dlock, proxy):
    proxy.delay = 0.4
    words = ["-u", proxy.in_front_of(dlock.url), "--lease", "500ms", "--connect-timeout", "1500ms"]
    dlock.attempt(*words).fails(69, "too slowly", "--lease")


def test_renewals_that_come_too_late_count_for_nothing(dlock, proxy):
    holder = dlock.hold("-u", proxy.in_front_of(dlock.url), "--lease", "1s")
    proxy.delay = 1.0
    holder.ends().fails(76, "could not be renewed")


@pytest.mark.parametrize("kind", ["-treentrant", "-tread", "--permits=2"])
def test_a_deleted_lock_leaves_no_survivor(as_anyone, redis, kind):
    tree = f"life log A {FOREVER} tree stubborn"
    script = f"trap 'exit 0' TERM; setsid {tree} & {tree} | cat & wait"
    run = as_anyone.start("-n", "job", kind, "--lease", "1h", "-c", script)
    until(lambda: len(as_anyone.processes("life")) == 6)
    redis("DEL", "lock:job")
    run.finish().fails(76, "was lost")
    assert as_anyone.processes() == []


def test_a_job_that_keeps_forking_away_is_caught(dlock, redis):
    dlock.write("hop", "#!/bin/sh\necho >>log\nsetsid ./hop &\n", 0o755)
    run = dlock.start("-n", "job", "-c", "./hop; cat")
    until(lambda: len(dlock.lines()) > 50)
    redis("DEL", "lock:job")
    run.ends().fails(76)
    assert dlock.processes() == []


def test_a_loss_is_reported_by_the_server_after_every_renewal(dlock, proxy, redis):
    holder = dlock.hold("-u", proxy.in_front_of(dlock.url), "--lease", "3s")
    until(lambda: proxy.links[0].sent.count(b"\r\nrenew\r\n") >= 2)
    redis("DEL", "lock:job")
    holder.ends().fails(76)
    assert b"message\r\n$20\r\n__redis__:invalidate" in proxy.links[1].received


def test_a_takeover_or_a_flush_stops_the_job(dlock, redis):
    holder = dlock.hold("--lease", "1h")
    redis(
        "EVAL",
        "redis.call('del', KEYS[1]) redis.call('hset', KEYS[1], 'other:1', 1)",
        1,
        "lock:job",
    )
    holder.ends().fails(76)
    assert redis("HGETALL", "lock:job") == ["other:1", "1"]
    holder = dlock.hold("--lease", "1h", name="second")
    redis("FLUSHALL")
    holder.ends().fails(76)


def test_a_loss_found_only_at_the_release_is_still_a_loss(dlock, redis):
    delete = f"redis-cli -p {redis.port} DEL lock:job >/dev/null"
    dlock("-n", "job", "--on-lost", "term", "-c", f"trap '' TERM; {delete}").fails(76, "was lost")


def test_a_successor_waits_for_a_holder_whose_key_was_deleted(dlock, proxy, redis):
    start_tree(dlock, "-u", proxy.in_front_of(dlock.url))
    proxy.stalled = True
    redis("DEL", "lock:job")
    assert "earlier holder" in dlock.attempt("-v").err


@pytest.mark.parametrize("victim", ["front", "group", "guardian"])
def test_killing_a_wrapper_kills_the_tree_and_frees_the_lock(as_anyone, victim):
    first = start_tree(as_anyone, "--lease", "1h")
    second = start_successor(as_anyone)
    as_anyone.await_queued(second)
    os.kill(
        {"front": first.pid, "group": -first.pid, "guardian": first.guardian}[victim],
        signal.SIGKILL,
    )
    assert_clean_succession(as_anyone, second)
    assert first.finish().status == (125 if victim == "guardian" else -signal.SIGKILL)


@pytest.mark.parametrize("victim", ["front", "guardian"])
def test_so_it_does_with_nested_runs_on_every_store(anywhere, victim):
    first = start_tree(anywhere, "--lease", "1m", "dlock", "-n", "job", "--lease", "1m")
    second = start_successor(anywhere)
    os.kill(first.pid if victim == "front" else first.guardian, signal.SIGKILL)
    assert_clean_succession(anywhere, second)


def test_a_dead_guardian_spares_the_children_that_dlock_inherited(dlock):
    run = dlock.spawn("sh", "-c", "sleep 600 >/dev/null 2>&1 & exec dlock -n job -c 'echo 1; cat'")
    run.line()
    os.kill(run.guardian, signal.SIGKILL)
    run.ends().fails(125, "lock-guardian", "SIGKILL")
    assert len(dlock.processes("sleep")) == 1


def test_killing_dlock_by_its_command_line_misses_the_guardian(dlock):
    guardian = dlock.hold().guardian
    assert processes.read(guardian, "cmdline").rstrip("\0") == "lock-guardian"


@pytest.mark.parametrize("victims", [["front"], ["guardian"], ["front", "guardian"]])
def test_a_stopped_wrapper_keeps_the_job_protected(as_anyone, victims):
    first = as_anyone.hold("--lease", "1500ms")
    second = as_anyone.queue()
    pids = [first.pid if victim == "front" else first.guardian for victim in victims]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    throughout(3, lambda: not second.has_output() and as_anyone.is_held())
    os.kill(first.pid, signal.SIGCONT)
    first.finish().succeeds()
    second.await_start()


def test_stopped_wrappers_still_meet_the_deadline(dlock, proxy):
    first = start_tree(dlock, "-u", proxy.in_front_of(dlock.url), "--lease", SHORT_LEASE)
    second = start_successor(dlock)
    proxy.dropping = True
    guardian = first.guardian
    os.kill(first.pid, signal.SIGSTOP)
    # So often that a stop falls between a wake-up and the guardian's next step.
    began = time.monotonic()
    while time.monotonic() < began + 0.6:
        os.kill(guardian, signal.SIGSTOP)
    assert_clean_succession(dlock, second)


def test_renewal_goes_on_while_the_job_cleans_up(as_anyone):
    script = "trap 'echo cleaning; read _; exit 3' TERM; echo 1; while :; do sleep 0.02; done"
    first = as_anyone.start("-n", "job", "--lease", "1s", "-c", script).await_start()
    second = as_anyone.queue()
    first.process.terminate()
    assert first.line() == "cleaning"
    throughout(2, lambda: not second.has_output())
    assert first.finish().status == 3
    second.await_start()


def test_after_a_short_outage_the_job_runs_on_in_its_database(as_anyone, proxy, redis):
    redis("ACL", "SETUSER", "cron", "on", ">secret", "~*", "&*", "+@all")
    holder = as_anyone.hold("-u", f"redis://cron:secret@127.0.0.1:{proxy.port}/2", "--lease", "3s")
    proxy.dropping = True
    throughout(0.75, holder.is_running)
    proxy.heal()
    throughout(3, lambda: holder.is_running() and redis("EXISTS", "lock:job", db=2))
    holder.finish().succeeds()
    assert len(proxy.links) > 2
    assert all(
        b"secret" in link.sent and b"SELECT" in link.sent for link in proxy.links if link.sent
    )


@pytest.mark.plain
@pytest.mark.wide
def test_the_default_lease_survives_fifteen_seconds_without_redis(dlock, proxy, redis):
    holder = dlock.hold("-u", proxy.in_front_of(dlock.url))
    # The worst moment is just before a renewal.
    until(lambda: redis("PTTL", "lock:job") < 25300)
    proxy.dropping = True
    throughout(15, holder.is_running)
    proxy.heal()
    until(lambda: redis("PTTL", "lock:job") > 25000)
    holder.finish().succeeds()


@pytest.mark.parametrize("waits", [True, False])
def test_after_an_empty_restart_the_old_tree_dies_first(as_anyone, own, waits):
    server = own(Redis())
    as_anyone.env["DLOCK_URL"] = server.url
    first = start_tree(as_anyone)
    if waits:
        second = as_anyone.await_refusal(start_successor(as_anyone, "-v"))
    server.restart()
    assert_clean_succession(as_anyone, second if waits else start_successor(as_anyone))
    first.finish().fails(76, "was lost")


def test_on_lost_term_gives_the_grace(dlock, redis):
    script = "trap 'echo term' TERM; echo 1; while :; do sleep 0.02 & wait; done"
    run = dlock.start("-n", "job", "--on-lost", "term", "--grace", "1s", "-c", script).await_start()
    redis("DEL", "lock:job")
    assert run.line() == "term"
    assert run.ends().status == 76


def test_on_lost_continue_lets_the_job_finish(dlock, redis):
    script = "echo 1; read _; echo finished"
    run = dlock.start("-n", "job", "--on-lost", "continue", "-l", "1s", "-c", script).await_start()
    redis("DEL", "lock:job")
    assert b"goes on without it" in run.process.stderr.readline()
    throughout(1.2, run.is_running)
    result = run.finish()
    assert (result.status, result.out) == (76, "finished\n")


def test_a_fixed_lease_stops_the_job_before_it_ends(anywhere):
    first = start_tree(anywhere, "--no-renew", "--lease", "2s")
    assert_clean_succession(anywhere, start_successor(anywhere))
    first.finish().fails(76, "fixed lease")


def test_max_runtime_stops_a_hung_tree_and_frees_the_lock(as_anyone):
    run = as_anyone.start("-n", "job", "--max-runtime", "200ms", "--grace", "100ms", *STUBBORN_TREE)
    run.finish().fails(124, "--max-runtime")
    assert as_anyone.processes() == []
    assert not as_anyone.is_held()


def test_waiting_does_not_count_as_runtime(as_anyone):
    holder = as_anyone.hold()
    waiter = as_anyone.start("-n", "job", "-w", "1m", "--max-runtime", "3s", "sleep", "2")
    throughout(3, waiter.is_running)
    holder.finish()
    waiter.finish().succeeds()


if os.geteuid() == 0:

    def test_a_process_that_cannot_be_killed_keeps_the_lock_and_is_named(client, redis):
        dlock = client(redis.url, NOBODY)
        # dlock may change user but not signal others, so its job gets out of reach as under sudo.
        dlock.prefix += ["--inh-caps=+setuid", "--ambient-caps=+setuid"]
        job = ["setpriv", f"--reuid={NOBODY - 1}", "sh", "-c", "echo 1; read _"]
        run = dlock.start("-n", "job", "--max-runtime", "300ms", "--grace", "0", *job).await_start()
        assert b"cannot stop sh[" in run.process.stderr.readline()
        assert dlock.is_held()
        assert run.finish().status == 124
