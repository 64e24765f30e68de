"""One run for each tick, and an alarm when one is missed."""

import json
import os
import time
from datetime import datetime, timedelta, UTC
from pathlib import Path

import pytest

from conftest import SERVERS
from support.clock import clock_off_by
from support.redis import Redis
from support.runner import HOLDING_JOB
from support.waiting import throughout, until

HOUR = 3600


class Hourly:
    """A schedule whose last tick was half an hour ago, and hosts whose clocks are whole ticks behind."""

    def __init__(self, dlock):
        self.dlock = dlock
        self.tick = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=30)
        self.words = ["-n", "job", "--schedule", f"{self.tick.minute} * * * *", "--tz", "UTC"]

    def start(self, *words, ago=0):
        return self.dlock.start(
            *self.words, *words, env=clock_off_by(f"{-ago * HOUR:+}") if ago else {}
        )

    def __call__(self, *words, ago=0):
        return self.start(*words, ago=ago).finish()

    def runs(self, *words, ago=0):
        return self(*words, "echo", "ran", ago=ago).succeeds() == "ran\n"

    def hold(self, *words, ago=0):
        return self.start(*words, "-c", HOLDING_JOB, ago=ago).await_start()

    def stand_by(self, *words):
        run = self.start("--strategy", "fail-fast", *words, "-c", HOLDING_JOB)
        self.dlock.await_queued(run)
        return run

    def check(self, *words):
        result = self.dlock("check", "--json", *words)
        [row] = json.loads(result.out)
        assert result.status == bool(row["problem"])
        return row["outcome"], row["problem"] or ""


@pytest.fixture
def hourly(anywhere):
    return Hourly(anywhere)


@pytest.fixture
def hosts(client, fresh_url, request):
    """The same on each server, whose clock a host's does not change."""
    return Hourly(client(fresh_url(request.param)))


on_servers = pytest.mark.parametrize("hosts", SERVERS, indirect=True)


def test_a_tick_runs_once_and_is_shown(hourly):
    dlock = hourly.dlock
    shown = hourly("--report", "report", "printenv", "DLOCK_TICK").succeeds().strip()
    assert datetime.fromisoformat(shown) == hourly.tick
    assert not hourly.runs("--report", "report")
    stamp = shown.replace("Z", ".000Z")
    reports = [json.loads(line) for line in dlock.lines("report")]
    assert [(r["outcome"], r["tick"]) for r in reports] == [("ran", stamp), ("deduplicated", stamp)]
    assert [run["tick"] for run in dlock.json("history", "job")["runs"]] == [stamp]
    assert dlock.status()["schedule"]["last_tick"] == stamp
    for subcommand in ("status", "history", "check"):
        assert f"{hourly.tick:%Y-%m-%d %H:%M}" in dlock(subcommand, "job").succeeds()
    assert dlock("check", "-q").succeeds() == ""
    dlock.attempt().succeeds()
    assert "can now run again" in dlock("release", "--force", "job").succeeds()
    assert hourly.check() == ("ran", "") and hourly.runs()


@pytest.mark.plain
def test_200_simultaneous_runs_start_one_job(hourly):
    one = f'"$@" --connect-timeout 2m -c "echo ran; sleep 1" || echo failed'
    script = f"for i in $(seq 200); do {one} & done; wait"
    run = hourly.dlock.spawn("sh", "-c", script, "sh", "dlock", *hourly.words)
    assert run.finish(patience=240).succeeds() == "ran\n"


def test_a_twin_leaves_at_once_and_a_failure_is_final(hourly):
    holder = hourly.hold()
    assert not hourly.runs("--strategy", "keep-trying")
    assert hourly.check() == ("running", "")
    holder.process.terminate()
    holder.ends()
    assert not hourly.runs()
    outcome, problem = hourly.check()
    assert outcome == "failed" and "did not succeed (failed)" in problem
    assert hourly.check("--late", "45m") == ("failed", "")


def test_standbys_take_over_until_one_succeeds_or_the_attempts_are_used(hourly):
    thrice = ["--attempts", "3", "-l", "2s", "-tfair"]
    first = hourly.hold(*thrice)
    second, third, fourth = [hourly.stand_by(*thrice) for _ in range(3)]
    throughout(1.2, lambda: second.is_running() and not second.has_output())
    first.process.terminate()
    second.await_start().vanish()
    third.await_start()
    assert fourth.ends().succeeds() == ""
    third.finish().succeeds()
    assert not hourly.runs("--attempts", "9")
    outcomes = [run["outcome"] for run in hourly.dlock.json("history", "job")["runs"]]
    assert outcomes == ["ran", "lost", "failed"]


def test_a_success_sends_the_standbys_home_even_if_leftovers_keep_the_lock(hourly):
    first = hourly.start("--attempts", "2", "-c", "echo; read x; sleep 600 >&- 2>&- &")
    first.line()
    standby = hourly.stand_by("--attempts", "2")
    assert first.finish(b"\n").status == 0
    assert standby.ends().succeeds() == ""


