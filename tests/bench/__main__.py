"""Times dlock beside its peers. Prints a table, and writes the same as JSON."""

import argparse
import dataclasses
import json
import resource
import sys

from bench import breadth, flushing, names, sharing, targets
from bench.harness import Harness, Row
from support import build

SECTIONS = {
    section.__name__: section
    for section in (
        *(targets.wrapping, targets.refusing, targets.memory, targets.round_trips, targets.tls),
        *(targets.contending, targets.queueing, targets.holding, targets.listing, targets.reacting),
        *(targets.burden, targets.handing_over, sharing.sharing, flushing.flushing, names.names),
        *(
            breadth.features,
            breadth.scheduling,
            breadth.deploys,
            breadth.crowds,
            breadth.stores,
            breadth.killing,
        ),
    )
}


def show(rows: list[Row]) -> None:
    for previous, row in zip([None, *rows], rows):
        if previous is None or previous.measure != row.measure:
            print(f"\n{row.measure}")
        verdict = "" if row.met is None else f"{row.target:8} {'met' if row.met else 'MISSED'}"
        digits = 0 if row.value >= 100 or not row.unit else 3 if row.value < 0.1 else 2
        print(
            f"  {row.subject:40}{row.value:9.{digits}f} {row.unit:13}{verdict}".rstrip(), flush=True
        )


def main() -> int:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies runs and durations")
    parser.add_argument("--json", default=str(build.BUILD / "bench.json"), metavar="FILE")
    options = parser.parse_args()
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"no section is named {unknown.pop()}")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with Harness(options.scale) as bench:
        for name in options.sections or SECTIONS:
            done = len(bench.rows)
            SECTIONS[name](bench)
            show(bench.rows[done:])
    with open(options.json, "w") as file:
        json.dump([dataclasses.asdict(row) for row in bench.rows], file, indent=1)
    missed = sum(row.met is False for row in bench.rows)
    print(f"\n{missed} targets missed; the figures are also in {options.json}")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
