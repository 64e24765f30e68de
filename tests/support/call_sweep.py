"""Fails each system call of a scenario in turn, and prints the promises that were broken.

A dlock that goes wrong may kill anything, so this belongs in a PID namespace of its own.
"""

import argparse
import itertools
import random
import signal
import sys
from pathlib import Path

from support import processes
from support.faulty_run import LOCK, TREE, FaultyRun, Scenario, Step
from support.runner import Dlock
from support.waiting import until

MOST_FAILURES = 3  # each may take a full time-out
MOST_REPEATS = 40


def delete(dlock: Dlock) -> None:
    dlock.spawn("redis-cli", "-u", dlock.url, "DEL", "lock:job").finish().succeeds()


def revoke(dlock: Dlock) -> None:
    dlock.start("release", "--force", "job")


def kill_guardian(dlock: Dlock) -> None:
    for pid in dlock.processes("lock-guardian"):
        processes.send(pid, signal.SIGKILL)


def end_job(dlock: Dlock) -> None:
    until(lambda: not [p for p in dlock.processes("life") if processes.send(p, signal.SIGKILL)])


def wait(_: Dlock) -> None:
    pass


RUN = f"exec dlock {LOCK} {TREE}"
TIMED = f"exec dlock {LOCK} --max-runtime 200ms {TREE}"
LEFTOVERS = f"exec dlock {LOCK} bash -c '{TREE} &'"
ACQUIRE = f"h=$(dlock acquire {LOCK}) || exit; {TREE}; exit"
LOCKED = f"source ./init; work() {{ {TREE}; }}; locked {LOCK} -- work; exit"

KILLED = {-signal.SIGKILL}
STOPPED = {-signal.SIGTERM, -signal.SIGKILL}

SCENARIOS = {
    "run-deleted": Scenario(RUN, delete, {76}, destroys_lock=True),
    "run-revoked": Scenario(RUN, revoke, {76}),
    "run-timed-out": Scenario(TIMED, wait, {124}, only_stopping=True),
    "run-guardian-killed": Scenario(RUN, kill_guardian, {125}, only_stopping=True),
    "run-revoked-on-local": Scenario(RUN, revoke, {76}, is_local=True),
    "leftovers-deleted": Scenario(LEFTOVERS, delete, {0}, destroys_lock=True, returns=True),
    "leftovers-revoked": Scenario(LEFTOVERS, revoke, {0}, only_stopping=True, returns=True),
    "acquire-deleted": Scenario(ACQUIRE, delete, KILLED, destroys_lock=True),
    "acquire-revoked": Scenario(ACQUIRE, revoke, STOPPED, only_stopping=True),
    "acquire-guardian-killed": Scenario(ACQUIRE, kill_guardian, KILLED, only_stopping=True),
    "acquire-revoked-on-local": Scenario(ACQUIRE, revoke, STOPPED, is_local=True),
    "locked-deleted": Scenario(LOCKED, delete, {76}, destroys_lock=True),
    "locked-revoked": Scenario(LOCKED, revoke, {76}, only_stopping=True),
    "locked-ended": Scenario(LOCKED, end_job, {128 + signal.SIGKILL}, only_stopping=True),
}


class Sweep:
    def __init__(self, scenario: Scenario, url: str, programs: Path) -> None:
        self.scenario = scenario
        self.url = url
        self.programs = programs
        with Dlock(url, programs) as dlock:
            self.shell_init = dlock("shell-init", "sh").succeeds()

    def play(self, fault: Step | None) -> FaultyRun:
        with Dlock(self.url, self.programs) as dlock:
            if self.scenario.is_local:
                dlock.env["DLOCK_URL"] = f"local:{dlock.folder}/locks"
            else:
                dlock.spawn("redis-cli", "-u", self.url, "FLUSHALL").finish().succeeds()
            dlock.write("init", self.shell_init)
            run = FaultyRun(dlock, self.scenario, fault)
            run.play()
            return run

    def steps(self) -> list[Step]:
        clean = self.play(None)
        assert clean.status in self.scenario.statuses and not clean.broken_promises, str(clean)
        return [step for step in clean.steps if step.is_stopping or not self.scenario.only_stopping]


def without_repeats(steps: list[Step]) -> list[Step]:
    """dlock looks through /proc again and again while it waits. Keeps the first and last looks."""
    kept = []
    for _, group in itertools.groupby(sorted(steps), lambda s: (s.is_stopping, s.caller, s.name)):
        alike = list(group)
        del alike[MOST_REPEATS // 2 : -MOST_REPEATS // 2]
        kept += alike
    return kept


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("url", help="of a Redis that may be flushed")
    parser.add_argument("programs", type=Path, help="the folder with dlock and life")
    parser.add_argument("--sample", type=int, help="fail only that many of the calls")
    parser.add_argument("--half", type=int, choices=[0, 1], help="to share a sweep between two")
    options = parser.parse_args()

    sweep = Sweep(SCENARIOS[options.scenario], options.url, options.programs)
    steps = without_repeats(sweep.steps())
    steps = [step for step in steps if options.half in (None, step.ordinal % 2)]
    random.Random(options.scenario).shuffle(steps)
    reached = failures = 0
    for step in steps:
        run = sweep.play(step)
        # How often dlock waits and looks depends on timing, so a run may lack a step.
        reached += run.has_failed
        if run.broken_promises:
            failures += 1
            print(run, file=sys.stderr)
        if reached == options.sample or failures == MOST_FAILURES:
            break
    print(f"failed {reached} of {len(steps)} calls")
    assert reached, "no call was failed"


if __name__ == "__main__":
    main()
