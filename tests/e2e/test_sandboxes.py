"""The promises hold under gVisor and qemu-user, which have no subreapers."""

import os
import platform
import signal
import sys

import pytest

from support import build, gvisor
from support.namespace import INIT
from support.waiting import until

# Neither can run a sanitizer's build.
pytestmark = pytest.mark.plain

# Tests of the other files, which are run again.
UNDER_GVISOR = {
    "transparency": [
        "test_statuses_pass_through",
        "test_death_by_a_signal_is_passed_on_as_such",
        "test_binary_data_passes_unchanged",
        "test_arguments_arrive_byte_for_byte",
        "test_each_signal_reaches_the_job_once_and_the_lock_stays",
    ],
    "stopping": [
        "test_a_cut_off_job_is_dead_before_the_next_starts",
        "test_a_deleted_lock_leaves_no_survivor",
        "test_killing_a_wrapper_kills_the_tree_and_frees_the_lock",
        "test_so_it_does_with_nested_runs_on_every_store",
        "test_a_stopped_wrapper_keeps_the_job_protected",
        "test_stopped_wrappers_still_meet_the_deadline",
        "test_renewal_goes_on_while_the_job_cleans_up",
        "test_max_runtime_stops_a_hung_tree_and_frees_the_lock",
    ],
    "signals": ["test_one_signal_to_the_group_reaches_the_job_once"],
    "revocation": [
        "test_the_grace_outlasts_the_lease_and_the_job_is_told_who_and_why",
        "test_no_setting_lets_a_revoked_job_overlap",
    ],
    "leftovers": [
        "test_background_processes_keep_the_lock_but_not_the_caller",
        "test_leftovers_are_stopped_when_the_lock_is_lost",
        "test_leftovers_kill_stops_daemons_too",
        "test_leftovers_do_not_outlive_a_killed_helper",
    ],
    "nesting": [
        "test_siblings_exclude_each_other",
        "test_the_lock_is_held_until_the_last_nested_run_ends",
    ],
    "shell": [
        "test_a_block_is_held_renewed_and_released",
        "test_on_loss_a_script_and_its_children_are_stopped",
        "test_a_script_is_dead_before_the_next_holder_starts",
        "test_on_loss_a_locked_function_is_stopped_and_its_caller_told",
    ],
}
UNDER_QEMU = {
    "transparency": ["test_statuses_pass_through", "test_binary_data_passes_unchanged"],
    "stopping": [
        "test_a_deleted_lock_leaves_no_survivor",
        "test_killing_a_wrapper_kills_the_tree_and_frees_the_lock",
    ],
}


def pytest_command(file, tests):
    path = build.ROOT / "tests" / "e2e" / f"test_{file}.py"
    # gVisor lacks the open file description locks of local:, and its root may not change user.
    options = [
        "-q",
        "--tb=short",
        "-k",
        "not (local or postgres or zookeeper or etcd or kubernetes or nobody)",
    ]
    return [sys.executable, "-Bm", "pytest", *options, *(f"{path}::{test}" for test in tests)]


def assert_tests_pass(run):
    result = run.finish(patience=300)
    assert result.status == 0, result.out + result.err


@pytest.mark.parametrize("file", UNDER_QEMU)
def test_under_qemu_user(dlock, file):
    emulated = f'#!/bin/sh\nexec qemu-{platform.machine()} {dlock.path} "$@"\n'
    dlock.write("build/dlock", emulated, 0o755)
    dlock.write("build/tests/life", build.LIFE.read_bytes(), 0o755)
    env = {"DLOCK_BUILD": str(dlock.folder / "build")}
    assert_tests_pass(dlock.spawn(*pytest_command(file, UNDER_QEMU[file]), env=env))


if os.geteuid() == 0 or os.environ.get("CI") == "true":

    @pytest.mark.parametrize("file", UNDER_GVISOR)
    @pytest.mark.long
    def test_under_gvisor(dlock, file):
        dlock.env |= {"DLOCK_BUILD": str(build.BUILD), "PYTHONPATH": str(build.ROOT / "tests")}
        # System calls are so slow here that on a busy machine a kill can outlast a 0.2 s margin.
        dlock.env["DLOCK_TEST_SHORT_LEASE"] = "5s"
        command = [*pytest_command(file, UNDER_GVISOR[file]), "-p", "support.gvisor"]
        assert_tests_pass(gvisor.start(dlock, *INIT, *command))

    @pytest.mark.long
    def test_hundreds_of_orphans_are_stopped_under_gvisor(dlock):
        script = "for i in $(seq 700); do (sleep 600 &); [ $((i % 35)) != 0 ] || echo; done"
        run = gvisor.start(dlock, *INIT, dlock.path, "-n", "job", "-c", script + "; sleep 600")
        assert [run.line() for _ in range(20)] == [""] * 20
        dlock("release", "--force", "--now", "job").succeeds()
        run.ends().fails(76, "was revoked")

    def test_as_gvisors_pid_one(dlock, redis):
        def start(script, *words):
            words = ["-n", "job", "--grace", "50ms", *words, "-c", script]
            return gvisor.start(dlock, dlock.path, *words)

        result = start("(true &); cat; echo $DLOCK_KEY >&2; exit 3").finish(b"text")
        assert (result.status, result.out, result.err) == (3, "text", "lock:job\n")

        assert start("kill -TERM 1; exec sleep 600").ends().status == 128 + signal.SIGTERM
        assert not dlock.is_held()

        run = start("life log A 600000 tree stubborn")
        until(dlock.lines)
        redis("DEL", "lock:job")
        run.ends().fails(76, "was lost")

        # The sandbox ends with dlock, so the success must be in the store by then.
        once = ["setsid life log A 600000 stubborn & sleep 600 & echo ran", "--dedupe", "1h"]
        assert [start(*once).finish().succeeds() for _ in range(2)] == ["ran\n", ""]
        assert not dlock.is_held()
