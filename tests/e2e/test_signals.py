"""Signals to the process group, and job control."""

import contextlib
import os
import signal

import pytest

from support import processes
from support.terminal import Terminal
from support.waiting import throughout, until

# Takes its signals one by one, so that none is merged with the next.
COUNTER = """
import os, signal
watched = {signal.SIGTERM, signal.SIGUSR1, signal.SIGCONT, signal.SIGTSTP, signal.SIGRTMIN, signal.SIGRTMAX}
signal.pthread_sigmask(signal.SIG_BLOCK, watched)
print(1, flush=True)
while True:
    print(int(signal.sigwait(watched)), flush=True)
"""
STOPS = [signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU]


def start_counter(dlock, depth, **options):
    wrappers = [word for n in range(depth) for word in ("dlock", "-n", n)]
    run = dlock.spawn(*wrappers, "/usr/bin/python3", "-c", COUNTER, **options).await_start()
    until(lambda: len(dlock.processes("lock-witness")) == depth)
    return run


def signals_until_relayed(run):
    """What the job has got, up to one that is relayed behind everything else."""
    run.process.send_signal(signal.SIGRTMAX)
    return list(map(int, iter(run.line, str(signal.SIGRTMAX.value))))


# In a group of its own that is not orphaned, as under a shell with job control.
AS_A_JOB = {"start_new_session": False, "process_group": 0}


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_one_signal_to_the_group_reaches_the_job_once(dlock, depth):
    run = start_counter(dlock, depth, **AS_A_JOB)
    for send in [os.killpg, os.kill] * 10:
        for number in (signal.SIGTERM, signal.SIGRTMIN, signal.SIGTSTP, signal.SIGCONT):
            send(run.pid, number)
            assert signals_until_relayed(run) == [number]


def test_a_signal_to_the_group_reaches_a_job_that_has_left_it(dlock):
    run = dlock.start("-n", "job", "setsid", "/usr/bin/python3", "-c", COUNTER).await_start()
    until(lambda: dlock.processes("lock-witness"))
    os.killpg(run.pid, signal.SIGRTMIN)
    assert signals_until_relayed(run) == [signal.SIGRTMIN]


def test_a_signal_to_all_of_dlocks_own_processes_still_reaches_the_job(dlock):
    run = start_counter(dlock, 1)
    [witness] = dlock.processes("lock-witness")
    assert processes.read(witness, "cmdline").rstrip("\0") == "lock-witness"
    for pid in (witness, run.guardian, run.pid):  # as pidof lists them
        os.kill(pid, signal.SIGTERM)
    assert signals_until_relayed(run) == [signal.SIGTERM]


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_signals_get_through_without_the_witness(dlock, fate):
    run = start_counter(dlock, 1)
    os.kill(dlock.processes("lock-witness")[0], fate)
    run.process.terminate()
    assert signals_until_relayed(run) == [signal.SIGTERM]


def stopped_by(run):
    return os.WSTOPSIG(until(lambda: os.waitpid(run.pid, os.WUNTRACED | os.WNOHANG)[1]))


@pytest.mark.parametrize("number", STOPS)
@pytest.mark.parametrize("wrappers", [[], ["dlock", "-n", "inner"]])
def test_a_stop_signal_stops_the_job_and_shows_as_such(dlock, number, wrappers):
    run = dlock.start("-n", "job", *wrappers, "sh", "-c", "echo 1; exec cat", **AS_A_JOB)
    run.await_start()
    [job] = until(lambda: dlock.processes("cat"))
    for send in (os.kill, os.killpg):
        send(run.pid, number)
        assert stopped_by(run) == number and processes.state(job) == "T"
        send(run.pid, signal.SIGCONT)
        run.tell("back")
        assert run.line() == "back"
    run.finish().succeeds()


@pytest.mark.parametrize("number", [signal.SIGSTOP, signal.SIGTSTP])
def test_dlock_stops_and_goes_on_with_its_job(dlock, number):
    run = dlock.start("-n", "job", "cat", **AS_A_JOB)
    [job] = until(lambda: dlock.processes("cat"))
    for ending in (signal.SIGCONT, signal.SIGKILL):
        os.kill(job, number)
        assert stopped_by(run) == number
        os.kill(job, ending)
        until(lambda: processes.state(run.pid) != "T")
    assert run.finish().status == -signal.SIGKILL


