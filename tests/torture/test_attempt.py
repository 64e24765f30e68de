"""Each form of contender runs its job, and what a bad dlock does to one reaches the checker."""

import pytest

from torture import commands
from torture.attempt import Attempt
from torture.checker import check, read_signs
from torture.plan import FORM_WEIGHTS, Form, Plan


def carry_out(dlock, plan, **patience):
    dlock.write("log", "", mode=0o666)
    attempt = Attempt(dlock, dlock.url, plan, "a")
    attempt.finish(**patience)
    read_signs({"a": attempt.job}, dlock.lines())
    return check({"a": attempt.job})


def calm(form, **more):
    """A lease that no busy machine lets lapse."""
    return Plan(form, lease_ms=30000, span_ms=20, **more)


@pytest.mark.parametrize("form", FORM_WEIGHTS, ids=lambda form: form.name)
@pytest.mark.parametrize("shell, manner", [("sh", "orphan leave"), ("bash", "tree")])
def test_each_form_runs_its_job(dlock, form, shell, manner):
    findings = carry_out(dlock, calm(form, shell=shell, manner=manner.split(), descriptor_limit=48))
    assert (findings.jobs, findings.statuses, findings.problems) == (1, {0: 1}, [])


def test_a_job_runs_under_hidepid(dlock):
    if not commands.can_hide_pids():
        pytest.skip("mounting a /proc needs root")
    plan = calm(Form.RUN_BY_EXEC, manner=["orphan", "leave", "undumpable"], hides_pids=True)
    findings = carry_out(dlock, plan)
    assert (findings.traits["hidepid"], findings.problems) == (1, [])


def breaches_of(dlock, impostor, **patience):
    """With this shell text in dlock's place. Its process group holds only the attempt."""
    path = dlock.write("bin/dlock", f"#!/bin/sh\n{impostor}\n", mode=0o755)
    dlock.env["PATH"] = f"{path.parent}:{dlock.env['PATH']}"
    findings = carry_out(dlock, calm(Form.RUN_BY_EXEC), **patience)
    return [problem.partition(" (")[0] for problem in findings.problems]


def test_a_dlock_that_signals_its_process_group_is_caught(dlock):
    impostor = "life log a 0; trap '' TERM; kill -TERM 0"
    assert breaches_of(dlock, impostor) == ["bystander: elder, neighbour died"]


def test_a_dlock_that_leaves_its_job_behind_is_caught(dlock):
    impostor = "{ sh -c 'read -r _; life log a 0' <&3 & } 3<&0"
    [breach] = breaches_of(dlock, impostor)
    assert breach.startswith("survivor:")


def test_a_dlock_that_never_ends_is_caught(dlock):
    assert breaches_of(dlock, "kill -STOP $$", patience=2)[0].startswith("stuck:")
