"""Reads the jobs' signs of life for anything that dlock should have prevented."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

# Stores tell their time to the millisecond.
CLOCK_SLACK_MS = 5


@dataclass
class Job:
    keys: list[str]
    kind: str
    permits: int = 0
    tick: int | None = None
    attempts: int = 1
    is_pool: bool = False  # then the log says which of its keys it had
    dedupe_key: str = ""
    traits: list[str] = field(default_factory=list)  # counted in the summary
    endings: set[int] = field(default_factory=lambda: {0})  # the statuses that a job may end with
    refusals: set[int] = field(default_factory=set)  # those which say that it never started
    bystanders: list[str] = field(default_factory=list)

    # What its contender saw. All times are nanoseconds of the monotonic clock.
    status: int | None = None
    began: int = 0
    began_ms: int = 0  # by the wall clock, which is the store's too
    rank: int | None = None  # of a superseding run: when dlock says that it started
    has_stored_success: bool = False
    is_excused: bool = False  # from any particular status
    answers: list[str] = field(default_factory=list)  # the bystanders that lived to the end
    wrappers_gone: int | None = None
    stuck: list[str] = field(default_factory=list)  # the processes that never ended
    story: str = ""

    # What the log says.
    first: int | None = None
    last: int = 0
    token: int = -1  # of the first key
    slot: int = -1


@dataclass
class Revocation:
    """A `release --force` that exited 0, and so said that the holders it found are gone."""

    key: str
    began: int
    returned: int


@dataclass
class Freeze:
    """From the end of a `freeze` that exited 0, until the first `thaw` began."""

    key: str
    began: int
    returned: int
    returned_us: int  # by the wall clock, as tokens are
    thawed: int


@dataclass
class Findings:
    jobs: int = 0
    traits: Counter[str] = field(default_factory=Counter)  # of the jobs that started
    statuses: Counter[int] = field(default_factory=Counter)
    bystanders: int = 0
    starts_per_tick: Counter[int] = field(default_factory=Counter)
    overlaps_ms: list[float] = field(default_factory=list)
    overlaps: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def add(self, other: Findings) -> None:
        self.jobs += other.jobs
        self.traits += other.traits
        self.statuses += other.statuses
        self.bystanders += other.bystanders
        self.starts_per_tick += other.starts_per_tick
        self.overlaps_ms += other.overlaps_ms
        self.overlaps += other.overlaps
        self.problems += other.problems


def read_signs(jobs: dict[str, Job], log: Iterable[str]) -> None:
    for line in log:
        label, token, slot, time, *rest = line.split()
        job = jobs[label]
        job.keys = rest[-1:] if job.is_pool else job.keys
        job.token, job.slot = int(token), int(slot)
        job.first = min(job.first or int(time), int(time))
        job.last = max(job.last, int(time))


def check(
    jobs: dict[str, Job],
    revocations: Iterable[Revocation] = (),
    resets: Sequence[tuple[int, int]] = (),
    freezes: Iterable[Freeze] = (),
    restarts: Sequence[tuple[int, int]] = (),
) -> Findings:
    """In the spans `restarts` the store may have forgotten all, and in `resets` its ticks."""
    findings = Findings()
    for job in jobs.values():
        findings.problems += [f"{breach} ({job.story})" for breach in _breaches(job)]
        findings.statuses.update([] if job.status is None else [job.status])
        findings.bystanders += len(job.bystanders) if job.status is not None else 0
    started = sorted((job for job in jobs.values() if job.first), key=lambda job: job.first or 0)
    findings.jobs = len(started)
    findings.traits.update(trait for job in started for trait in job.traits)
    _check_exclusion(started, findings)
    _check_ticks([job for job in started if job.tick is not None], resets, findings)
    findings.problems += _stale_starts([job for job in started if job.rank], restarts)
    findings.problems += _wrong_skips(jobs.values(), started)
    for freeze in freezes:
        if not _meets(restarts, freeze.began, freeze.thawed):
            findings.problems += _starts_under(freeze, started)
    for revocation in revocations:
        findings.problems += [
            f"revocation: a job outlived release --force {revocation.key} ({job.story})"
            for job in started
            if job.last > revocation.returned
            and (job.first or 0) < revocation.began
            and revocation.key in job.keys
        ]
    return findings


def _meets(spans: Sequence[tuple[int, int]], start: int, end: int) -> bool:
    return any(first <= end and start <= last for first, last in spans)


def _starts_under(freeze: Freeze, started: list[Job]) -> Iterator[str]:
    for job in started:
        is_granted_later = job.began > freeze.returned or (
            freeze.key == job.keys[0] and job.token > freeze.returned_us
        )
        if freeze.key in job.keys and is_granted_later and (job.first or 0) < freeze.thawed:
            yield f"freeze: a job started on the frozen {freeze.key} ({job.story})"


def _stale_starts(started: list[Job], restarts: Sequence[tuple[int, int]]) -> Iterator[str]:
    for index, job in enumerate(started):
        rank, first = job.rank or 0, job.first or 0
        if rank < job.began_ms - CLOCK_SLACK_MS:
            yield f"supersede: a run is ranked before its own start ({job.story})"
        for earlier in started[:index]:
            if (earlier.rank or 0) > rank and not _meets(restarts, earlier.began, first):
                yield f"supersede: a job started after a newer one ({job.story})"


def _wrong_skips(jobs: Iterable[Job], started: list[Job]) -> Iterator[str]:
    """A skip needs a moment, during the run, at which the latest job had the same value."""
    for job in jobs:
        if job.dedupe_key and job.status == 0 and not job.first and not job.is_excused:
            peers = [other for other in started if other.keys[0] == job.keys[0]]
            before = [other for other in peers if (other.first or 0) < job.began][-1:]
            end = job.wrappers_gone or 0
            during = [other for other in peers if job.began <= (other.first or 0) <= end]
            if job.dedupe_key not in [other.dedupe_key for other in before + during]:
                yield f"dedupe: a run was skipped after one with another value ({job.story})"


def _breaches(job: Job) -> Iterator[str]:
    """Those that one job shows by itself."""
    if job.stuck:
        yield f"stuck: {', '.join(job.stuck)} never ended"
    if job.wrappers_gone and job.last > job.wrappers_gone:
        yield f"survivor: a job outlived dlock by {(job.last - job.wrappers_gone) / 1e6:.1f} ms"
    if job.first and job.permits and not 0 <= job.slot < job.permits:
        yield f"slot: a job had slot {job.slot} of {job.permits}"
    if job.status is None:
        return
    if dead := [name for name in job.bystanders if name not in job.answers]:
        yield f"bystander: {', '.join(dead)} died"
    # A job can be stopped before its first sign, but cannot succeed without one.
    allowed = job.endings if job.first else job.refusals | job.endings - {0}
    if job.status not in allowed and not job.is_excused:
        yield f"status: {job.status} for a job that {'ran' if job.first else 'never started'}"


def _check_exclusion(started: list[Job], findings: Findings) -> None:
    # For each resource and each kind of user: the job with the latest sign, and the highest token.
    latest: dict[tuple[str, int, bool], Job] = defaultdict(lambda: Job([], ""))
    highest: dict[tuple[str, int, bool], int] = defaultdict(lambda: -1)
    for job in started:
        first, reads = job.first or 0, job.kind == "read"
        for key in job.keys:
            rivals = [(key, job.slot, False)] + [(key, job.slot, True)] * (not reads)
            before = max((latest[rival] for rival in rivals), key=lambda other: other.last)
            if before.last > first:
                findings.overlaps_ms.append(span := (min(before.last, job.last) - first) / 1e6)
                findings.overlaps.append(
                    f"overlap: {span:.1f} ms on {key}, of ({before.story}) with ({job.story})"
                )
            own = (key, job.slot, reads)
            latest[own] = max(latest[own], job, key=lambda other: other.last)
            if key == job.keys[0] and job.token >= 0:
                if job.token <= max(highest[rival] for rival in rivals):
                    findings.problems.append(
                        f"token: a job got {job.token}, after a higher one ({job.story})"
                    )
                highest[own] = max(highest[own], job.token)


def _check_ticks(started: list[Job], resets: Sequence[tuple[int, int]], findings: Findings) -> None:
    findings.starts_per_tick.update(Counter(job.tick for job in started).values())
    for index, job in enumerate(started):
        forgotten = max((end for start, end in resets if start < (job.first or 0)), default=-1)
        before = [other for other in started[:index] if other.began > forgotten]
        twins = [other for other in before if other.tick == job.tick]
        if len(twins) >= job.attempts:
            findings.problems.append(f"tick: start {len(twins) + 1} for one tick ({job.story})")
        if any(other.has_stored_success for other in twins):
            findings.problems.append(f"tick: a start after its success ({job.story})")
        if any((other.tick or 0) > (job.tick or 0) for other in before):
            findings.problems.append(f"tick: a start after one for a later tick ({job.story})")
