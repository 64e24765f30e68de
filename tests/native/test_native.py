"""Runs each case of the Catch2 programs, with the servers that it needs."""

import os
import subprocess
from xml.etree import ElementTree

import pytest

from conftest import LEFT_OUT, STORES
from support import build
from support.certificates import trust_for
from support.redis import Redis


def cases_of(program):
    path = build.BUILD / "tests" / program
    listing = subprocess.run([path, "--list-tests", "--reporter=xml"], capture_output=True).stdout
    if listing.startswith(b"<"):
        names = [name.text for name in ElementTree.fromstring(listing).iter("Name")]
    else:  # Catch2 before version 3
        listing = subprocess.run([path, "--list-test-names-only"], capture_output=True).stdout
        names = listing.decode().splitlines()
    assert names
    return names


def run_case(program, name, env):
    words = [build.BUILD / "tests" / program, name.replace(",", "\\,")]
    result = subprocess.run(words, env=os.environ | env, capture_output=True, timeout=600)
    report = os.fsdecode(result.stdout + result.stderr)
    assert result.returncode == 0 and " in 1 test case" in report, report


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.plain] * ("two years" in name))
        for name in cases_of("unit")
    ],
)
def test_unit(name):
    run_case("unit", name, {})


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.watchdog] * ("watchdog" in name))
        for name in cases_of("conformance")
    ],
)
def test_conformance(fresh_url, name):
    env = {"DLOCK_TEST_LEFT_OUT": " ".join(LEFT_OUT)}
    for store in STORES:
        url = fresh_url(store)
        env |= {f"DLOCK_TEST_URL_{store}": url} | trust_for(url)
    run_case("conformance", name, env)


@pytest.mark.plain
def test_the_rules_agree_where_redis_keeps_copies_of_its_marks(fresh_url, own):
    server = own(Redis("--maxmemory-policy", "volatile-lru"))
    urls = {"DLOCK_TEST_URL_redis": server.url, "DLOCK_TEST_URL_local": fresh_url("local")}
    run_case("conformance", "the rules in Lua and in C++ agree", urls | {"DLOCK_TEST_SEEDS": "50"})
