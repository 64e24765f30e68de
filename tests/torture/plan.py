"""What a contender runs next, and how that may end."""

import random
import signal
import time
from dataclasses import dataclass, field
from enum import Enum

from torture.checker import Job

# One hash tag, so that on a cluster they all live on the primary that is under attack.
KEYS = ["{job}a", "{job}b"]
SEMAPHORE, PERMITS = "{job}s", 2
SCHEDULED, ATTEMPTS = "{job}t", 2
DEPLOY = "{job}d"
KINDS = ["reentrant", "fair", "read", "read", "write", "fenced"]

USAGE, UNAVAILABLE, BUSY, LOST, OWN_FAILURE, NOT_LOADED = 64, 69, 75, 76, 125, 127
TERMINATED, KILLED = 128 + signal.SIGTERM, 128 + signal.SIGKILL


class Form(Enum):
    """How the lock is taken: the subcommand, and who calls it."""

    NAIVE = "SET NX", "alone"
    RUN = "run", "alone"
    RUN_BY_EXEC = "run", "in the place of a shell that has children"
    ACQUIRE = "acquire", "by a script"
    ACQUIRE_IN_WORKER = "acquire", "by a background subshell"
    ACQUIRE_DISCARDING = "acquire", "by a background subshell that discards the handle"
    ACQUIRE_PRINTING = "acquire", "by a background subshell that shares the script's output pipe"
    LOCKED = "locked", "by a script"

    @property
    def subcommand(self) -> str:
        return self.value[0]

    @property
    def guards_shell(self) -> bool:
        return self.subcommand in ("acquire", "locked")


FORM_WEIGHTS = {
    Form.RUN: 2,
    Form.RUN_BY_EXEC: 3,
    Form.ACQUIRE: 1.5,
    Form.ACQUIRE_IN_WORKER: 1,
    Form.ACQUIRE_DISCARDING: 0.5,
    Form.ACQUIRE_PRINTING: 0.5,
    Form.LOCKED: 2.5,
}


@dataclass
class Plan:
    form: Form
    keys: list[str] = field(default_factory=lambda: KEYS[:1])
    kind: str = "reentrant"
    lease_ms: int = 1000
    wait_ms: int = 0
    grace_ms: int = 100
    span_ms: int = 0
    manner: list[str] = field(default_factory=list)  # life's words
    shell: str = "sh"
    on_lost: str = "kill"
    stop_signal: str = "TERM"
    stops_leftovers: bool = False
    descriptor_limit: int | None = None
    hides_pids: bool = False
    tick: int | None = None
    is_pool: bool = False
    supersede: str = ""
    dedupe_key: str = ""

    def __str__(self) -> str:
        usual = vars(Plan(self.form))
        unusual = (f"{name}={value}" for name, value in vars(self).items() if value != usual[name])
        return " ".join([*self.form.value, *unusual])

    @property
    def has_daemon(self) -> bool:
        return "tree" in self.manner

    @property
    def has_leftovers(self) -> bool:
        return "leave" in self.manner

    @property
    def has_variables(self) -> bool:
        """The workers' jobs are not told their slot, or their member of a pool."""
        return self.form is Form.ACQUIRE or self.form.subcommand != "acquire"

    @property
    def releases(self) -> bool:
        """A release frees the lock whatever still runs, so a script with leftovers makes none."""
        return self.form in (Form.ACQUIRE, Form.ACQUIRE_IN_WORKER) and not self.has_leftovers

    def job(self) -> Job:
        job = Job(self.keys, self.kind, PERMITS if self.kind == "semaphore" else 0)
        job.traits = [self.form.subcommand]
        job.traits += ["leftovers"] * self.has_leftovers
        job.traits += ["low limit"] * bool(self.descriptor_limit)
        job.traits += ["hidepid"] * self.hides_pids
        job.traits += ["scheduled"] * (self.tick is not None)
        job.traits += ["pool"] * self.is_pool + ["superseding"] * bool(self.supersede)
        job.traits += ["dedupe key"] * bool(self.dedupe_key)
        job.is_pool, job.dedupe_key = self.is_pool, self.dedupe_key
        job.tick, job.attempts = self.tick, ATTEMPTS
        job.endings, job.refusals = self._endings(), self._refusals()
        return job

    def _endings(self) -> set[int]:
        if self.hides_pids and self.form.guards_shell:
            return set()
        endings = {0, LOST} | ({UNAVAILABLE} if self.releases else set())
        if self.form.subcommand == "acquire":
            return endings | {TERMINATED, KILLED}
        return endings | ({KILLED} if self.form is Form.LOCKED else set())

    def _refusals(self) -> set[int]:
        refusals = {USAGE} if self.hides_pids and self.form.guards_shell else {UNAVAILABLE, BUSY}
        refusals |= set() if self.tick is None and not self.dedupe_key else {0}
        return refusals | ({OWN_FAILURE, NOT_LOADED} if self.descriptor_limit else set())


