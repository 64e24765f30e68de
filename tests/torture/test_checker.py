"""Proof that the checker can fail, for each kind of breach."""

from torture.checker import Freeze, Job, Revocation, check, read_signs
from torture.plan import Form, Plan


def job(kind="write", **more):
    return Job(["k"], kind, **more)


def judge(first, second, log, *revocations):
    jobs = {"a": first, "b": second}
    read_signs(jobs, log.split(","))
    findings = check(jobs, revocations)
    return len(findings.overlaps_ms), [problem.split(":")[0] for problem in findings.problems]


def test_overlaps_tokens_slots_and_survivors():
    interleaved = "a 1 -1 10,b 2 -1 20,a 1 -1 30"
    assert judge(job(), job(), "a 1 -1 10,b 2 -1 20") == (0, [])
    assert judge(job("read"), job("read"), interleaved) == (0, [])
    assert (
        judge(job("read"), job(), interleaved)
        == judge(job(), Job(["x", "k"], "read"), interleaved)
        == (1, [])
    )
    assert judge(job(), job(), "a 2 -1 10,b 2 -1 20") == (0, ["token"])
    assert judge(job(wrappers_gone=5), job(), "a 1 -1 10") == (0, ["survivor"])
    assert judge(job(permits=2), job(permits=2), "a 1 0 10,b 2 0 20,a 1 0 30") == (1, [])
    assert judge(job(permits=2), job(permits=2), "a 1 0 10,b 2 2 20,a 1 0 30") == (0, ["slot"])


def test_a_job_that_outlives_its_revocation():
    log = "a 1 -1 10,a 1 -1 30"
    assert judge(job(), job(), log, Revocation("k", 15, 25)) == (0, ["revocation"])
    for harmless in (Revocation("k", 15, 35), Revocation("k", 5, 25), Revocation("x", 15, 25)):
        assert judge(job(), job(), log, harmless) == (0, [])


def test_dead_bystanders_and_processes_that_never_end():
    def watched(*answers, **more):
        return job(status=0, bystanders=["x", "y"], answers=list(answers), **more)

    assert judge(watched("y", "x"), job(), "a 1 -1 10") == (0, [])
    assert judge(watched("x"), job(), "a 1 -1 10") == (0, ["bystander"])
    assert judge(watched("x", is_excused=True), job(), "a 1 -1 10") == (0, ["bystander"])
    assert judge(job(stuck=["lock-deputy"]), job(), "a 1 -1 10") == (0, ["stuck"])


def test_statuses_that_belie_what_happened():
    def is_accepted(plan, status, has_run):
        planned = plan.job()
        planned.status, planned.first = status, 10 if has_run else None
        return not check({"a": planned}).problems

    def accepted(plan, has_run):
        return [status for status in range(256) if is_accepted(plan, status, has_run)]

    assert accepted(Plan(Form.RUN), has_run=True) == [0, 76]
    assert accepted(Plan(Form.RUN), has_run=False) == [69, 75, 76]
    assert accepted(Plan(Form.RUN, descriptor_limit=9), has_run=True) == [0, 76]
    assert accepted(Plan(Form.RUN, descriptor_limit=9), has_run=False) == [69, 75, 76, 125, 127]
    assert accepted(Plan(Form.LOCKED), has_run=True) == [0, 76, 137]
    assert accepted(Plan(Form.LOCKED, hides_pids=True), has_run=True) == []
    assert accepted(Plan(Form.LOCKED, hides_pids=True), has_run=False) == [64]


def test_only_jobs_that_ran_are_counted():
    plans = {"a": Plan(Form.LOCKED, manner=["leave"]), "b": Plan(Form.RUN, descriptor_limit=9)}
    jobs = {label: plan.job() for label, plan in plans.items()}
    read_signs(jobs, ["a 1 -1 10"])
    assert check(jobs).traits == {"locked": 1, "leftovers": 1}


def test_starts_for_a_tick():
    log = "a 1 -1 10,b 2 -1 20"
    assert judge(job(tick=1), job(tick=2), log) == (0, [])
    assert judge(job(tick=1), job(tick=1, attempts=2), log) == (0, [])
    assert judge(job(tick=1), job(tick=1), log) == (0, ["tick"])
    assert judge(job(tick=2), job(tick=1), log) == (0, ["tick"])
    assert judge(job(tick=1, has_stored_success=True), job(tick=1, attempts=2), log) == (
        0,
        ["tick"],
    )
    twice = {"a": job(tick=1, began=5), "b": job(tick=1)}
    read_signs(twice, log.split(","))
    assert not check(twice, resets=[(12, 15)]).problems
    assert check(twice, resets=[(1, 2), (25, 30)]).problems


def test_stale_deploys_wrong_skips_and_starts_under_a_freeze():
    log = "a 1 -1 10,b 2 -1 20"
    assert judge(job(rank=5), job(rank=6), log) == (0, [])
    assert judge(job(rank=6), job(rank=5), log) == (0, ["supersede"])

    skipped = job(dedupe_key="A", status=0, refusals={0}, began=30, wrappers_gone=40)
    assert judge(job(dedupe_key="A"), skipped, "a 1 -1 10") == (0, [])
    assert judge(job(dedupe_key="B"), skipped, "a 1 -1 10") == (0, ["dedupe"])

    pools = lambda: (Job(["k", "x"], "write", is_pool=True) for _ in range(2))
    assert judge(*pools(), "a 1 -1 10 7 k,b 2 -1 20 8 x,a 1 -1 30 7 k") == (0, [])
    assert judge(*pools(), "a 1 -1 10 7 k,b 2 -1 20 8 k,a 1 -1 30 7 k") == (1, [])

    def breaches(**more):
        return len(check({"a": job(**more)}, freezes=[Freeze("k", 5, 10, 100, 30)]).problems)

    assert breaches(began=15, first=20) == breaches(token=101, first=20) == 1
    assert breaches(began=15, first=35) == breaches(token=99, first=20) == 0
