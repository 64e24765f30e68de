"""Waiting for conditions."""

import time
from collections.abc import Callable

PATIENCE = 30.0  # seconds; only a failing test waits this long


def until[T](condition: Callable[[], T | None], what: str = "", patience: float = PATIENCE) -> T:
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    pause = 0.002
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what or condition}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def throughout(seconds: float, condition: Callable[[], object]) -> None:
    """Asserts, again and again, that a condition stays true while a lease or an outage passes."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition()
        time.sleep(0.05)
    assert condition()
