"""The job cannot tell that it is wrapped."""

import os
import random
import signal

import pytest

from support import processes
from support.terminal import Terminal
from support.waiting import throughout, until

# Prints each signal that it gets, until its input ends.
SIGNAL_PRINTER = """
import os, signal, sys
for number in range(1, 32):
    if number not in (signal.SIGKILL, signal.SIGSTOP):
        signal.signal(number, lambda n, _: os.write(1, b"got %d\\n" % n))
os.write(1, b"ready\\n")
sys.stdin.read()
"""
PYTHON = "/usr/bin/python3"


@pytest.mark.parametrize("status", [0, 1, 2, 75, 255])
def test_statuses_pass_through(dlock, status):
    result = dlock("-n", "job", "-c", f"exit {status}")
    assert (result.status, result.out, result.err) == (status, "", "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, signal.SIGSEGV, signal.SIGRTMIN])
def test_death_by_a_signal_is_passed_on_as_such(dlock, number):
    assert dlock("-n", "job", "-c", f"kill -{int(number)} $$").status == -number
    assert (
        dlock.shell(f"dlock -n job -c 'kill -{int(number)} $$'; echo $?").out == f"{128 + number}\n"
    )
    assert not dlock.is_held()


def test_a_command_that_cannot_run_leaves_nothing_behind(anywhere):
    anywhere.write("plain", "true\n")
    anywhere.write("windows", "#!/bin/sh\r\ntrue\r\n", 0o755)
    run = lambda command: anywhere("-n", "job", "--min-hold", "1h", "--dedupe", "1h", command)
    run("no-such-program").fails(127, "no-such-program", "PATH")
    run("./plain").fails(126, "./plain", "execute permission")
    run("./windows").fails(127, "CR LF")
    assert anywhere.attempt("--dedupe", "1h").succeeds() == "ran\n"


def test_binary_data_passes_unchanged(dlock):
    data = random.Random(1).randbytes(3_000_000)
    assert os.fsencode(dlock.start("-n", "job", "--", "cat").finish(data).succeeds()) == data


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_arrive_byte_for_byte(dlock, separator):
    words = [
        "a b",
        "",
        "-v",
        "--name",
        "$x",
        "--",
        "--prefix=",
        "[a,b]",
        "++",
        "\udcff\n",
        "status",
        "-h",
    ]
    result = dlock("-n", "job", *separator, "printf", r"%s\0", *words)
    assert result.succeeds().split("\0") == [*words, ""]


def test_shell_text_gets_its_arguments(dlock):
    result = dlock("run", "-n", "<1>", "-c", 'echo "$DLOCK_KEY|$1|$2"', "--", "a b", "-v")
    assert result.succeeds() == "lock:a b|a b|-v\n"


def test_the_environment_gains_only_the_documented_variables(anywhere):
    read = lambda result: dict(entry.split("=", 1) for entry in result.succeeds().split("\0")[:-1])
    direct, wrapped = read(anywhere.spawn("env", "-0").finish()), read(
        anywhere("-n", "job", "env", "-0")
    )
    assert wrapped.keys() - direct.keys() == {
        "DLOCK_KEY",
        "DLOCK_NAME",
        "DLOCK_TOKEN",
        "DLOCK_HOLDS",
    }
    assert direct.items() <= wrapped.items()


def test_a_nested_job_sees_the_inner_key_and_token(dlock):
    show = "echo $DLOCK_KEY $DLOCK_TOKEN"
    words = dlock("-n", "outer", "-c", f"{show}; dlock -n inner -c '{show}'").succeeds().split()
    assert words[::2] == ["lock:outer", "lock:inner"] and words[1] != words[3]


def test_each_signal_reaches_the_job_once_and_the_lock_stays(as_anyone):
    run = as_anyone.start("-n", "job", PYTHON, "-c", SIGNAL_PRINTER)
    assert run.line() == "ready"
    for name in ["HUP", "INT", "QUIT", "TERM", "USR1", "USR2", "ALRM", "WINCH", "PIPE"]:
        number = signal.Signals[f"SIG{name}"]
        run.process.send_signal(number)
        assert run.line() == f"got {number.value}"
    assert as_anyone.is_held()
    assert run.finish().succeeds() == ""


def test_signal_masks_and_ignored_signals_are_inherited(as_anyone):
    odd_parent = (
        "import os, signal, sys;"
        "signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1, signal.SIGCONT});"
        "[signal.signal(n, signal.SIG_IGN) for n in (signal.SIGCHLD, signal.SIGHUP, signal.SIGTSTP)];"
        "os.execvp(sys.argv[1], sys.argv[1:])"
    )
    show = ["grep", "-E", "^(Sig(Blk|Ign|Pnd)|ShdPnd|Umask)", "/proc/self/status"]
    for parent in ([], [PYTHON, "-c", odd_parent]):
        direct = as_anyone.spawn(*parent, *show).finish().succeeds()
        assert as_anyone.spawn(*parent, "dlock", "-n", "job", *show).finish().succeeds() == direct


@pytest.mark.parametrize("waits", [False, True])
def test_the_job_has_the_callers_descriptors_and_no_other(anywhere, waits):
    holder = anywhere.hold() if waits else None
    run = anywhere.spawn("sh", "-c", "exec dlock -n job -w 1m -c 'ls /proc/$$/fd' 7</dev/null")
    if holder:
        anywhere.await_queued(run)
        holder.finish()
    assert run.finish().succeeds().split() == ["0", "1", "2", "7"]


def test_closed_standard_streams_stay_closed(as_anyone):
    job = "for fd in 0 1 2; do [ -e /proc/$$/fd/$fd ] && exit 1; done; sleep 0.05; exit 7"
    assert as_anyone.shell(f"dlock -v -n job -c '{job}' <&- >&- 2>&-").status == 7
    assert not as_anyone.is_held()


def test_a_pipeline_sees_the_end_of_file_while_the_job_runs_on(dlock):
    run = dlock.spawn(
        "sh", "-c", "dlock -n job -c 'exec >&- 3>&-; read _' 3>&1 | cat | (cat; echo eof)"
    )
    assert run.line() == "eof"
    assert dlock.is_held()


def test_sigpipe_ends_either_side_of_a_pipeline(dlock):
    script = "dlock -n job yes | head -1; echo ${PIPESTATUS[0]}; yes | dlock -n job head -1"
    assert dlock.shell(script, "bash").succeeds() == "y\n141\ny\n"


def test_the_jobs_cpu_time_is_counted_as_ours(dlock):
    burn = f"{PYTHON} -c 'import time\nwhile time.process_time() < 0.2: pass'"
    result = dlock.shell(f"TIMEFORMAT='%U %S'; time dlock -n job {burn}", "bash")
    assert sum(map(float, result.err.split())) > 0.15


def test_crons_bare_environment_is_enough(as_anyone):
    result = as_anyone.spawn(
        "env",
        "-i",
        as_anyone.path,
        "-u",
        as_anyone.url,
        "--config",
        os.devnull,
        "-n",
        "<user>@<host>",
        "printenv",
        "DLOCK_KEY",
    ).finish()
    assert result.succeeds().endswith(f"@{os.uname().nodename}\n")


@pytest.mark.parametrize("own_proc", [["--mount-proc"], []])
def test_as_pid_one(dlock, redis, own_proc):
    def start(script):
        namespace = ["unshare", "--map-root-user", "--pid", "--fork", *own_proc]
        run = dlock.spawn(*namespace, "dlock", "-n", "job", "--grace", "50ms", "-c", script)
        return run.await_start()

    run = start("(true &); echo 1; exec cat")
    os.kill(processes.children(run.pid)[0], signal.SIGTERM)
    assert run.ends().status == 128 + signal.SIGTERM

    run = start("setsid life log A 600000 stubborn & echo 1")
    run.finish().succeeds()
    assert not dlock.is_held()

    run = start("echo 1; life log A 600000 tree stubborn")
    redis("DEL", "lock:job")
    run.finish().fails(76)


@pytest.fixture
def shell(as_anyone, own):
    terminal = own(Terminal(as_anyone, "bash", "--norc", "--noediting", "-i"))
    terminal.expect("prompt> ")
    return terminal


def test_one_ctrl_c_is_one_sigint_even_nested(as_anyone, shell):
    as_anyone.write("printer.py", SIGNAL_PRINTER)
    shell.type(f"dlock -n a dlock -n b {PYTHON} printer.py\n")
    shell.expect("ready")
    shell.type("\x03")
    seen = shell.expect("got 2")
    # This one is relayed by both fronts, behind any copy of the first.
    [outer] = processes.children(shell.run.pid)
    os.kill(outer, signal.SIGUSR1)
    assert (seen + shell.expect("got 10")).count("got 2") == 1


def test_ctrl_c_breaks_a_shell_loop(as_anyone, shell):
    shell.type(
        "bash -c 'for i in 1 2; do dlock -n job -c \"echo in\\$i; exec cat\"; done'; echo over\n"
    )
    shell.expect("in\r\n")
    shell.type("\x03")
    assert "in\r\n" not in shell.expect("prompt> ")
    assert not as_anyone.is_held()


def test_a_prompt_can_be_answered(shell):
    shell.type('dlock -n job -c \'printf "%s? " name; read x </dev/tty; echo "hello $x"\'\n')
    shell.expect(r"name\? ")
    shell.type("world\n")
    shell.expect("hello world")


def test_less_works_behind_dlock(as_anyone, shell):
    shell.type("dlock -n job seq 100000 | less; echo left $?\n")
    shell.expect("23\r\n")
    shell.type("G")
    shell.expect("100000")
    shell.type("q")
    shell.expect("left 0")


def test_ctrl_z_keeps_the_lock_and_fg_resumes(as_anyone, shell):
    shell.type("dlock -n job -l 1s -c 'echo in$((1)); read x; echo \"got $x\"'\n")
    shell.expect("in1")
    shell.type("\x1a")
    shell.expect("Stopped.*\r\nprompt> ")
    shell.type("sleep 1.5; dlock status -q job; echo held $?; fg\n")
    shell.expect("held 0\r\n.*\r\n")
    shell.type("back\n")
    shell.expect("got back\r\nprompt> ")


def test_a_hangup_reaches_the_job_of_a_session_leader(dlock, own):
    script = "trap 'touch hung-up; exit' HUP; echo ready; while :; do sleep 0.02; done"
    terminal = own(Terminal(dlock, "dlock", "-n", "job", "-c", script))
    terminal.expect("ready")
    terminal.close()
    until((dlock.folder / "hung-up").exists)


def test_a_wait_shows_one_updating_line_on_a_terminal(dlock, own):
    holder = dlock.hold()
    terminal = own(Terminal(dlock, "dlock", "-n", "job", "-w", "1m", "echo", "ran"))
    line = rf"\r\x1b\[Kdlock: waited \S+, #1 in line behind sh \(pid {holder.pid} "
    terminal.expect(line)
    assert "\n" not in terminal.expect(line)
    holder.finish()
    assert terminal.rest().endswith("\r\x1b[Kran\n")


@pytest.mark.parametrize("name", ["LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"])
def test_systemds_variables_name_the_job_if_they_named_dlock(dlock, name):
    run = lambda pid: dlock.shell(
        f"export {name}={pid}; exec dlock -n a dlock -n b -c 'echo ${name} $$'"
    ).succeeds()
    named, own_pid = run("$$").split()
    assert named == own_pid
    assert run(1).split()[0] == "1"


@pytest.mark.parametrize(
    "script",
    [
        "h=$(dlock acquire -n job); cd /; echo 1; read _",
        "exec dlock -n job -c 'cd /; echo 1; read _'",
        "exec dlock -n job -c 'cd /; echo 1; sleep 600 &'",
    ],
)
def test_no_helper_keeps_the_working_directory_busy(dlock, script):
    dlock.spawn("sh", "-c", script).await_start()
    until(lambda: len(dlock.processes()) >= 3)
    until(lambda: {processes.working_directory(pid) for pid in dlock.processes()} == {"/"})
    assert dlock.is_held()


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_full_stream_that_does_not_block_loses_nothing(dlock, stream):
    reading, writing = os.pipe2(os.O_NONBLOCK)
    filler = os.write(writing, bytes(1 << 20))
    run = dlock.start("status", *["job"] * (stream == "stdout"), **{stream: writing})
    os.close(writing)
    throughout(0.2, run.is_running)
    os.set_blocking(reading, True)
    with open(reading, "rb") as pipe:
        assert pipe.read()[filler:].endswith(b"\n")
