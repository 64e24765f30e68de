"""How a contended lock is shared with waiters that take no offers: Java's, and those of dlock 0.1."""

import collections
import shutil
import subprocess
import time

from bench.harness import Harness, Words
from bench.targets import PATIENT
from support.java import REDISSON_VERSIONS, JavaThread, Peer
from support.waiting import until

LOOPS, SECONDS, JAVA_TURNS = 4, 4, 50


def start_loops(bench: Harness, wrapper: Words, label: str) -> None:
    script = 'until [ -e enough ]; do "$@" || exit; done'
    job = ["life", "stamps", label, 1, "quiet"]
    for _ in range(LOOPS):
        bench.dlock.spawn("sh", "-c", script, "sh", *wrapper, *job, stdout=subprocess.DEVNULL)


def stop_loops(bench: Harness) -> collections.Counter[str]:
    """Returns the jobs of each label."""
    enough = bench.dlock.write("enough", "")
    until(lambda: not bench.dlock.processes("sh"))
    enough.unlink()
    signs = [line.split() for line in bench.dlock.lines("stamps")]
    assert [s[4] for s in signs[::2]] == [s[4] for s in signs[1::2]], "two jobs overlapped"
    return collections.Counter(sign[0] for sign in signs[::2])


def jobs_before_java(bench: Harness, wrapper: Words, thread: JavaThread) -> list[int]:
    bench.dlock.write("stamps", "")
    start_loops(bench, wrapper, "job")
    until(lambda: len(bench.dlock.lines("stamps")) > 100)
    waits = []
    for _ in range(JAVA_TURNS):
        began = len(bench.dlock.lines("stamps"))
        thread("lock")
        waits.append((len(bench.dlock.lines("stamps")) - began) // 2)
        thread("unlock")
        time.sleep(0.02)
    stop_loops(bench)
    return waits


def sharing(bench: Harness) -> None:
    released = shutil.which("dlock-0.1")
    with Peer(REDISSON_VERSIONS[-1], "single", bench.redis.url, 3000) as java:
        for kind in ("reentrant", "fair"):
            measure = f"{kind}, {LOOPS} loops beside others"
            tools = {"dlock": bench.wrap("-t", kind, *PATIENT)}
            if released:
                tools["0.1"] = [released, *tools["dlock"][1:]]
                bench.dlock.write("stamps", "")
                for name, wrapper in tools.items():
                    start_loops(bench, wrapper, name)
                time.sleep(SECONDS)
                jobs = stop_loops(bench)
                share = 100 * jobs["0.1"] / jobs.total()
                bench.record(measure, "share of as many loops of 0.1", share, "%")
            for name, wrapper in tools.items():
                waits = jobs_before_java(bench, wrapper, java.thread(kind, "lock:job"))
                mean = sum(waits) / len(waits)
                bench.record(measure, f"Java waits for {name}, mean", mean, "jobs")
                bench.record(measure, f"Java waits for {name}, at most", max(waits), "jobs")
