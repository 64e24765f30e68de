"""Injects faults into contending runs, and checks for overlaps, survivors and dead bystanders."""

import argparse
import functools
import itertools
import math
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from support import build
from torture.arena import STORES, Arena
from torture.checker import Findings
from torture.failover import run_failovers
from torture.faults import Saboteur

TRAITS = ["run", "acquire", "locked", "leftovers", "low limit", "hidepid", "scheduled"]
TRAITS += ["pool", "superseding", "dedupe key"]
EXAMPLES = 8  # of each kind of breach


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/torture", description=__doc__)
    parser.add_argument("--store", choices=STORES, default="redis")
    parser.add_argument(
        "--faults",
        type=int,
        default=500,
        help="on sentinel, cluster and postgres-standby, failovers",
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
    parser.add_argument(
        "--offers", action="store_true", help="mostly hit waiters as the lock is handed to them"
    )
    options = parser.parse_args()
    if (options.destroy or options.naive or options.offers) and options.store != "redis":
        parser.error("--destroy, --naive and --offers need --store redis")
    return options


def attack(options: argparse.Namespace, number: int) -> tuple[Counter[str], Findings]:
    count = math.ceil(options.faults / options.arenas)
    with build.programs() as programs:
        with Arena(options.store, programs, f"{options.seed}/{number}", options.naive) as arena:
            deadline = time.monotonic() + options.seconds
            arena.scene.store_may_forget = options.destroy or bool(arena.deployment)
            arena.scene.repertoire.favours_offers = options.offers
            arena.start()
            if arena.deployment:
                run_failovers(arena, arena.deployment, count, deadline)
            else:
                Saboteur(arena, options.destroy).run(count, deadline)
            findings = arena.reckon()
            return arena.tally(), findings


def print_details(faults: Counter[str], findings: Findings, shows_overlaps: bool) -> None:
    for name, count in sorted(faults.items()):
        print(f"{count:7}  {name}")
    print("exit statuses:", ", ".join(f"{n} x {s}" for s, n in sorted(findings.statuses.items())))
    print("jobs that ran:", ", ".join(f"{findings.traits[trait]} {trait}" for trait in TRAITS))
    starts = sorted(findings.starts_per_tick.items())
    print("ticks:", ", ".join(f"{ticks} with {count} starts" for count, ticks in starts))
    print("bystanders checked:", findings.bystanders)
    breaches = findings.problems + findings.overlaps * shows_overlaps
    for kind, alike in itertools.groupby(sorted(breaches), lambda text: text.partition(":")[0]):
        examples = list(alike)
        print(*examples[:EXAMPLES], sep="\n")
        if len(examples) > EXAMPLES:
            print(f"{kind}: and {len(examples) - EXAMPLES} more")


def main() -> int:
    options = parse_options()
    began, faults, findings = time.monotonic(), Counter[str](), Findings()
    # Processes, so that one arena's proxies never wait for another's turn in the interpreter.
    with ProcessPoolExecutor(options.arenas, multiprocessing.get_context("fork")) as pool:
        for applied, found in pool.map(functools.partial(attack, options), range(options.arenas)):
            faults += applied
            findings.add(found)
    if faults.total() < options.faults or findings.jobs == 0:
        findings.problems.append("incomplete: too few faults were injected, or no job ran")

    if options.offers and not any(name.endswith("at an offer") for name in faults):
        findings.problems.append("incomplete: no fault hit an offer")

    print_details(faults, findings, shows_overlaps=not options.destroy)
    overlaps = findings.overlaps_ms
    print(
        f"{options.store}, seed {options.seed}, {time.monotonic() - began:.0f} s:",
        f"{faults.total()} faults, {findings.jobs} jobs, {len(overlaps)} overlaps",
        f"(longest {max(overlaps, default=0):.1f} ms), {len(findings.problems)} other problems",
    )
    return int(bool(findings.problems or (overlaps and not options.destroy)))


if __name__ == "__main__":
    sys.exit(main())
