"""Looking at processes through /proc."""

import contextlib
import os
from pathlib import Path


def read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except OSError:
        return ""


def state(pid: int) -> str:
    return read(pid, "stat").rpartition(") ")[2][:1]


def is_alive(pid: int) -> bool:
    return state(pid) not in ("", "Z", "X")


def name(pid: int) -> str:
    return read(pid, "comm").strip()


def children(pid: int) -> list[int]:
    return [int(word) for word in read(pid, f"task/{pid}/children").split()]


def descriptors(pid: int) -> dict[int, str]:
    found = {}
    with contextlib.suppress(OSError):
        for entry in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                found[int(entry)] = os.readlink(f"/proc/{pid}/fd/{entry}")
    return found


def working_directory(pid: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/cwd")
    except OSError:
        return ""


def marked(mark: str) -> list[int]:
    """The live processes that were started with this text in their environment."""
    pids = (int(entry) for entry in os.listdir("/proc") if entry.isdigit())
    return [pid for pid in pids if mark in read(pid, "environ") and is_alive(pid)]


def send(pid: int, signal: int) -> bool:
    try:
        os.kill(pid, signal)
    except ProcessLookupError:
        return False
    return True
