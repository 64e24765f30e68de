"""Minimum holds, deduplication, semaphores and reports."""

import json
import os
import signal

from support.server import free_port
from support.waiting import until


def test_a_minimum_hold_makes_one_run_of_two(anywhere):
    tick = [
        "-n",
        "job",
        "--strategy",
        "skip-fast",
        "--min-hold",
        "30s",
        "-c",
        "sleep 0.05; echo ran",
    ]
    assert anywhere(*tick, "-l", "1s").succeeds() == "ran\n"
    assert anywhere.processes() == []
    until(lambda: anywhere.status()["holders"][0]["lease_left_ms"] < 28000)
    assert anywhere(*tick).succeeds() == ""
    anywhere.attempt().fails(75, "minimum hold")


def test_a_waiter_enters_when_the_minimum_hold_ends(anywhere):
    first = anywhere.hold("--min-hold", "1s", "--lease", "1m")
    second = anywhere.queue()
    first.finish()
    assert second.await_start().token - first.token >= 999_000


def test_fifty_twins_run_once_and_once_more_after_a_failure(anywhere):
    # The first run to get the lock fails.
    job = "echo ran >>log; [ $(wc -l <log) -gt 1 ]"
    words = ["-n", "job", "--dedupe", "1h", "--connect-timeout", "30s", "-c", job]
    runs = [anywhere.start(*words) for _ in range(50)]
    assert sorted(run.finish(patience=120).status for run in runs) == [0] * 49 + [1]
    assert len(anywhere.lines()) == 2
    assert anywhere.json("stats")[0]["deduplicated"] == 48


def test_fifty_twins_run_a_successful_job_once(dlock):
    runs = [dlock.start("-n", "job", "--dedupe", "1h", "echo", "ran") for _ in range(50)]
    assert "".join(run.finish().succeeds() for run in runs) == "ran\n"


def test_a_dedupe_mark_expires(anywhere):
    run = lambda: anywhere("-n", "job", "--dedupe", "700ms", "printenv", "DLOCK_TOKEN").succeeds()
    first = int(run())
    assert int(until(run)) - first >= 699_000


def test_a_hung_holder_does_not_silence_its_successors(anywhere):
    holder = anywhere.hold()
    skip = lambda age: anywhere(
        "-n", "job", "--strategy", "skip-fast", "--stale-after", age, "echo", "ran"
    )
    assert skip("1h").succeeds() == ""
    until(lambda: skip("200ms").status != 0)
    skip("200ms").fails(75, f"pid {holder.pid}", "--stale-after")


def test_the_permit_of_a_vanished_holder_returns(anywhere):
    holders = [anywhere.hold("--permits", "3", "--lease", "2s") for _ in range(3)]
    assert [holder.slot for holder in holders] == ["0", "1", "2"]
    waiter = anywhere.queue("--permits", "3")
    holders[1].vanish()
    assert waiter.await_start().slot == "1"
    holders[0].finish().succeeds()


def test_each_freed_permit_admits_one_waiter(anywhere):
    holders = [anywhere.hold("--permits", "2") for _ in range(2)]
    waiters = [anywhere.queue("--permits", "2") for _ in range(3)]
    while waiters:
        leaving = holders.pop()
        leaving.finish().succeeds()
        # Not always the first: on Redis, only the fair lock promises an order.
        [arriving] = until(lambda: [waiter for waiter in waiters if waiter.has_output()])
        assert arriving.await_start().slot == leaving.slot
        waiters.remove(arriving)
        holders.insert(0, arriving)


def test_every_way_to_end_leaves_one_record(dlock, redis):
    report = ["--report", "report"]
    dlock("-n", "job", *report, "--dedupe", "1h", "true")
    dlock("-n", "job", *report, "--dedupe", "1h", "true")
    dlock("-n", "job", *report, "false")
    dlock("-n", "job", *report, "--max-runtime", "20ms", "sleep", "600")
    dlock("-n", "job", *report, "missing")
    dlock("-n", "job", *report, "-u", f"127.0.0.1:{free_port()}", "true")
    holder = dlock.hold(*report)
    dlock.attempt(*report)
    dlock.attempt(*report, "--strategy", "skip-fast")
    dlock.attempt(*report, "--fallback", "exit 4")
    waiter = dlock.queue(*report)
    waiter.process.terminate()
    waiter.finish()
    redis("DEL", "lock:job")
    holder.ends()
    for victim in ("pid", "guardian"):
        holder = dlock.hold(*report)
        os.kill(getattr(holder, victim), signal.SIGKILL)
        # The end of its input would let the job succeed before it is stopped.
        until(lambda: not dlock.processes("sh"))
        holder.ends()
    records = [json.loads(line) for line in dlock.lines("report")]
    assert [(record["outcome"], record["exit_status"]) for record in records] == [
        ("ran", 0),
        ("deduplicated", 0),
        ("failed", 1),
        ("timed-out", 124),
        ("error", 127),
        ("error", 69),
        ("busy", 75),
        ("skipped", 0),
        ("fallback", 4),
        ("cancelled", 143),
        ("lost", 76),
        ("killed", 125),
        ("killed", 125),
    ]
    assert (
        records[0]["token"] and records[0]["key"] == "lock:job" and records[0]["command"] == "true"
    )


def test_concurrent_reports_never_mix(dlock):
    names = [word for n in range(8) for word in ("-n", f"{n}<1>" + '\udcff"\n' * 300)]
    words = [*names, "--connect-timeout", "30s", "--report", "report"]  # they starve each other
    runs = [dlock.start(*words, "true", n) for n in range(20)]
    for run in runs:
        run.finish().succeeds()
    assert len({json.loads(line)["key"] for line in dlock.lines("report")}) == 20


def test_a_report_that_does_not_fit_leaves_no_half_line(dlock):
    script = """
    mkdir disk && mount -t tmpfs -o size=4k none disk
    for i in $(seq 30); do dlock -n job --report disk/report true || exit; done
    mount -o remount,size=1m disk; dlock -n last --report disk/report true; cat disk/report
    """
    result = dlock.spawn("unshare", "--map-root-user", "--mount", "sh", "-c", script).finish()
    assert result.status == 0 and "No space left" in result.err
    assert [json.loads(line)["key"] for line in result.out.splitlines()][-2:] == [
        "lock:job",
        "lock:last",
    ]
