"""dlock signals only the job, or the calling script and what that has started."""

import os
import shutil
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
@pytest.mark.parametrize("ignored", ["", "trap '' INT;"])
def test_so_it_is_where_the_script_captures_its_output(dlock, shell, ignored):
    worker = "(dlock acquire -n job 2>log || exit; life log A 600000; :) & wait"
    run = contained(dlock, f"{ignored} out=$( {worker} ); echo over; read _", shell)
    until(dlock.lines)
    if ignored:  # which hides that the worker is in the background
        assert "cannot tell" in dlock.lines()[0] and not dlock.is_held()
    else:
        revoke(dlock)
    assert run.line() == "over"


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    "call",
    [
        "e=$(dlock acquire -n job 2>&1 >handle || exit)",
        "lock() { x=$(dlock acquire -n job) || return; echo $x; }; h=$(lock)",
        "h=$(sh -c 'dlock acquire -n job')",
    ],
)
def test_a_handle_that_is_passed_up_still_holds_the_lock(dlock, shell, call):
    dlock.spawn(shell, "-c", f"{call}; echo 1; read _; :").await_start()
    throughout(0.3, dlock.is_held)


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.plain  # a race, which takes many quick runs
def test_a_pipeline_that_is_being_built_is_not_taken_for_the_script(dlock, shell):
    one = """h=$(dlock acquire -n job | cat | cat); dlock status job --json | grep -q '"pid":'$$, || exit"""
    dlock.shell(f"for i in $(seq 100); do {one}; dlock release $h || exit; done", shell).succeeds()


def test_a_shell_that_only_wraps_acquire_is_not_the_script(dlock):
    dlock.shell("dlock acquire -n job >handle 2>&1 ")
    assert "which is not a shell" in dlock.lines("handle")[0]
    dlock.write("wrap", '#!/bin/sh\ndlock acquire "$@"\n', 0o755)
    dlock.shell("h=$(./wrap -n job)").fails(64, "cannot tell", "--pid")


def test_a_program_is_not_known_by_its_name(dlock):
    dlock.write("timeout", "#!/bin/sh\nh=$(dlock acquire -n job); ./lock-release 600; :\n", 0o755)
    shutil.copy(shutil.which("sleep"), dlock.folder / "lock-release")
    run = contained(dlock, "./timeout; echo over; read _")
    until(lambda: dlock.processes("lock-release"))
    revoke(dlock)
    assert run.line() == "over" and not dlock.processes("lock-release")


def test_status_names_the_guarded_shell(dlock):
    run = dlock.spawn(
        "busybox", "sh", "-c", "h=$(dlock acquire -n job); echo 1; read _"
    ).await_start()
    assert dlock.status()["holders"][0].items() >= {("pid", run.pid), ("command", "busybox")}


def test_a_script_is_known_by_its_interpreter(dlock):
    dlock.write("deploy", "#!/bin/bash\nh=$(dlock acquire -n job) && dlock release $h\n", 0o755)
    dlock.spawn("./deploy").finish().succeeds()


@pytest.mark.parametrize("shell", [["bash", "--norc"], ["zsh", "-f"], ["dash"]])
@pytest.mark.parametrize("form", ["WORK", "while read x; do WORK; done <list"])
def test_an_interactive_shell_and_its_earlier_jobs_are_spared(dlock, own, shell, form):
    dlock.write("list", "one\n")
    terminal = own(Terminal(dlock, *shell))
    work = form.replace("WORK", "h=$(dlock acquire -n job); life log A 600000")
    terminal.type(f"sleep 600 & {work}\n")
    until(dlock.lines)
    revoke(dlock)
    terminal.expect("what this shell had started was stopped; the shell itself goes on")
    assert dlock.processes("sleep") and not dlock.processes("life") and terminal.run.is_running()


@pytest.mark.parametrize("words", [["-i", "script"], ["-ic", ". ./script"]])
def test_a_script_is_one_even_under_dash_i(dlock, own, words):
    dlock.write("script", "h=$(dlock acquire -n job); life log A 600000; touch went-on")
    terminal = own(Terminal(dlock, "bash", "--norc", *words))
    until(dlock.lines)
    revoke(dlock)
    assert terminal.run.ends().status == -signal.SIGKILL
    assert not (dlock.folder / "went-on").exists()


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
