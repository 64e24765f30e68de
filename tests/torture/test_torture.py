"""Short rounds of torture, and proof that its checker can fail."""

import subprocess
import sys

import pytest

from support import build
from torture.checker import Job, check, read_signs


def torture(*words):
    command = [sys.executable, "-B", "-m", "torture", *map(str, words)]
    return subprocess.run(command, cwd=build.ROOT / "tests", capture_output=True, text=True)


@pytest.mark.parametrize(
    "store, faults",
    [
        ("redis", 100),
        ("local", 30),
        ("postgres", 40),
        ("zookeeper", 20),
        ("sentinel", 1),
        ("cluster", 1),
    ],
)
def test_a_short_round(store, faults):
    result = torture("--store", store, "--faults", faults)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_plain_set_nx_wrapper_is_caught():
    result = torture("--naive", "--faults", 60)
    assert (
        result.returncode == 1
        and " overlaps" in result.stdout
        and " 0 overlaps" not in result.stdout
    ), result


def judge(first, second, log):
    jobs = {"a": first, "b": second}
    read_signs(jobs, log.split(","))
    findings = check(jobs)
    return len(findings.overlaps_ms), [problem.split(":")[0] for problem in findings.problems]


def test_the_checker_sees_each_kind_of_breach():
    job = lambda kind="write", **more: Job(["k"], kind, **more)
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
