"""One run of dlock in which one system call fails, and the promises that must hold all the same."""

import collections
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from support import processes
from support.call_errors import CANNOT_FAIL, can_fail, error_for
from support.runner import Dlock
from support.system_calls import Call, Interceptor
from support.waiting import until

# A child and a daemon, which both ignore TERM. Each of the three logs one line as it starts.
TREE = "life log A 600000 tree stubborn quiet"
# Too long to end, so that it hides no loss that was overlooked.
LOCK = "-n job --lease 1h --grace 20ms"

SIGNALLING_CALLS = {"kill": 1, "tgkill": 2, "pidfd_send_signal": 1}  # and where the signal is
REFUSALS = {64, 69, 125, 126}


class Step(NamedTuple):
    """Names one call, in a way that the order among processes and threads does not change."""

    is_stopping: bool
    caller: str
    name: str
    ordinal: int

    def __str__(self) -> str:
        phase = "stopping" if self.is_stopping else "starting"
        return f"{self.name} #{self.ordinal} of {self.caller}, while {phase}"


@dataclass
class Scenario:
    script: str  # for bash, whose signal handlers do not interrupt a call that is held
    stop: Callable[[Dlock], object]
    statuses: set[int]  # when no call fails
    destroys_lock: bool = False
    is_local: bool = False
    returns: bool = False  # while the job goes on
    only_stopping: bool = False  # another scenario starts in the same way


class FaultyRun:
    def __init__(self, dlock: Dlock, scenario: Scenario, fault: Step | None) -> None:
        self.dlock = dlock
        self.scenario = scenario
        self.fault = fault
        self.steps: list[Step] = []  # noted only when there is no fault
        self.has_failed = False
        self.has_started = False
        self.is_stopping = False
        self.status: int | None = None
        self.messages: list[str] = []
        self.broken_promises: list[str] = []
        self._counts: collections.Counter[tuple[bool, str, str]] = collections.Counter()
        self._last_call = time.monotonic()
        self._inspections: list[threading.Thread] = []

    def play(self) -> None:
        interceptor = Interceptor(self._on_call, CANNOT_FAIL)
        with open(self.dlock.folder / "stderr", "ab") as stderr:
            words = ["bash", "--norc", "-c", self.scenario.script]
            run = self.dlock.spawn(*words, stderr=stderr, preexec_fn=interceptor.install)

        def has_ended() -> bool:
            return not run.is_running() and not interceptor.has_processes()

        def is_under_way() -> bool:
            # A dlock that cannot leave a deputy for the leftovers says so, and stays.
            is_yet_to_return = run.is_running() and not self.dlock.lines("stderr")
            return len(self.dlock.lines()) >= 3 and not (self.scenario.returns and is_yet_to_return)

        try:
            until(lambda: has_ended() or is_under_way(), "the job to start")
            if not has_ended():
                self._await_rest()
                self.is_stopping = True
                self.scenario.stop(self.dlock)
                until(has_ended, "the job and dlock to end")
        except TimeoutError as error:
            left = [processes.name(pid) for pid in self.dlock.processes()]
            self.broken_promises.append(f"{error}, with {left} alive")
            self._inspect()
        for inspection in self._inspections:
            inspection.join()
        self.status = run.process.returncode
        self.messages = self.dlock.lines("stderr")
        if has_ended() and not self.has_started and not self._is_refusal():
            self.broken_promises.append("the job never started, without a proper refusal")

    def __str__(self) -> str:
        broken = "; ".join(dict.fromkeys(self.broken_promises))
        return f"{self.fault or 'no fault'}: {broken} (status {self.status}, {self.messages})"

    def _await_rest(self) -> None:
        """So that the calls which dlock puts off until the job runs count as part of the start."""
        limit = time.monotonic() + 0.2
        until(lambda: time.monotonic() > min(self._last_call + 0.02, limit))

    def _on_call(self, call: Call) -> None:
        program = call.link("exe")
        self.has_started |= program.endswith("/life")
        if program != self.dlock.path:
            return call.answer()
        self._last_call = time.monotonic()
        error = error_for(call) if self._is_the_fault(call) else 0
        if call.name in SIGNALLING_CALLS and call.arguments[SIGNALLING_CALLS[call.name]] != 0:
            # On a thread of its own, because dlock's other threads may hold up the store.
            self._inspections.append(threading.Thread(target=self._hold, args=(call, error)))
            self._inspections[-1].start()
        else:
            call.answer(error)

    def _is_the_fault(self, call: Call) -> bool:
        if self.fault is None:
            step = self._count(call)
            if can_fail(call):
                self.steps.append(step)
        elif call.name == self.fault.name and self._count(call) == self.fault and can_fail(call):
            self.has_failed = True
            return True
        return False

    def _count(self, call: Call) -> Step:
        caller = processes.name(call.thread)
        if f"\nTgid:\t{call.thread}\n" not in processes.read(call.thread, "status"):
            caller = f"a thread of {caller}"
        kind = (self.is_stopping, caller, call.name)
        self._counts[kind] += 1
        return Step(*kind, self._counts[kind])

    def _hold(self, call: Call, error: int) -> None:
        """A lock that is freed or a claim that is made too early still shows at the last kill."""
        try:
            self._inspect()
        finally:
            call.answer(error)

    def _inspect(self) -> None:
        if not self.dlock.processes("life"):
            return
        is_claimed = self._is_said_to_be_stopped()
        is_free = self._is_lock_ours() and self.dlock("status", "-q", "job").status == 1
        is_free = is_free and self._is_lock_ours()
        if (is_claimed or is_free) and self.dlock.processes("life"):
            fact = "dlock said that the job was stopped" if is_claimed else "the lock was free"
            self.broken_promises.append(f"{fact} while the job lived")

    def _is_said_to_be_stopped(self) -> bool:
        return any("the job was stopped" in line for line in self.dlock.lines("stderr"))

    def _is_lock_ours(self) -> bool:
        return not (self.is_stopping and self.scenario.destroys_lock)

    def _is_refusal(self) -> bool:
        # A shell that has the lock is the job, and may be stopped before it gets to its program.
        if self.status != 0 and self._is_said_to_be_stopped():
            return True
        return self.status in REFUSALS and len(self.messages) == 1
