"""Injects faults into contending runs, and checks that no two jobs ever overlapped."""

import argparse
import math
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from support import build
from torture.arena import STORES, Arena, Report
from torture.failover import run_failovers
from torture.faults import Saboteur


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/torture", description=__doc__)
    parser.add_argument("--store", choices=STORES, default="redis")
    parser.add_argument(
        "--faults", type=int, default=500, help="on sentinel and cluster, failovers"
    )
    parser.add_argument(
        "--seconds", type=float, default=900, help="stop, and fail, after this long"
    )
    parser.add_argument("--seed", type=int, default=1, help="fixes the choices, not the timing")
    parser.add_argument("--arenas", type=int, default=1, help="stores to attack side by side")
    parser.add_argument(
        "--destroy",
        action="store_true",
        help="DEL, FLUSHALL and eviction instead; their overlaps are reported, and are no failure",
    )
    parser.add_argument(
        "--naive", action="store_true", help="attack a SET NX wrapper, which must fail"
    )
    options = parser.parse_args()
    if (options.destroy or options.naive) and options.store != "redis":
        parser.error("--destroy and --naive need --store redis")
    return options


def attack(options: argparse.Namespace, number: int) -> Report:
    count = math.ceil(options.faults / options.arenas)
    with build.programs() as programs:
        with Arena(options.store, programs, f"{options.seed}/{number}", options.naive) as arena:
            deadline = time.monotonic() + options.seconds
            arena.start()
            if arena.deployment:
                run_failovers(arena, arena.deployment, count, deadline)
            else:
                Saboteur(arena, options.destroy).run(count, deadline)
            return arena.reckon()


def main() -> int:
    options = parse_options()
    began, report = time.monotonic(), Report()
    with ThreadPoolExecutor(options.arenas) as pool:
        for part in pool.map(lambda number: attack(options, number), range(options.arenas)):
            report.add(part)
    if report.faults.total() < options.faults or report.jobs == 0:
        report.problems.append("incomplete: too few faults were injected, or no job ran")

    for name, count in sorted(report.faults.items()):
        print(f"{count:7}  {name}")
    print(
        "exit statuses:",
        ", ".join(f"{count} x {s}" for s, count in sorted(report.statuses.items())),
    )
    for problem in report.problems[:20]:
        print(problem)
    print(
        f"{options.store}, seed {options.seed}, {time.monotonic() - began:.0f} s:",
        f"{report.faults.total()} faults, {report.jobs} jobs, {len(report.overlaps_ms)} overlaps",
        f"(longest {max(report.overlaps_ms, default=0):.1f} ms), {len(report.problems)} other problems",
    )
    return int(bool(report.problems or (report.overlaps_ms and not options.destroy)))


if __name__ == "__main__":
    sys.exit(main())
