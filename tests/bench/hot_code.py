"""Lists the code that usual runs execute, in the order in which they first do.

Every function gets a breakpoint that fires once in each process. It needs x86-64.
"""

import ctypes
import os
import re
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from support import build
from support.redis import Redis
from support.runner import Dlock

PROGRAM = build.DIST / "dlock-linux-amd64"
LINK_MAP = build.ROOT / "build/release/amd64/link.map"

TRACEME, PEEKUSER, POKEUSER, CONT, DETACH, SETOPTIONS = 0, 3, 6, 7, 17, 0x4200
FOLLOW_FORKS_THREADS_AND_EXECS, EXEC_EVENT, ANY_CHILD = 0x1E, 4, 0x40000000
INSTRUCTION_POINTER, BREAKPOINT = 16 * 8, b"\xcc"
# A name's start stands for all that have it, which brings in a few cold ones.
LONGEST_NAME = 64

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


def entry_points() -> Iterator[tuple[int, str]]:
    """With the function's own section, or else the member of the library that has it."""
    text = LINK_MAP.read_text().partition("Linker script and memory map")[2]
    section = r"^ \.text(\S*)\s+0x(\w+)\s+0x(\w+) (\S+)\n((?: +0x\w+ +[^\s0].*\n)*)"
    for name, address, size, origin, symbols in re.findall(section, text, re.M):
        member = re.search(r"(lib(?:c|hiredis)\.a)\((.*)\)", origin)
        if member and name != ".unlikely" and int(size, 16):
            # Which of these a run takes depends on the processor.
            stem = re.sub(r"-(evex|avx|sse|erms).*", "-*", member[2])
            for entry in [address, *re.findall(r"^ +0x(\w+)", symbols, re.M)]:
                yield int(entry, 16), f"{member[1]}:{stem}"
        elif name.startswith("._") and int(size, 16):
            yield int(address, 16), name[1:].partition(".")[0][:LONGEST_NAME]


def trace(words: list[str], env: dict[str, str], points: dict[int, str]) -> Iterator[str]:
    if (front := os.fork()) == 0:
        ptrace(TRACEME, 0, 0, 0)
        os.execve(PROGRAM, ["dlock", *words], env)
    os.waitpid(front, 0)
    ptrace(SETOPTIONS, front, 0, FOLLOW_FORKS_THREADS_AND_EXECS)
    with open(f"/proc/{front}/mem", "r+b", buffering=0) as memory:
        code = {address: os.pread(memory.fileno(), 1, address) for address in points}
        for address in points:
            os.pwrite(memory.fileno(), BREAKPOINT, address)
    ptrace(CONT, front, 0, 0)
    while True:
        pid, status = os.waitpid(-1, ANY_CHILD)
        if not os.WIFSTOPPED(status):
            if pid == front:
                return
            continue
        number, address = os.WSTOPSIG(status), ptrace(PEEKUSER, pid, INSTRUCTION_POINTER, 0) - 1
        if number == signal.SIGTRAP and status >> 16 == 0 and address in points:
            with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
                os.pwrite(memory.fileno(), code[address], address)
            ptrace(POKEUSER, pid, INSTRUCTION_POINTER, address)
            yield points[address]
        is_ours = number in (signal.SIGTRAP, signal.SIGSTOP)
        ptrace(DETACH if status >> 16 == EXEC_EVENT else CONT, pid, 0, 0 if is_ours else number)


def main() -> None:
    points, names = dict(entry_points()), list[str]()
    with Redis() as redis, build.programs() as programs, Dlock(redis.url, programs) as dlock:
        redis.await_maturity()
        env = {name: dlock.env[name] for name in ("PATH", "HOME")}
        for url in (redis.url, f"local:{dlock.folder}/locks"):
            job = ["-u", url, "-n", "job"]
            dlock(*job, "true").succeeds()
            names += trace([*job, "--", "true"], env, points)
            dlock.start(*job, "-c", "echo 1; sleep 2").await_start()
            for strategy in ("fail-fast", "keep-trying"):
                words = [*job, "-q", "-t", "fair", "--strategy", strategy, "--", "sleep", "0.1"]
                names += trace(words, env, points)
    Path(sys.argv[1]).write_text("".join(f"{name}\n" for name in dict.fromkeys(names)))


if __name__ == "__main__":
    main()
