"""status, list, history, stats, release --force and doctor."""

import datetime
import json
import re
import subprocess

import pytest

from support.redis import Redis
from support.server import free_port
from support.terminal import Terminal
from support.waiting import until

NASTY = "a\x1b[31m\"'\\\n\udcff\u202e$(touch pwned)日本"
JAVA_OWNER = "0b7c2f9e-5a1d-4c3b-9e8f-7a6b5c4d3e2f:42"


def test_status_shows_holders_and_waiters_but_no_arguments(anywhere):
    assert anywhere("status", "job").succeeds() == "lock:job is free\n"
    assert anywhere("status", "-q", "job").status == 1
    holder = anywhere.start(
        "-n", "job", "-t", "write", "sh", "-c", "echo $DLOCK_TOKEN; cat # s3cret"
    ).await_start()
    waiter = anywhere.queue("-t", "read")
    assert anywhere("status", "job", "--quiet").succeeds() == ""

    state = anywhere.status()
    [shown] = state["holders"]
    assert (state["key"], state["held"], state["waiters"][0]["pid"]) == (
        "lock:job",
        True,
        waiter.pid,
    )
    assert (shown["type"], shown["pid"], shown["command"], shown["token"]) == (
        "write",
        holder.pid,
        "sh",
        holder.token,
    )
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(shown["since"])
    assert abs(age.total_seconds()) < 60
    table = anywhere("status", "job").succeeds()
    assert re.search(
        rf"held\n.*\nholds +write +\S+:{holder.pid} +sh .* {holder.token} +\w+\nwaits +read ", table
    )
    assert "s3cret" not in table + str(state)


def test_list_shows_the_held_locks_that_match(anywhere):
    anywhere("-n", "done", "true").succeeds()
    anywhere.hold(name="db:1")
    anywhere.hold("--permits", "2", name="db:2")
    anywhere.hold("-t", "read", name="web")
    anywhere.hold("--prefix", "other*:", name="db:3")
    keys = lambda *words: [state["key"] for state in anywhere.json("list", *words)]
    assert keys() == ["lock:db:1", "lock:db:2", "lock:web"]
    assert keys("db:*") == keys("db:[12]") == ["lock:db:1", "lock:db:2"]
    assert keys("--prefix", "other*:") == ["other*:db:3"]
    assert len(keys("--prefix", "")) == 4
    assert [line.split()[0] for line in anywhere("list").succeeds().splitlines()] == [
        "NAME",
        "db:1",
        "db:2",
        "web",
    ]


def test_list_pages_through_other_keys_and_shows_java(dlock, redis):
    script = "for i = 1, 9000 do redis.call('set', 'lock:x' .. i, i) redis.call('hset', 'lock:h' .. i, 'a', 'b') end"
    redis("EVAL", script, 0)
    redis("HSET", "lock:java", JAVA_OWNER, 1)
    redis("PEXPIRE", "lock:java", 60000)
    scans, listings = redis.calls("scan"), redis.calls("keys")
    [state] = dlock.json("list")
    assert (state["holders"][0]["owner"], state["holders"][0]["host"]) == (JAVA_OWNER, None)
    assert redis.calls("scan") - scans > 5 and redis.calls("keys") == listings


def test_watch_keeps_the_table_current(dlock, own):
    terminal = own(Terminal(dlock, "dlock", "list", "--watch"))
    terminal.expect("no lock is held")
    holder = dlock.hold(name="appears")
    terminal.expect("appears")
    holder.finish()
    terminal.expect("no lock is held")


def test_history_and_stats_tell_what_happened(anywhere):
    anywhere("-n", "job", "true")
    anywhere("-n", "job", "-c", "exit 3")
    anywhere("-n", "job", "--max-runtime", "50ms", "sleep", "600")
    holder = anywhere.hold("--lease", "1s")
    anywhere.attempt()
    holder.vanish()
    anywhere.hold().finish()
    anywhere("-n", "secret", "--history", "0", "true")

    runs = anywhere.json("history", "job")["runs"]
    assert [(run["outcome"], run["exit_status"]) for run in runs] == [
        ("ran", 0),
        ("lost", None),
        ("timed-out", 143),
        ("failed", 3),
        ("ran", 0),
    ]
    assert runs[2]["run_ms"] >= 50
    assert "failed (3)" in anywhere("history", "job").succeeds()
    [stats] = anywhere.json("stats")
    assert stats.items() >= {
        ("key", "lock:job"),
        ("acquired", 5),
        ("busy", 1),
        ("failed", 2),
        ("lost", 1),
    }
    assert anywhere("stats").succeeds().splitlines()[1].split()[:6] == [
        "job",
        "5",
        "1",
        "0",
        "2",
        "1",
    ]
    assert anywhere.json("history", "secret")["runs"] == []


def test_promtool_accepts_the_metrics(dlock):
    for name in ["job", NASTY, "\x01", "\\x01"]:
        dlock("-n", name, "true").succeeds()
    metrics = dlock("stats", "--format", "prometheus").succeeds()
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert 'dlock_acquired_total{key="lock:job"} 1\n' in metrics
    assert len(set(re.findall(r"^dlock_acquired_total(.*) 1$", metrics, re.M))) == 4


