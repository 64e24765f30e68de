"""Processes that outlive the command."""

import signal

from support import processes
from support.waiting import throughout, until

QUIET = ">/dev/null 2>&1 </dev/null"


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


def test_leftovers_do_not_outlive_a_killed_guardian(dlock):
    dlock("-q", "-n", "job", "-c", f"life log A 600000 tree stubborn {QUIET} &").succeeds()
    processes.send(dlock.processes("lock-guardian")[0], signal.SIGKILL)
    until(lambda: not dlock.processes())
