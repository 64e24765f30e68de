"""Whichever system call fails, the job either never starts or is guarded."""

import sys

import pytest

from support import build
from support.call_sweep import SCENARIOS
from support.namespace import CONTAINER, INIT

pytestmark = pytest.mark.plain

SHARES = [pytest.param(f"--half={half}", marks=pytest.mark.long) for half in (0, 1)]
SHARES.append("--sample=10")


@pytest.mark.parametrize("share", SHARES)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_failing_call_leaves_no_job_unguarded(dlock, programs, scenario, share):
    # The sweep is also the bystander: it is dlock's ancestor, and must survive.
    sweep = [sys.executable, "-Bm", "support.call_sweep", scenario, dlock.url, programs, share]
    run = dlock.spawn(*CONTAINER, *INIT, *sweep, env={"PYTHONPATH": str(build.ROOT / "tests")})
    result = run.finish(patience=900)
    print(result.out)
    assert result.status == 0 and not result.err, result.err
