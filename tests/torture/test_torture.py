"""Short rounds of torture, and one that must fail."""

import subprocess
import sys

import pytest

from conftest import SERVERS, marks_of
from support import build


def torture(*words):
    command = [sys.executable, "-B", "-m", "torture", *map(str, words)]
    return subprocess.run(command, cwd=build.ROOT / "tests", capture_output=True, text=True)


@pytest.mark.parametrize(
    "store, faults",
    [
        ("redis", 100),
        ("local", 30),
        ("postgres", 40),
        *(
            pytest.param(store, 20, marks=marks_of(store))
            for store in SERVERS
            if store not in ("redis", "postgres")
        ),
        pytest.param("sentinel", 1, marks=pytest.mark.plain),
        pytest.param("cluster", 1, marks=pytest.mark.plain),
        pytest.param("postgres-standby", 2, marks=[pytest.mark.plain, pytest.mark.long]),
    ],
)
def test_a_short_round(store, faults):
    result = torture("--store", store, "--faults", faults)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.plain
def test_a_short_round_of_faults_at_hand_overs():
    result = torture("--offers", "--faults", 60)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.plain
def test_a_plain_set_nx_wrapper_is_caught():
    result = torture("--naive", "--faults", 30)
    assert (
        result.returncode == 1
        and " overlaps" in result.stdout
        and " 0 overlaps" not in result.stdout
    ), result