@pytest.mark.plain
def test_a_standby_ends_with_the_next_tick(dlock):
    hourly = Hourly(dlock)
    hourly.hold("--attempts", "2")
    # Shortly before the last moment that still counts for this tick, on a clock that runs fast.
    almost = int(hourly.tick.timestamp() + HOUR - 150 - time.time())
    fast = clock_off_by(f"{almost:+} x30") | {"FAKETIME_DONT_FAKE_MONOTONIC": "0"}
    words = [*hourly.words, "--attempts", "2", "-v", "--connect-timeout", "5m"]
    result = dlock(*words, "echo", "ran", env=fast)
    assert (result.status, result.out) == (0, "") and "the next tick has come" in result.err


@pytest.mark.plain
@on_servers
def test_a_hung_job_of_an_earlier_tick_makes_the_lock_busy(hosts):
    hung = hosts.hold(ago=1)
    hosts("echo", "ran").fails(75, "is held by")
    assert not hosts.runs("--strategy", "skip-fast")
    assert "has outlasted the next tick" in hosts.check("--late", "2h")[1]
    hung.finish().succeeds()
    assert hosts.check() == ("missed", f"no run started for {hosts.tick:%Y-%m-%dT%H:%M}:00Z")
    assert hosts.check("--late", "45m") == ("due", "")
    assert hosts.runs() and hosts.check() == ("ran", "")
    assert not hosts.runs(ago=1) and not hosts.runs(ago=2)


@pytest.mark.plain
@on_servers
def test_a_tick_that_was_passed_over_is_reported_when_it_is_due(hosts):
    assert hosts.runs("--history", "0", ago=2) and hosts.runs("--history", "0")
    assert "no run started" in hosts.check("--since", "90m")[1]
    assert hosts.check("--since", "1h") == ("ran", "")
    assert (
        hosts.check() == hosts.check("--late", "2h") == hosts.check("--late", "9h") == ("ran", "")
    )
    assert "no run started" in hosts.check("--late", "1h")[1]
    result = hosts.dlock("check", "-q", "--late", "1h")
    assert (
        result.status == 1 and result.out.startswith("job: no run") and result.out.count("\n") == 1
    )
    exported = hosts.dlock("stats", "--format", "prometheus", "--late", "1h").succeeds()
    assert 'dlock_schedule_problem{key="lock:job"} 1\n' in exported


@pytest.mark.plain
@on_servers
def test_ticks_that_dedupe_skips_are_no_gap(hosts):
    assert [hosts.runs("--dedupe", "1h", ago=ago) for ago in (2, 1, 0)] == [True, False, False]
    assert hosts.check("--since", "9h") == ("deduplicated", "")


@pytest.mark.plain
@on_servers
def test_only_forgetting_the_schedule_silences_an_alarm(hosts):
    assert hosts.runs(ago=3) and hosts.runs(ago=2)
    hosts.dlock("release", "--force", "job").succeeds()
    assert not hosts.runs(ago=3) and hosts.runs(ago=2)
    long_ago = hosts.tick - timedelta(days=9)
    assert not hosts.runs("--schedule", f"0 0 {long_ago.day} {long_ago.month} *")
    assert "no run started" in hosts.check()[1]
    assert "forgot" in hosts.dlock("release", "--force", "--forget", "job").succeeds()
    assert "no schedule" in hosts.dlock("check").out


def test_another_spelling_hides_no_failure(hourly):
    assert hourly("false").status == 1
    assert not hourly.runs("--schedule", f"{hourly.tick.minute} * * * 0-6")
    assert "did not succeed" in hourly.check()[1]


@pytest.mark.plain
@on_servers
def test_a_clock_that_is_far_ahead_silences_nobody(hosts):
    hosts("echo", "ran", ago=-1).fails(69, "ahead of the store's")
    assert hosts.runs()


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to mount over /etc")
def test_a_host_in_another_zone_is_refused_unless_its_ticks_are_the_same(anywhere):
    def run_in(zone, name, expression, *words):
        script = f'mount -t tmpfs none /etc; ln -s /usr/share/zoneinfo/{zone} /etc/localtime; "$@"'
        words = ["dlock", "-n", name, "--schedule", expression, *words, "true"]
        return anywhere.spawn("unshare", "--mount", "sh", "-c", script, "sh", *words).finish()

    for zone in ("Europe/Berlin", "Europe/Paris"):
        run_in(zone, "job", "@monthly").succeeds()
    run_in("Asia/Tokyo", "job", "@monthly").fails(69, "Europe/Berlin", "Asia/Tokyo", "--tz")
    run_in("Asia/Tokyo", "job", "@monthly", "--tz", "America/New_York").succeeds()
    run_in("Europe/Berlin", "job", "@monthly").fails(69, "America/New_York")
    for zone in ("Europe/Berlin", "Asia/Tokyo"):
        run_in(zone, "hourly", "@hourly").succeeds()
    assert [row["tz"] for row in json.loads(anywhere("check", "--json").out)] == [
        "Europe/Berlin",
        "America/New_York",
    ]


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to mount over /etc")
def test_a_zone_may_get_a_new_rule(anywhere):
    for law in ("Asia/Tokyo", "Asia/Kolkata"):
        anywhere.write("zoneinfo/Here", Path("/usr/share/zoneinfo", law).read_bytes())
        script = "mount -t tmpfs none /etc; ln -s $PWD/zoneinfo/Here /etc/localtime"
        script += "; dlock -n job --schedule @monthly true"
        anywhere.spawn("unshare", "--mount", "sh", "-c", script).finish().succeeds()
    assert anywhere.status()["schedule"]["next_tick"].endswith("T18:30:00.000Z")