def test_hostile_text_stays_inert(dlock, redis):
    program = dlock.write(NASTY.replace("$(touch pwned)", ""), "#!/bin/sh\necho 1; cat\n", 0o755)
    dlock("-n", NASTY, program).succeeds()
    dlock.start("-n", NASTY, program).await_start()
    redis("HSET", "lock:foreign", NASTY, 1)
    redis("PEXPIRE", "lock:foreign", 60000)
    views = [["status", NASTY], ["status", "foreign"], ["list"], ["history", NASTY], ["stats"]]
    for words in views:
        shown = dlock(*words).succeeds()
        assert all(line.isprintable() for line in shown.split("\n")) and "日本" in shown
        as_json = dlock(*words, "--json").succeeds()
        assert as_json.isascii() and json.loads(as_json)
    assert dlock.attempt(name=NASTY).err[:-1].isprintable()
    script = 'eval "$(dlock acquire --shell -n "x<env:NAME>")"; printf %s "$DLOCK_KEY"'
    assert dlock.shell(script, env={"NAME": NASTY}).succeeds() == "lock:x" + NASTY
    assert not (dlock.folder / "pwned").exists()


@pytest.mark.parametrize(
    "words", [["list"], ["stats"], ["status", "N"], ["history", "N"], ["doctor"]]
)
def test_tables_fit_the_terminal_and_use_colour_only_there(dlock, own, words):
    name = "nightly-" * 8
    program = dlock.write("x" * 70, "#!/bin/sh\necho 1; cat\n", 0o755)
    dlock("-n", name, program).succeeds()
    dlock.start("-n", name, program).await_start()
    words = [name if word == "N" else word for word in words]
    assert "\x1b[" in own(Terminal(dlock, "dlock", *words)).rest()
    plain = own(Terminal(dlock, "dlock", *words, env={"NO_COLOR": "1"})).rest()
    assert "\x1b" not in plain + dlock(*words).out
    assert max(map(len, plain.splitlines())) <= 80


@pytest.mark.parametrize("kind", ["-treentrant", "-tread", "--permits=1"])
def test_a_forced_release_stops_the_holder_before_the_next_starts(anywhere, kind):
    first = anywhere.start(
        "-n", "job", kind, "--min-hold", "1h", "life", "log", "A", 600000, "tree"
    )
    until(anywhere.lines)
    second = anywhere.start(
        "-n", "job", kind.replace("read", "write"), "-w", "1m", "life", "log", "B", 20
    )
    anywhere.await_queued(second)
    assert (
        f"revoked the hold of life (pid {first.pid}"
        in anywhere("release", "--force", "job").succeeds()
    )
    first.finish().fails(76, "revoked")
    second.finish().succeeds()
    labels = [line[0] for line in anywhere.lines()]
    assert labels == sorted(labels)


def test_a_forced_release_waits_out_the_lease_of_a_vanished_holder(anywhere):
    anywhere.hold("--lease", "1s").vanish()
    anywhere("release", "--force", "job").succeeds()
    anywhere.attempt().succeeds()


def test_a_forced_release_clears_the_minimum_hold_and_the_mark(anywhere):
    anywhere("-n", "job", "--min-hold", "1h", "--dedupe", "1h", "true").succeeds()
    said = anywhere("release", "--force", "job").succeeds()
    assert "cleared the minimum hold" in said and "cleared the dedupe mark" in said
    assert anywhere.attempt("--dedupe", "1h").succeeds() == "ran\n"


def test_a_forced_release_deletes_a_java_hold_but_no_mere_counter(dlock, redis):
    for key, field in (("lock:java", JAVA_OWNER), ("lock:visits", "monday")):
        redis("HSET", key, field, 1)
        redis("PEXPIRE", key, 60000)
    assert "was not stopped" in dlock("release", "--force", "java").succeeds()
    dlock("release", "--force", "visits").fails(69, "left alone")
    assert redis("KEYS", "lock:[jv]*") == ["lock:visits"]


def findings(result, level):
    return {item["subject"]: item for item in json.loads(result.out) if item["level"] == level}


def test_doctor_passes_a_healthy_store_and_warns_of_cron(anywhere):
    result = anywhere("doctor", "--json")
    assert result.status == 0
    assert findings(result, "ok").keys() >= {"reachable", "latency", "clock", "locking"}
    assert "config.toml" in findings(result, "warning")["cron"]["cure"]
    assert anywhere.json("list") == anywhere.json("stats") == []


def test_doctor_names_each_problem_with_its_cure(client, own):
    server = own(Redis("--maxmemory", "50mb", "--maxmemory-policy", "allkeys-lru", password="pw"))
    dlock = client(server.url)
    dlock.write("secret", "pw")
    result = dlock("doctor", "--json", "--password-file", "secret")
    assert result.status == 1
    cures = {subject: item["cure"] for subject, item in findings(result, "problem").items()}
    assert cures == {"eviction": "set maxmemory-policy noeviction", "password": "chmod o-r secret"}
    assert dlock("doctor").status == 77
    absent = ["-u", f"127.0.0.1:{free_port()}", "--connect-timeout", "200ms"]
    unreachable = dlock("doctor", "--json", *absent)
    assert unreachable.status == 69
    assert "see that it is up" in findings(unreachable, "problem")["reachable"]["cure"]
