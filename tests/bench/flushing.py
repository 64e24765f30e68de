"""What it costs to stop the jobs when all holders lose their locks at once."""

import contextlib
import ctypes
import os
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

from bench.harness import Harness
from support import processes
from support.runner import Run
from support.waiting import until

# Many more than this can stall a small machine for minutes, so --scale only shrinks them.
CROWDS = (250, 500, 1000)
ROUNDS = 3
JOB = ["sleep", 3600]
SILENT: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
PR_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def adopting_orphans() -> Iterator[None]:
    prctl = ctypes.CDLL(None).prctl
    assert prctl(PR_SET_CHILD_SUBREAPER, 1) == 0
    try:
        yield
    finally:
        prctl(PR_SET_CHILD_SUBREAPER, 0)


def cpu_of_live(pid: int) -> float:
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return time.clock_gettime(clock.value)


def cpu_of_reaped() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_to_end(bench: Harness, runs: list[Run], end: Callable[[], object]) -> float:
    """The milliseconds that each run, with all its processes, spends from `end` to its exit."""
    pids = bench.dlock.processes()
    before = cpu_of_reaped() + sum(map(cpu_of_live, pids))
    with adopting_orphans():
        end()
        for run in runs:
            run.process.wait(300)
        for pid in pids:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(pid, 0)
    return (cpu_of_reaped() - before) / len(runs) * 1000


def cpu_of_a_jobs_death(bench: Harness) -> float:
    jobs = [bench.dlock.spawn(*JOB, **SILENT) for _ in range(100)]
    until(lambda: all(processes.state(job.pid) == "S" for job in jobs), "the jobs to sleep")

    def kill_all() -> None:
        for job in jobs:
            job.process.kill()

    return cpu_to_end(bench, jobs, kill_all)


def start_holders(bench: Harness, count: int) -> list[Run]:
    options = ["--lease", "10m", "--connect-timeout", "30s"]
    runs = [bench.dlock.start(f"-nflushed:{n}", *options, *JOB, **SILENT) for n in range(count)]
    until(lambda: int(bench.redis.info("clients")["tracking_clients"]) == count, patience=120)
    until(lambda: len(bench.dlock.processes("sleep")) == count, "the jobs", patience=120)
    return runs


def flushing(bench: Harness) -> None:
    measure = "Redis flushed under its holders"
    counts = [max(int(crowd * min(bench.scale, 1)), 1) for crowd in CROWDS]
    samples: dict[int, list[float]] = {count: [] for count in counts}
    others = 0
    for count in counts * ROUNDS:
        runs = start_holders(bench, count)
        samples[count].append(cpu_to_end(bench, runs, lambda: bench.redis("FLUSHALL")))
        others += sum(run.process.returncode != 76 for run in runs)
    # The kernel adds a job's time to that of the dlock which reaps it.
    job = cpu_of_a_jobs_death(bench)
    costs = {count: statistics.median(times) - job for count, times in samples.items()}
    for count, cost in costs.items():
        bench.record(measure, f"{count} holders, dlock's CPU for each", cost, "ms")
    bench.judge(measure, "exits other than 76", others, "", at_most=0)
    spread = max(costs.values()) / min(costs.values())
    bench.judge(measure, "highest / lowest", spread, "x", at_most=1.5)
