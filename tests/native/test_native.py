"""Runs the Catch2 programs, with the servers that they need."""

import os
import subprocess

from conftest import STORES
from support import build


def run_catch(program, env):
    words = [build.BUILD / "tests" / program]
    result = subprocess.run(words, env=os.environ | env, capture_output=True, timeout=600)
    report = os.fsdecode(result.stdout + result.stderr)
    assert result.returncode == 0 and "All tests passed" in report, report


def test_unit():
    run_catch("unit", {})


def test_conformance(fresh_url):
    run_catch("conformance", {f"DLOCK_TEST_URL_{store}": fresh_url(store) for store in STORES})
