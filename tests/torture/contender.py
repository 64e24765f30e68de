"""One host that runs jobs under locks, one after the other."""

import itertools
import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

from support.proxy import Proxy
from support.runner import Dlock, Run
from torture.checker import Job

# One hash tag, so that on a cluster they all live on the primary that is under attack.
KEYS = ["{job}a", "{job}b"]
SEMAPHORE, PERMITS = "{job}s", 2
KINDS = ["reentrant", "fair", "read", "read", "write", "fenced"]

# What the checker must be able to catch: a lease that nobody renews or enforces.
SET_NX = """
url=$1 key=$2 lease=$3; shift 3
until [ "$(timeout 1 redis-cli -u "$url" SET "$key" $$ NX PX "$lease" 2>&1)" = OK ]; do sleep 0.02; done
"$@"
timeout 1 redis-cli -u "$url" DEL "$key" >/dev/null 2>&1
"""


@dataclass
class Scene:
    """What the contenders of one arena share."""

    dlock: Dlock
    lease_ms: int
    is_naive: bool = False
    long_share: float = 0.25  # of the jobs, those that outlast the lease
    jobs: dict[str, Job] = field(default_factory=dict)
    statuses: Counter[int] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)
    labels: "itertools.count[int]" = field(default_factory=itertools.count)
    is_over: bool = False


class Contender(threading.Thread):
    def __init__(self, scene: Scene, url: str, proxies: list[Proxy], seed: float) -> None:
        super().__init__(daemon=True)
        self.scene, self.url, self.proxies = scene, url, proxies
        self.random = random.Random(seed)
        self.label = ""
        self.current: Run | None = None
        self.stops_leftovers = False
        # A run gets one signal at most: both wrappers dying is beyond the guarantee.
        self.signalled: Run | None = None
        self.kills_next_early = False
        self.early_kills = 0

    def run(self) -> None:
        while not self.scene.is_over:
            self._run_once()

    def heal(self) -> None:
        for proxy in self.proxies:
            proxy.heal()

    def claim_signal(self) -> Run | None:
        run = self.current
        if run is None or run is self.signalled or not run.is_running():
            return None
        self.signalled = run
        return run

    def _choose_job(self) -> Job:
        if self.scene.is_naive:
            return Job(KEYS[:1], "reentrant")
        if self.random.random() < 0.25:
            return Job([SEMAPHORE], "semaphore", PERMITS)
        return Job(
            self.random.sample(KEYS, self.random.choice([1, 1, 2])), self.random.choice(KINDS)
        )

    def _wrapper(self, job: Job) -> list[object]:
        lease = self.scene.lease_ms
        if self.scene.is_naive:
            return ["sh", "-c", SET_NX, "sh", self.url, job.keys[0], lease]
        words: list[object] = ["dlock", "-u", self.url, "-t", job.kind, "-l", f"{lease}ms"]
        words += ["-w", f"{self.random.choice([0, 1, 1, 3]) * lease}ms", "--grace", "100ms"]
        words += ["--connect-timeout", f"{2 * lease}ms", *(f"--name={key}" for key in job.keys)]
        words += ["--permits", job.permits] * bool(job.permits)
        return words + ["--leftovers", "kill"] * self.stops_leftovers

    def _run_once(self) -> None:
        scene, job = self.scene, self._choose_job()
        self.label = label = str(next(scene.labels))
        scene.jobs[label] = job
        self.stops_leftovers = self.random.random() < 0.3
        is_long = self.random.random() < scene.long_share
        span = scene.lease_ms * 2 if is_long else self.random.randrange(40)
        manner = self.random.choice(["", "tree", "tree stubborn"]).split()
        words = [*self._wrapper(job), "life", "log", label, span, *manner]
        run = Run(
            [*map(str, words)],
            env=scene.dlock.env,
            cwd=scene.dlock.folder,
            stdout=subprocess.DEVNULL,
        )
        if self.kills_next_early:
            self.kills_next_early, self.signalled = False, run
            time.sleep(self.random.uniform(0, 0.003))
            os.kill(run.pid, signal.SIGKILL)
            self.early_kills += 1
        self.current = run
        result = run.finish(patience=600)
        # A guardian that stays for leftovers has let go of stderr.
        job.wrappers_gone = None if "left running" in result.err else time.monotonic_ns()
        scene.statuses[result.status] += 1
        if (
            result.status not in (0, 69, 75, 76)
            and run is not self.signalled
            and not scene.is_naive
        ):
            scene.problems.append(f"status: job {label} ended with {result}")
        if result.status in (69, 75):
            time.sleep(0.02)
