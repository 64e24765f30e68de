"""dlock signals only the job, or the calling script and what that has started."""

import os
import signal

import pytest

from support import processes
from support.namespace import CONTAINER, INIT
from support.terminal import Terminal
from support.waiting import throughout, until

SHELLS = ["bash", "zsh", "dash"]
QUIET = ">/dev/null 2>&1 </dev/null"


def contained(dlock, script, shell="sh"):
    return dlock.spawn(*CONTAINER, *INIT, shell, "-c", script)


def revoke(dlock):
    dlock("release", "--force", "--now", "job").succeeds()


def test_a_tmux_server_is_no_script(dlock):
    tmux = "tmux -S socket -f /dev/null"
    acquire = "exec dlock acquire -n job 2>log"
    contained(dlock, f"{tmux} new -d sleep 600; {tmux} new -d '{acquire}'; read _")
    assert "not a shell" in until(dlock.lines)[0] and "--pid" in dlock.lines()[0]
    assert not dlock.is_held()


def test_an_orphan_does_not_guard_whoever_adopted_it(dlock):
    orphan = "(until [ -e adopted ]; do sleep 0.01; done; exec dlock acquire -n job 2>log) &"
    contained(dlock, f"sh -c '{orphan}'; touch adopted; read _")
    assert "PID 1" in until(dlock.lines)[0] and "--pid" in dlock.lines()[0]
    assert not dlock.is_held()


def test_another_program_is_guarded_only_on_request(dlock):
    dlock("acquire", "-n", "job").fails(64, "not a shell", "--pid")


def test_pid_one_is_guarded_only_on_request_and_never_called_stopped(dlock):
    start = lambda script: dlock.spawn(*CONTAINER, "sh", "-c", script)
    start("h=$(dlock acquire -n job) || exit").finish().fails(64, "PID 1", "--pid")
    run = start("h=$(dlock acquire -n job --pid 1); echo 1; read _").await_start()
    dlock.start("release", "--force", "--now", "job")
    assert b"cannot stop sh[1]" in run.process.stderr.readline()
    assert dlock.is_held()


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    "acquire",
    ["dlock acquire -n job", "h=$(dlock acquire -n job)", "h=$(dlock acquire -n job || :)"],
)
@pytest.mark.parametrize("form", ["( WORKER ) & wait $!", "{ WORKER; } | cat"])
def test_a_worker_is_stopped_without_its_script_and_its_siblings(dlock, shell, acquire, form):
    worker = form.replace("WORKER", f"{acquire}; life log A 600000; echo went on")
    run = contained(
        dlock, f"sleep 600 {QUIET} & (sleep 600; :) {QUIET} & {worker}; echo over; read _", shell
    )
    until(lambda: dlock.lines() and len(dlock.processes("sleep")) == 2)
    revoke(dlock)
    assert until(lambda: (line := run.line()).startswith("dlock-") is False and line) == "over"
    assert len(dlock.processes("sleep")) == 2 and not dlock.processes("life")


@pytest.mark.parametrize("shell", ["bash", "dash"])
@pytest.mark.parametrize(
    "worker",
    [
        "h=$(dlock acquire -n job); life log A 600000; :",
        "(dlock acquire -n job; life log A 600000; :) & wait",
    ],
)
def test_so_it_is_where_the_script_captures_its_output(dlock, shell, worker):
    run = contained(dlock, f"out=$( {worker} ); echo over; read _", shell)
    until(dlock.lines)
    revoke(dlock)
    assert run.line() == "over"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_script_that_captures_only_the_messages_still_holds_the_lock(dlock, shell):
    script = "e=$(dlock acquire -n job 2>&1 >handle || exit); echo 1; read _; :"
    dlock.spawn(shell, "-c", script).await_start()
    throughout(0.3, dlock.is_held)


def test_a_script_is_known_by_its_interpreter(dlock):
    dlock.write("deploy", "#!/bin/bash\nh=$(dlock acquire -n job) && dlock release $h\n", 0o755)
    dlock.spawn("./deploy").finish().succeeds()


def test_an_interactive_shells_earlier_jobs_are_spared(dlock, own):
    terminal = own(Terminal(dlock, "bash", "--norc"))
    terminal.type("sleep 600 & h=$(dlock acquire -n job); life log A 600000\n")
    until(dlock.lines)
    revoke(dlock)
    assert dlock.processes("sleep") and not dlock.processes("life")


def test_the_orphans_of_an_inherited_child_outlive_a_dead_guardian(dlock):
    os.mkfifo(dlock.folder / "gate")
    older = f"(read _ <gate; sleep 600 &) {QUIET} &"
    run = dlock.spawn("sh", "-c", f"{older} exec dlock -n job -c 'echo 1; cat'").await_start()
    (dlock.folder / "gate").write_text("")
    until(lambda: set(dlock.processes("sleep")) & set(processes.children(run.pid)))
    os.kill(run.guardian, signal.SIGKILL)
    run.ends().fails(125, "lock-guardian")
    assert dlock.processes("sleep") and not dlock.processes("cat")


def test_a_recycled_pid_is_not_taken_for_the_job(dlock):
    # The first leftover is known to the guardian. The second keeps it from seeing that one's end.
    worker = (
        "h=$(dlock acquire -n job --grace 1h); sleep 600 & echo $! >pid; "
        "trap 'wait; touch ended' TERM; echo 1; while :; do read _; done"
    )
    dlock.write("worker", worker)
    script = """
    exec 3<&0; sh worker <&3 & until [ -e ended ]; do sleep 0.01; done
    read pid <pid
    until echo $((pid - 1)) >/proc/sys/kernel/ns_last_pid; life log A 600000 & [ $! = $pid ]; do
      kill $!
    done
    echo recycled; wait
    """
    run = contained(dlock, script).await_start()
    dlock.start("release", "--force", "job")
    assert run.line() == "recycled"
    until(lambda: len(dlock.processes("life")) == 1)
    revoke(dlock)
    throughout(0.2, lambda: len(dlock.processes("life")) == 1)
