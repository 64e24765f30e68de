"""An operator who freezes locks for a while."""

import threading
import time

from support.runner import Dlock, Result, Run
from torture.checker import Freeze
from torture.plan import UNAVAILABLE


class Freezer:
    def __init__(self, dlock: Dlock) -> None:
        self.dlock = dlock
        self.completed: list[Freeze] = []
        self.problems: list[str] = []
        self._thread = threading.Thread()

    def start(self, key: str, seconds: float) -> None:
        """Does nothing while a lock is frozen, so that the others stay busy."""
        if not self._thread.is_alive():
            self._thread = threading.Thread(target=self._freeze, args=(key, seconds))
            self._thread.start()

    def join(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def _call(self, *words: str) -> Result:
        result = Run(["dlock", *words], env=self.dlock.env, cwd=self.dlock.folder).finish()
        if result.status not in (0, UNAVAILABLE):
            self.problems.append(f"freeze: {words[0]} ended with {result}")
        return result

    def _freeze(self, key: str, seconds: float) -> None:
        began = time.monotonic_ns()
        if self._call("freeze", key, "--note=torture").status == 0:
            returned, returned_us = time.monotonic_ns(), time.time_ns() // 1000
            time.sleep(seconds)
            self.completed.append(Freeze(key, began, returned, returned_us, time.monotonic_ns()))
        while self._call("thaw", key).status == UNAVAILABLE:
            pass
