"""Processes that outlive the command."""

import json
import signal

import pytest

from support import processes
from support.namespace import CONTAINER
from support.waiting import throughout, until

QUIET = ">/dev/null 2>&1 </dev/null"
INIT = 'eval "$(dlock shell-init sh)"\n'


def test_a_daemon_is_let_go_with_no_descriptor_of_ours(as_anyone):
    as_anyone("-n", "job", "-c", f"setsid sh -c 'sleep 600 &' {QUIET}").succeeds()
    assert not as_anyone.is_held()
    [daemon] = until(lambda: as_anyone.processes("sleep"))
    until(lambda: processes.descriptors(daemon) == dict.fromkeys(range(3), "/dev/null"))


def test_background_processes_keep_the_lock_but_not_the_caller(anywhere):
    result = anywhere("-n", "job", "--lease", "2s", "-c", f"sleep 600 {QUIET} & exit 3")
    [leftover] = anywhere.processes("sleep")
    result.fails(3, f"sleep[{leftover}]", "--leftovers")
    until(lambda: anywhere.status()["holders"][0]["note"] == f"leftovers: sleep[{leftover}]")
    throughout(2.2, anywhere.is_held)
    processes.send(leftover, signal.SIGTERM)
    until(lambda: not anywhere.is_held() and not anywhere.processes())


def test_leftovers_are_stopped_when_the_lock_is_lost(dlock, redis):
    dlock("-q", "-n", "job", "-c", f"sleep 600 {QUIET} & setsid sleep 600 {QUIET} &").succeeds()
    redis("DEL", "lock:job")
    until(lambda: not dlock.processes())


def test_leftovers_kill_stops_daemons_too(dlock):
    script = "life log A 600000 tree stubborn & until [ -s log ]; do sleep 0.01; done"
    dlock("-n", "job", "--leftovers", "kill", "--grace", "50ms", "-c", script).succeeds()
    assert dlock.processes() == []


def test_leftovers_release_lets_them_all_go(dlock):
    dlock("-n", "job", "--leftovers", "release", "-c", f"sleep 600 {QUIET} &").succeeds()
    assert not dlock.is_held()
    until(lambda: dlock.processes("sleep"))


def test_a_shell_that_dies_of_term_takes_its_foreground_program_along(dlock):
    run = dlock.start("-n", "job", "-c", f"setsid sleep 600 {QUIET} & life log A 600000; :")
    until(lambda: dlock.lines() and dlock.processes("sleep"))
    run.process.terminate()
    assert run.finish().status == -signal.SIGTERM
    assert [processes.name(pid) for pid in dlock.processes()] == ["sleep"]


@pytest.mark.parametrize("victim", ["lock-guardian", "lock-deputy"])
def test_leftovers_do_not_outlive_a_killed_helper(dlock, victim):
    # Born and orphaned only after dlock has returned.
    late = "until [ -e returned ]; do sleep 0.01; done; life log A 600000 tree stubborn"
    dlock("-q", "-n", "job", "-l", "1h", "-c", f"({late}) {QUIET} &").succeeds()
    dlock.write("returned", "")
    until(lambda: len(dlock.processes("life")) == 3)
    processes.send(dlock.processes(victim)[0], signal.SIGKILL)
    until(lambda: not dlock.is_held())
    assert not dlock.processes("life")
    assert [run["outcome"] for run in dlock.json("history", "job")["runs"]] == ["ran"]


@pytest.mark.parametrize("wrapper", ["dlock", INIT + "locked"])
def test_the_result_outlives_a_container_that_ends_with_dlock(anywhere, wrapper):
    job = f"sh -c 'sleep 600 {QUIET} & echo ran'"
    script = f"{wrapper} -q -n job -l 2s --dedupe 1h --report report {job}; exit"
    for output in ("ran\n", ""):
        assert anywhere.spawn(*CONTAINER, "sh", "-c", script).finish().succeeds() == output
    until(lambda: not anywhere.is_held())
    anywhere.attempt().succeeds()
    assert [run["outcome"] for run in anywhere.json("history", "job")["runs"]] == ["ran", "ran"]
    outcomes = [json.loads(line)["outcome"] for line in anywhere.lines("report")]
    assert outcomes == ["ran", "deduplicated"]


def test_a_result_that_the_store_has_not_taken_is_said_and_stored_later(dlock, proxy):
    words = ["-u", proxy.in_front_of(dlock.url), "--connect-timeout", "500ms", "--dedupe", "1h"]
    run = dlock.start("-n", "job", *words, "-c", f"echo 1; read _; sleep 600 {QUIET} &")
    run.await_start()
    proxy.dropping = True
    run.finish().fails(0, "has yet to take")
    proxy.heal()
    until(lambda: dlock.status()["dedupe_left_ms"])


@pytest.mark.watchdog
def test_changing_leftovers_cost_no_renewal_on_a_slow_link(dlock, proxy):
    proxy.delay = 0.25
    words = ["-q", "-u", proxy.in_front_of(dlock.url), "-n", "job", "-l", "6s"]
    dlock(*words, "-c", f"while :; do sleep 0.1; done {QUIET} &").succeeds()
    notes = set()
    throughout(7, lambda: not notes.add(dlock.status()["holders"][0]["note"]))
    assert len(notes) > 2 and dlock.processes("sh")


def test_every_skip_names_the_leftovers_and_the_cure(anywhere):
    anywhere("-q", "-n", "job", "-c", f"nohup sleep 600 {QUIET} &").succeeds()
    causes = [f"sleep[{anywhere.processes('sleep')[0]}] on ", "release --force", "--leftovers"]
    anywhere.attempt("--strategy", "skip-fast").fails(0, "skipped", *causes)
    anywhere.attempt("--fallback", "exit 4").fails(4, *causes)
    busy = anywhere.attempt()
    busy.fails(75, *causes)
    assert "pid" not in busy.err


@pytest.mark.parametrize("shell", ["bash", "zsh", "dash"])
@pytest.mark.parametrize("leftovers, survivors", [("kill", 0), ("hold", 1), ("release", 1)])
def test_a_functions_daemon_fares_as_a_programs(dlock, shell, leftovers, survivors):
    work = f"work() {{ setsid sh -c 'exec life log A 600000' {QUIET} & until [ -s log ]; do :; done; }}"
    dlock.shell(f"{INIT}{work}; locked -n job --leftovers {leftovers} work", shell).succeeds()
    assert len(dlock.processes("life")) == survivors and not dlock.is_held()
