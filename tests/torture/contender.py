"""One host that runs jobs under locks, one after the other."""

import itertools
import random
import signal
import threading
import time
import traceback
from dataclasses import dataclass, field, replace

from support import processes
from support.proxy import Proxy
from support.runner import Dlock
from torture.attempt import Attempt
from torture.checker import Job
from torture.plan import BUSY, UNAVAILABLE, Form, Plan, Repertoire


@dataclass
class Scene:
    """What the contenders of one arena share."""

    dlock: Dlock
    repertoire: Repertoire
    jobs: dict[str, Job] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    labels: itertools.count[int] = field(default_factory=itertools.count)
    is_over: bool = False
    # A job under `--on-lost term` or `continue` overlaps by design if the store loses its lock.
    # So none is planned while the store may. `planning` keeps this flag and the plans in step.
    store_may_forget: bool = False
    planning: threading.Lock = field(default_factory=threading.Lock)


class Contender(threading.Thread):
    def __init__(self, scene: Scene, url: str, proxies: list[Proxy], seed: float) -> None:
        super().__init__(daemon=True)
        self.scene, self.url, self.proxies = scene, url, proxies
        self.random = random.Random(seed)
        self.plan: Plan | None = None
        self.attempt: Attempt | None = None
        self.kills_next_early = False
        self.early_kills = 0

    @property
    def label(self) -> str:
        attempt = self.attempt
        return attempt.label if attempt else ""

    def run(self) -> None:
        try:
            while not self.scene.is_over:
                self._run_once()
        except Exception:
            self.scene.problems.append(f"incomplete: a contender failed: {traceback.format_exc()}")

    def heal(self) -> None:
        for proxy in self.proxies:
            proxy.heal()

    def helpers(self) -> list[int]:
        attempt = self.attempt
        return list(attempt.helpers()) if attempt else []

    def _run_once(self) -> None:
        scene = self.scene
        kills_early, self.kills_next_early = self.kills_next_early, False
        with scene.planning:
            self.plan = plan = scene.repertoire.draw(self.random, not scene.store_may_forget)
        if kills_early and plan.form is not Form.NAIVE:
            # Only so is the new process dlock itself from its first moment.
            plan = replace(plan, form=Form.RUN, descriptor_limit=None, hides_pids=False)
            plan.manner = [word for word in plan.manner if word != "undumpable"]
        attempt = Attempt(scene.dlock, self.url, plan, str(next(scene.labels)))
        scene.jobs[attempt.label] = attempt.job
        if kills_early:
            attempt.blow = "kill front at start"
            time.sleep(self.random.uniform(0, 0.003))
            processes.send(attempt.pid, signal.SIGKILL)
        self.attempt = attempt
        attempt.finish()
        self.plan = self.attempt = None
        self.early_kills += kills_early and attempt.job.status == -signal.SIGKILL
        if attempt.job.status in (UNAVAILABLE, BUSY):
            time.sleep(0.02)