@dataclass
class Repertoire:
    """What the plans of one arena are drawn from."""

    lease_ms: int
    is_naive: bool = False
    can_hide_pids: bool = False
    favours_offers: bool = False
    long_share: float = 0.25  # of the jobs, those that outlast the lease
    began: float = field(default_factory=time.monotonic)

    def draw(self, dice: random.Random, may_outlive_loss: bool) -> Plan:
        [form] = dice.choices(list(FORM_WEIGHTS), list(FORM_WEIGHTS.values()))
        plan = Plan(Form.NAIVE if self.is_naive else form, lease_ms=self.lease_ms)
        is_long = dice.random() < self.long_share
        plan.span_ms = 2 * self.lease_ms if is_long else dice.randrange(40)
        plan.manner = dice.choice(["", "tree", "tree stubborn", "orphan stubborn"]).split()
        if not self.is_naive:
            _draw_lock(plan, dice)
            _draw_deploy(plan, dice)
            self._draw_tick(plan, dice)
            if self.favours_offers and dice.random() < 0.9:
                plan = _plain_waiter(plan, dice)
            _draw_stopping(plan, dice, may_outlive_loss)
            self._draw_surroundings(plan, dice)
        return plan

    def _draw_tick(self, plan: Plan, dice: random.Random) -> None:
        """A tick comes with every second lease, and some hosts are one behind."""
        if plan.form.subcommand != "acquire" and DEPLOY not in plan.keys and dice.random() < 0.25:
            plan.is_pool = False
            present = int((time.monotonic() - self.began) * 500 / self.lease_ms)
            plan.tick = present + (dice.random() < 0.8)
            plan.keys = [SCHEDULED, *dice.sample(KEYS, dice.choice([0, 0, 0, 1]))]
            plan.kind = dice.choice(["reentrant", "fair", "fenced"])

    def _draw_surroundings(self, plan: Plan, dice: random.Random) -> None:
        plan.shell = dice.choice(["sh", "sh", "bash"])
        if dice.random() < 0.2:
            # `locked` shares its limit with the shell, which keeps descriptors from 10 up.
            plan.descriptor_limit = dice.randint(14 if plan.form is Form.LOCKED else 8, 48)
        if self.can_hide_pids and dice.random() < (0.02 if plan.form.guards_shell else 0.2):
            plan.hides_pids = True
            plan.manner += ["undumpable"] * (dice.random() < 0.7)


def _draw_lock(plan: Plan, dice: random.Random) -> None:
    plan.wait_ms = dice.choice([0, 1, 1, 3]) * plan.lease_ms
    # The checker tells permits apart by their slots.
    if plan.has_variables and dice.random() < 0.3:
        plan.keys, plan.kind = [SEMAPHORE], "semaphore"
    else:
        plan.keys, plan.kind = dice.sample(KEYS, dice.choice([1, 1, 2])), dice.choice(KINDS)
        plan.is_pool = plan.has_variables and len(plan.keys) > 1 and dice.random() < 0.6


def _plain_waiter(drawn: Plan, dice: random.Random) -> Plan:
    """One that a release may hand the lock to. Some give up about when their turn comes."""
    plan = Plan(drawn.form, lease_ms=drawn.lease_ms, manner=drawn.manner)
    plan.kind = dice.choice([kind for kind in KINDS if kind != "read"])
    plan.wait_ms = dice.choice([dice.randrange(10, 200), plan.lease_ms, 3 * plan.lease_ms])
    plan.span_ms = drawn.span_ms if dice.random() < 0.1 else dice.randrange(40)
    return plan


def _draw_deploy(plan: Plan, dice: random.Random) -> None:
    if dice.random() < 0.3:
        others = dice.sample(KEYS, dice.choice([0, 0, 1]) if plan.wait_ms else 0)
        plan.keys, plan.is_pool = [DEPLOY, *others], False
        plan.kind = dice.choice(["reentrant", "fair", "write"])
        plan.supersede = dice.choice(["", "waiting", "waiting", "running", "running"])
        if plan.form.subcommand != "acquire" and not others:
            plan.dedupe_key = dice.choice(["", "A", "A", "B"])


def _draw_stopping(plan: Plan, dice: random.Random, may_outlive_loss: bool) -> None:
    if dice.random() < 0.3:
        plan.grace_ms = plan.lease_ms * 3 // 2
    if may_outlive_loss and dice.random() < 0.2:
        plan.on_lost = dice.choice(["term", "continue"])
    if plan.form.subcommand == "run" and dice.random() < 0.1:
        plan.stop_signal = "HUP"
    plan.stops_leftovers = plan.form.subcommand != "acquire" and dice.random() < 0.3
    if dice.random() < 0.25:
        # A daemon that is left behind is let go by design, unless --leftovers says otherwise.
        plan.manner = [dice.choice(["tree", "orphan"]) if plan.stops_leftovers else "orphan"]
        plan.manner += ["leave"]
