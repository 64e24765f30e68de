"""Reads the jobs' signs of life for anything that a lock should have prevented."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Job:
    keys: list[str]
    kind: str
    permits: int = 0
    wrappers_gone: int | None = None  # all times are nanoseconds of the monotonic clock
    first: int | None = None
    last: int = 0
    token: int = -1  # of the first key
    slot: int = -1


@dataclass
class Findings:
    jobs: int = 0
    overlaps_ms: list[float] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read_signs(jobs: dict[str, Job], log: Iterable[str]) -> None:
    for line in log:
        label, token, slot, time = line.split()[:4]
        job = jobs[label]
        job.token, job.slot = int(token), int(slot)
        job.first = min(job.first or int(time), int(time))
        job.last = max(job.last, int(time))


def check(jobs: dict[str, Job]) -> Findings:
    started = sorted((job.first, label) for label, job in jobs.items() if job.first)
    findings = Findings(len(started))
    # For each resource and each kind of user: the latest sign, and the highest token.
    latest: dict[tuple[str, int, bool], int] = defaultdict(int)
    highest: dict[tuple[str, int, bool], int] = defaultdict(lambda: -1)
    for first, label in started:
        job = jobs[label]
        reads = job.kind == "read"
        if job.wrappers_gone and job.last > job.wrappers_gone:
            findings.problems.append(f"survivor: job {label} outlived dlock")
        if job.permits and not 0 <= job.slot < job.permits:
            findings.problems.append(f"slot: job {label} had slot {job.slot} of {job.permits}")
        for key in job.keys:
            rivals = [(key, job.slot, False)] + [(key, job.slot, True)] * (not reads)
            if (end := max(latest[rival] for rival in rivals)) > first:
                findings.overlaps_ms.append((min(end, job.last) - first) / 1e6)
            own = (key, job.slot, reads)
            latest[own] = max(latest[own], job.last)
            if key == job.keys[0] and job.token >= 0:
                if job.token <= max(highest[rival] for rival in rivals):
                    findings.problems.append(
                        f"token: job {label} got {job.token}, after a higher one"
                    )
                highest[own] = max(highest[own], job.token)
    return findings
