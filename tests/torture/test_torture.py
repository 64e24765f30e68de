"""Short rounds of torture, and one that must fail."""

import subprocess
import sys

import pytest

from conftest import STORES, marks_of
from support import build


def torture(*words):
    command = [sys.executable, "-B", "-m", "torture", *map(str, words)]
    return subprocess.run(command, cwd=build.ROOT / "tests", capture_output=True, text=True)


FAULTS = {store: 20 for store in STORES} | {"redis": 100, "local": 30}
FAULTS |= {"sentinel": 1, "cluster": 1, "postgres-standby": 2}


@pytest.mark.parametrize(
    "store, faults", [pytest.param(*row, marks=marks_of(row[0])) for row in FAULTS.items()]
)
def test_a_short_round(store, faults):
    result = torture("--store", store, "--faults", faults)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.plain
@pytest.mark.wide
def test_a_short_round_of_faults_at_hand_overs():
    result = torture("--offers", "--faults", 60)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.plain
@pytest.mark.wide
def test_a_plain_set_nx_wrapper_is_caught():
    result = torture("--naive", "--faults", 30)
    assert (
        result.returncode == 1
        and " overlaps" in result.stdout
        and " 0 overlaps" not in result.stdout
    ), result