def test_a_changed_schedule_takes_effect_with_its_first_run(hourly):
    assert hourly.runs()
    earlier = f"{(hourly.tick.minute - 10) % 60} * * * *"
    assert not hourly.runs("--schedule", earlier)
    [row] = hourly.dlock.json("check")
    assert datetime.fromisoformat(row["next_tick"]) == hourly.tick + timedelta(minutes=50)
    assert hourly.runs("--schedule", f"{(hourly.tick.minute + 10) % 60} * * * *")


def test_a_holder_that_vanished_is_lost_as_soon_as_its_lease_is_over(hourly):
    dlock = hourly.dlock
    holder = hourly.hold("-l", "1s", "--min-hold", "1h")
    series = lambda: dlock("stats", "--format", "prometheus").succeeds().splitlines()
    at_first = [line.split()[0] for line in series()]
    holder.vanish()
    until(lambda: dlock.json("stats")[0]["lost"] == 1)
    assert [line.split()[0] for line in series()] == at_first
    assert [run["outcome"] for run in dlock.json("history", "job")["runs"]] == ["lost"]
    assert hourly.check()[0] == "lost" and "did not succeed (lost)" in hourly.check()[1]


def test_the_tick_belongs_to_the_first_name_and_to_the_outer_run(hourly):
    dlock = hourly.dlock
    other = dlock.hold(name="database")
    hourly("-n", "database", "-w", "0", "echo", "ran").fails(75, "database")
    other.finish()
    assert hourly.runs("-n", "database", "dlock", *hourly.words)
    dlock.hold(name="database")
    assert not hourly.runs("-n", "database", "--strategy", "keep-trying")
    assert [row["key"] for row in dlock.json("check")] == ["lock:job"]


def test_history_of_many_names(anywhere):
    for name in ("a1", "a2", "a1", "b[1]"):
        anywhere.attempt(name=name).succeeds()
    counts = lambda *words: [(n["key"], len(n["runs"])) for n in anywhere.json("history", *words)]
    assert counts("a*") == [("lock:a1", 2), ("lock:a2", 1)]
    assert len(counts()) == len(counts("--since", "1h")) == 3
    until(lambda: counts("--since", "1ms") == [])
    assert anywhere.json("history", "b[1]")["key"] == "lock:b[1]"
    rows = anywhere("history", "a?").succeeds().splitlines()
    assert [row.split()[0] for row in rows] == ["NAME", "a1", "a2", "a1"]


def test_nothing_to_check_is_a_problem(dlock):
    dlock.attempt().succeeds()
    result = dlock("check", "-q", "job")
    assert result.status == 1 and "no schedule is on record" in result.out


def test_options_that_do_not_go_together(dlock):
    for words in (["--tz", "UTC"], ["--attempts", "2"]):
        dlock.attempt(*words).fails(64, "needs --schedule")
    dlock.attempt("--schedule", "@daily", "--attempts", "0").fails(64, "--attempts")
    dlock.attempt("--schedule", "@daily", "-tread").fails(64, "overlap")
    dlock.attempt("--schedule", "0 25 * * *").fails(64, "--schedule", "in the hour")


def test_a_schedule_is_kept_until_its_next_tick_and_costs_no_round_trip(dlock, proxy, redis):
    yesterday = time.strftime("0 0 %d %m *", time.gmtime(time.time() - 86400))

    def traffic():
        redis("FLUSHALL")
        proxy.links.clear()
        dlock.attempt("--schedule", yesterday, "-u", proxy.in_front_of(dlock.url)).succeeds()
        return [link.round_trips for link in proxy.links]

    until(lambda: traffic() == [2], "a run of two round trips")
    for purpose in ("state", "history"):
        assert redis("TTL", f"lock:job:dlock:{purpose}:{{lock:job}}") > 368 * 86400


def test_a_tick_survives_a_volatile_policy(client, own):
    server = own(Redis("--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"))
    hourly = Hourly(client(server.url))
    assert hourly.runs()
    server("DEL", *(key for key in server("KEYS", "*") if server("PTTL", key) > 0))
    assert not hourly.runs("--attempts", "2") and hourly.check() == ("ran", "")
    server("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", 1)
    server("CONFIG", "SET", "maxmemory", "100mb")
    hourly("echo", "ran").fails(69, "--allow-eviction")