def test_term_then_cont_ends_a_stopped_job(as_anyone):
    run = as_anyone.start("-n", "job", "cat")
    [job] = until(lambda: as_anyone.processes("cat"))
    os.kill(job, signal.SIGSTOP)
    until(lambda: processes.state(run.pid) == "T")
    run.process.terminate()
    run.process.send_signal(signal.SIGCONT)
    assert run.ends().status == -signal.SIGTERM
    assert not as_anyone.is_held()


def test_ctrl_z_does_not_stop_a_job_that_ignores_it(dlock, own):
    terminal = own(Terminal(dlock, "bash", "--norc", "--noediting", "-i"))
    terminal.type("dlock -n job -c 'trap \"\" TSTP; echo in$((1)); read x; echo got $x'\n")
    terminal.expect("in1")
    terminal.type("\x1a")
    terminal.expect(r"\^Z")
    terminal.type("it\n")
    assert "Stopped" not in terminal.expect("got it")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("resume", [os.kill, os.killpg])
def test_a_suspended_waiter_takes_no_lock(dlock, send, resume):
    holder = dlock.hold()
    waiter = dlock.queue(**AS_A_JOB)
    send(waiter.pid, signal.SIGTSTP)
    assert stopped_by(waiter) == signal.SIGTSTP
    holder.finish()
    throughout(0.3, lambda: not dlock.is_held())
    resume(waiter.pid, signal.SIGCONT)
    waiter.await_start().finish().succeeds()


@pytest.mark.parametrize("wrappers", [[], ["dlock", "-n", "inner"]])
def test_a_program_whose_shell_dies_of_the_groups_signal_gets_no_second(dlock, wrappers):
    dlock.write("counter", COUNTER)
    job = ["sh", "-c", "/usr/bin/python3 counter; :"]
    run = dlock.start("-n", "job", "--grace", "1s", *wrappers, *job).await_start()
    until(lambda: len(dlock.processes("lock-witness")) == 1 + bool(wrappers))
    os.killpg(run.pid, signal.SIGTERM)
    result = run.finish()
    assert (result.status, result.out) == (-signal.SIGTERM, f"{signal.SIGTERM.value}\n")


def test_ctrl_c_still_ends_the_background_processes_that_ignore_it(dlock):
    script = "(trap 'echo term; exit' TERM; echo 1; while :; do sleep 0.02 & wait; done) & wait"
    run = dlock.start("-n", "job", "--grace", "1h", "-c", script).await_start()
    until(lambda: dlock.processes("lock-witness"))
    os.killpg(run.pid, signal.SIGINT)
    assert run.finish().out == "term\n"


def test_a_cont_that_follows_a_stop_at_once_is_not_overtaken(dlock):
    run = dlock.start("-n", "job", "cat", **AS_A_JOB)
    until(lambda: dlock.processes("lock-witness"))
    for spins in range(0, 20000, 100):
        os.killpg(run.pid, signal.SIGTSTP)
        sum(range(spins))
        os.killpg(run.pid, signal.SIGCONT)
        for _ in range(3):  # a late stop falls between two of them
            run.tell("awake")
            assert run.line() == "awake"
    run.finish().succeeds()


def test_a_signal_that_reaches_the_witness_last_does_not_swallow_the_next(dlock):
    run = start_counter(dlock, 1)
    [witness] = dlock.processes("lock-witness")
    is_clear = lambda: "ShdPnd:\t0000000000000000" in processes.read(witness, "status")

    # A busy machine can make a try slower than any loop of kill, but a witness that never forgets
    # fails every one.
    def forgets():
        run.process.terminate()
        signals_until_relayed(run)
        os.kill(witness, signal.SIGTERM)
        with contextlib.suppress(TimeoutError):
            return until(is_clear, patience=1)

    until(forgets)
    run.process.terminate()
    assert signals_until_relayed(run) == [signal.SIGTERM]
