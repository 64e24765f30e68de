"""One plan while it runs: its processes, and what became of them."""

import contextlib
import ctypes
import os
import re
import select
import signal
import subprocess
import threading
import time

from support import processes
from support.runner import Dlock, Run
from torture import commands
from torture.plan import Form, Plan

GUARDIAN, DEPUTY, WITNESS = "lock-guardian", "lock-deputy", "lock-witness"
PATIENCE = 90  # seconds, for what takes a few leases


class Attempt:
    def __init__(self, dlock: Dlock, url: str, plan: Plan, label: str) -> None:
        self.plan, self.label = plan, label
        self.job = plan.job()
        self.job.began = time.monotonic_ns()
        self.job.began_ms = time.time_ns() // 1000000
        self.job.bystanders = commands.bystanders(plan)
        self.blow = ""  # the fault that was meant to end it
        self.nuisances: list[str] = []  # the signals that must make no difference
        self._striking = threading.Lock()
        self._mark = f"TORTURE_JOB={dlock.folder}/{label}\0"
        env = dlock.env | {"DLOCK_URL": url, "TORTURE_JOB": f"{dlock.folder}/{label}"}
        self._run = Run(commands.command(plan, label), env=env, cwd=dlock.folder)
        self.pid = self._run.pid

    def helpers(self) -> dict[int, str]:
        """dlock's own live processes, with their names. Most are nobody's children."""
        found, seen = {}, set[str]()
        # A second listing shows the child of one that forked and exited during the first.
        for _ in range(2):
            entries = set(filter(str.isdigit, os.listdir("/proc"))) - seen
            seen |= entries
            for pid in map(int, entries):
                name = _name(pid)
                if name.startswith(("dlock", "lock-")) and self._owns(pid):
                    found[pid] = name
        return found

    def roles(self) -> dict[str, int]:
        """The processes that can be attacked now. A negative pid is a process group."""
        if self.plan.form is Form.NAIVE:
            return {"front": self.pid, "group": -self.pid} if self._owns(self.pid) else {}
        helpers = self.helpers()
        children = {pid: processes.children(pid) for pid in helpers}
        # Until it takes a name of its own, as the job does, a child has its parent's.
        copies = {c for pid in helpers for c in children[pid] if helpers.get(c) == helpers[pid]}
        roles = {name: pid for pid, name in helpers.items() if pid not in copies}
        if GUARDIAN not in roles:
            return {}
        roles["group"] = -self.pid
        for pid, name in helpers.items():
            if name == "dlock" and roles[GUARDIAN] in children[pid]:
                roles["front"] = pid
        # The caller's only child besides the elder bystander, which comes first.
        shells = processes.children(self.pid)[1:] if self.plan.form.guards_shell else []
        return roles | {"shell": pid for pid in shells if self._owns(pid)}

    def strike(self, blow: str, number: int, role: str) -> bool:
        """Returns whether there was such a process to signal."""
        with self._striking:
            pid = self.roles().get(role)
            if pid is None or not processes.send(pid, number):
                return False
            self.blow = blow
            return True

    def finish(self, patience: float = PATIENCE) -> None:
        """Waits for all of it to end, and notes in `job` what the checker needs."""
        job, deadline = self.job, time.monotonic() + patience
        _await_end(self.pid, patience)
        while (helpers := self.helpers()) and time.monotonic() < deadline:
            # Not for long, since what has a helper's name may be about to become the job.
            _await_end(min(helpers), 0.25)
        job.wrappers_gone = time.monotonic_ns()
        job.stuck = self._kill_remains() if helpers else []
        try:
            # The end of the input is the bystanders' cue.
            result = self._run.finish(patience=patience)
        except subprocess.TimeoutExpired:
            job.stuck += self._kill_remains()
            result = self._run.finish()
        job.status, job.answers = result.status, result.out.split()
        with self._striking:
            blow = self.blow
        signals = ", ".join([*self.nuisances, blow or "no blow"])
        job.story = f"{self.plan}; {signals}; status {job.status}, stderr {result.err!r}"
        job.has_stored_success = (job.status, result.err, blow) == (0, "", "")
        if rank := re.search(r"started at (\d+) ms", result.err):
            job.rank = int(rank[1])
        job.is_excused = bool(blow) or self.plan.form is Form.NAIVE
        if blow == "kill group":
            job.bystanders = []

    def _owns(self, pid: int) -> bool:
        return self._mark in processes.read(pid, "environ")

    def _kill_remains(self) -> list[str]:
        pids = processes.marked(self._mark)
        names = [f"{processes.name(pid)}[{pid}] in state {processes.state(pid)}" for pid in pids]
        for pid in pids:
            processes.send(pid, signal.SIGKILL)
        return names


def _name(pid: int) -> str:
    """processes.name() at a fraction of its cost, as this is asked of every process very often."""
    with contextlib.suppress(OSError):
        descriptor = os.open(f"/proc/{pid}/comm", os.O_RDONLY)
        try:
            return os.fsdecode(os.read(descriptor, 64)).strip()
        finally:
            os.close(descriptor)
    return ""


def _await_end(pid: int, patience: float) -> None:
    # Not every build of Python has os.pidfd_open. It fails for a process that is being reaped.
    if (descriptor := ctypes.CDLL(None).pidfd_open(pid, 0)) >= 0:
        watched = select.poll()
        watched.register(descriptor, select.POLLIN)
        watched.poll(patience * 1000)
        os.close(descriptor)
