"""An operator who takes locks away with `release --force`."""

import json
import threading
import time

from support.runner import Dlock, Run
from torture.checker import Revocation
from torture.plan import SCHEDULED, UNAVAILABLE

WAIT = 40  # seconds, far beyond any grace or lease here: to wait in vain is to find a stuck lock


class Revoker:
    def __init__(self, dlock: Dlock) -> None:
        self.dlock = dlock
        self.applied: list[str] = []  # the faults that met a holder
        self.completed: list[Revocation] = []
        self.resets: list[tuple[int, int]] = []  # when ticks may have been forgotten
        self.restarts: list[tuple[int, int]] = []
        self.problems: list[str] = []
        self._trusts_store_from = 0
        self._threads: dict[str, threading.Thread] = {}

    def start(self, key: str, skips_grace: bool) -> None:
        """Does nothing while the last revocation of that key is under way."""
        if key not in self._threads or not self._threads[key].is_alive():
            self._threads[key] = threading.Thread(target=self._revoke, args=(key, skips_grace))
            self._threads[key].start()

    def distrust_store(self, for_seconds: float) -> None:
        """Just after the store has lost its locks, a job may run although its lock is free."""
        self._trusts_store_from = time.monotonic_ns() + int(for_seconds * 1e9)
        self.resets.append((time.monotonic_ns(), self._trusts_store_from))
        self.restarts.append(self.resets[-1])

    def join(self) -> None:
        for thread in self._threads.values():
            thread.join()

    def _revoke(self, key: str, skips_grace: bool) -> None:
        words = ["dlock", "release", "--force", key, "--json", "--note=torture", f"--wait={WAIT}s"]
        words += ["--now"] * skips_grace
        began = time.monotonic_ns()
        try:
            result = Run(words, env=self.dlock.env, cwd=self.dlock.folder).finish(patience=2 * WAIT)
            holders = json.loads(result.out)["holders"] if result.status == 0 else []
        except Exception as error:
            self.problems.append(f"revocation: release --force failed with {error!r}")
            return
        self.resets += [(began, time.monotonic_ns())] * (key == SCHEDULED)
        if result.status not in (0, UNAVAILABLE):
            self.problems.append(f"revocation: release --force ended with {result}")
        if result.status == 0 and began > self._trusts_store_from:
            self.completed.append(Revocation(key, began, time.monotonic_ns()))
        if holders:
            self.applied.append("revoke now" if skips_grace else "revoke")
