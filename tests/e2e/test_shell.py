"""acquire and release, the function `locked`, and completions."""

import json
import os
import signal
import sys

import pytest

from support import processes
from support.server import NOBODY, as_user
from support.terminal import Terminal
from support.waiting import throughout, until

SHELLS = ["bash", "zsh", "dash"]
INIT = 'eval "$(dlock shell-init sh)"\n'
TREE = "life log A 600000 tree stubborn"


def start(dlock, shell, script):
    return dlock.spawn(shell, "-c", script)


def test_a_block_is_held_renewed_and_released(anywhere):
    run = start(
        anywhere,
        "sh",
        "h=$(dlock acquire -n job -l 1500ms); echo in; read _; dlock release $h; echo $?; read _",
    )
    assert run.line() == "in"
    throughout(2, anywhere.is_held)
    run.tell()
    assert run.line() == "0"
    assert not anywhere.is_held()
    until(lambda: anywhere.processes() == [run.pid])


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    "form",
    [
        "dlock acquire -n job 2>&1",
        "dlock acquire -n job || exit",
        "timeout 9 dlock acquire -n job | cat",
        "{ dlock acquire -n job; :; } | cat",
    ],
)
def test_the_lock_is_the_scripts_not_a_passing_subshells(dlock, shell, form):
    run = start(dlock, shell, f"h=$({form}); echo in; read _; :")
    assert run.line() == "in"
    throughout(0.3, dlock.is_held)
    run.finish().succeeds()
    until(lambda: not dlock.is_held() and not dlock.processes())


def test_acquire_exits_zero_only_with_the_lock(dlock):
    dlock.hold()
    dlock.shell("dlock acquire -n job -w 10ms; exit").fails(75, "is held")
    for words in (
        ["--strategy", "skip-fast"],
        ["--fallback", ":"],
        ["--dedupe", "1h"],
        ["-E", "0"],
        ["--no-renew"],
    ):
        dlock("acquire", "-n", "job", *words).fails(64)
    dlock("acquire", "-n", "job", "--pid", 2**22 + 1).fails(64, "no such process")


def test_a_handle_releases_from_another_process_and_only_once(anywhere):
    handle = (
        anywhere("acquire", "-n", "a b", "-n", "c", "--no-renew", "-l", "1h").succeeds().strip()
    )
    until(lambda: not anywhere.processes())
    forged = handle.replace(handle[6:14], "0" * 8)
    anywhere("release", forged).fails(76, "no longer holds")
    anywhere("release", "a b").fails(64, "--force")
    assert anywhere.is_held("a b") and anywhere.is_held("c")
    anywhere("release", handle + "\r").succeeds()
    successor = anywhere.hold(name="c")
    anywhere("release", handle).fails(76)
    assert not anywhere.is_held("a b")
    successor.finish().succeeds()


def test_releasing_a_lapsed_handle_says_so(anywhere):
    handle = anywhere("acquire", "-n", "job", "--no-renew", "-l", "500ms").succeeds().strip()
    anywhere.hold()
    anywhere("release", handle).fails(76, "lapsed")


def test_the_lock_can_be_held_for_another_process(dlock):
    ward = dlock.spawn("cat")
    held = dlock.json("acquire", "-n", "job", "--pid", ward.pid, "--report", "report")
    assert held["token"] == dlock.status()["holders"][0]["token"]
    dlock("release", held["handle"], "--status", "3").succeeds()
    assert [json.loads(line)["exit_status"] for line in dlock.lines("report")] == [3]
    assert ward.is_running()


def test_the_shell_form_lets_nested_runs_enter(dlock):
    script = 'eval "$(dlock acquire -n job --shell)"; dlock -n job echo in; dlock release "$DLOCK_HANDLE"'
    assert dlock.shell(script).succeeds() == "in\n"


@pytest.mark.parametrize("shell", SHELLS)
def test_on_loss_a_script_and_its_children_are_stopped(dlock, redis, shell):
    run = start(
        dlock,
        shell,
        f"ulimit -Sn 24; h=$(dlock acquire -n job); for i in $(seq 30); do (env -i HOME=$HOME sleep 600 &); done; {TREE}; echo went on",
    )
    until(lambda: len(dlock.processes("life")) == 3)
    redis("DEL", "lock:job")
    run.finish().fails(-signal.SIGKILL, "was lost")
    until(lambda: not dlock.processes())


@pytest.mark.parametrize("fault", ["cut off", "guardian killed"])
def test_a_script_is_dead_before_the_next_holder_starts(dlock, proxy, fault):
    url = proxy.in_front_of(dlock.url)
    start(
        dlock,
        "sh",
        f"trap '' TERM; h=$(dlock acquire -n job -l 2s -u {url}); life log A 600000 stubborn; :",
    )
    until(dlock.lines)
    if fault == "cut off":
        proxy.dropping = True
    else:
        os.kill(dlock.processes("lock-guardian")[0], signal.SIGKILL)
    dlock("-n", "job", "-w", "1m", "life", "log", "B", 50).succeeds()
    labels = [line[0] for line in dlock.lines()]
    assert labels == sorted(labels) and not dlock.processes("life")


def test_a_killed_scripts_program_keeps_the_lock(dlock):
    run = start(dlock, "sh", "h=$(dlock acquire -n job); life log A 600000; :")
    until(dlock.lines)
    run.process.kill()
    until(lambda: "life" in (dlock.status()["holders"][0]["note"] or ""))
    processes.send(dlock.processes("life")[0], signal.SIGKILL)
    until(lambda: not dlock.is_held())
    assert dlock.json("history", "job")["runs"][0]["outcome"] == "ended"
    assert dlock.json("stats")[0]["last_success"] is None


def test_a_release_that_the_store_never_heard_of_fails(dlock, proxy):
    words = ["-u", proxy.in_front_of(dlock.url), "--connect-timeout", "300ms"]
    handle = dlock("acquire", "-n", "job", *words, "--pid", dlock.spawn("cat").pid).succeeds()
    proxy.dropping = True
    dlock("release", "-q", handle).fails(69, "could not release")


def test_a_handle_that_cannot_be_printed_holds_nothing(dlock):
    dlock.shell("dlock acquire -n job --no-renew -l 1h >/dev/full").fails(125, "stdout")
    assert not dlock.is_held()


def test_long_names_full_of_quotes_fit_the_shell_form(dlock):
    names = " ".join(f'-n "{n}<env:QUOTES>"' for n in range(32))
    script = f'eval "$(dlock acquire --shell {names})"; echo ${{#DLOCK_KEY_32}}; dlock release $DLOCK_HANDLE'
    assert dlock.shell(script, env={"QUOTES": "'" * 1000}).succeeds() == "1007\n"


def answering_for(dlock, answer, user=()):
    """A handle without a guardian, and a process that has taken the guardian's place."""
    handle = dlock("acquire", "-n", "job", "--no-renew", "-l", "1h").succeeds()
    script = (
        "import socket, sys; s = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET);"
        f"s.bind('\\0{handle.split(':')[0]}'); s.listen(); print(1, flush=True);"
        f"c = s.accept()[0]; c.recv(9) and {answer!r} and c.send({answer!r}); sys.stdin.read()"
    )
    dlock.spawn(*user, "/usr/bin/python3", "-c", script).await_start()
    return handle


def test_release_understands_the_guardian_of_a_block_begun_under_0_1(dlock):
    lost = (4).to_bytes(4, sys.byteorder) + bytes(68) + b"\0lock 'lock:job' was lost"
    handle = answering_for(dlock, lost)
    dlock("release", handle).fails(76, "was lost")


@pytest.mark.plain
def test_release_gives_up_on_a_silent_guardian_and_frees_nothing(dlock):
    handle = answering_for(dlock, b"")
    dlock("release", handle).fails(125, "has not answered")
    assert dlock.is_held()


if os.geteuid() == 0:

    def test_root_takes_no_strangers_word_for_a_release(dlock):
        handle = answering_for(dlock, b"result outcome=ran", as_user(NOBODY))
        dlock("release", handle).succeeds()
        assert not dlock.is_held()

    def test_root_can_release_a_users_block(dlock):
        ward = dlock.spawn(*as_user(NOBODY), "sh", "-c", "echo 1; read _").await_start()
        words = ["dlock", "acquire", "-n", "job", "--pid", ward.pid]
        dlock("release", dlock.spawn(*as_user(NOBODY), *words).finish().succeeds()).succeeds()
        until(lambda: dlock.processes() == [ward.pid])


def test_a_functions_background_subshell_keeps_the_lock(dlock):
    os.mkfifo(dlock.folder / "gate")
    result = dlock.shell(INIT + "f() { { read _ <gate; } >/dev/null 2>&1 & }; locked -n job f")
    result.fails(0, "left running")
    assert dlock.is_held()
    (dlock.folder / "gate").write_text("")
    until(lambda: not dlock.is_held())


def test_locked_shows_its_help_instead_of_running_it(dlock):
    assert dlock.shell(INIT + "locked --help").succeeds().startswith("Usage:")


@pytest.mark.parametrize("shell", [["bash", "--norc"], ["zsh", "-f"], ["dash"]])
def test_an_interactive_shell_is_never_killed(dlock, redis, own, shell):
    terminal = own(Terminal(dlock, *shell))
    terminal.type("h=$(dlock acquire -n job); life log A 600000\n")
    until(dlock.lines)
    redis("DEL", "lock:job")
    terminal.expect("was lost")
    until(lambda: not dlock.processes("life"))
    terminal.type("dlock release $h; echo status $?\n")
    terminal.expect("status 76")


@pytest.mark.parametrize("shell", SHELLS)
def test_locked_does_for_a_function_what_dlock_does_for_a_program(dlock, shell):
    dlock.hold(name="busy")
    script = INIT + """
    work() { echo "$DLOCK_KEY|$#|$1"; read line; echo "$line"; dlock -n "f:<1>" true "$1" && return 3; }
    echo input | locked -n "f:<1>" -- work "a b" -v; echo "status $?"
    echo "captured $(locked -n f -- echo text)"
    locked -n busy --strategy skip-fast -- work; echo "skipped $?"
    locked -q -n busy --strategy fail-fast -- work; echo "busy $?"
    locked -n busy -w 0 --fallback 'echo "fallback $1"' -- work x
    locked -n once --dedupe 1h echo once; locked -n once --dedupe 1h echo twice
    nap() { sleep 600; }
    locked -n slow --max-runtime 50ms -- nap 2>/dev/null; echo "slow $?"
    strict() { false; echo unreachable; }
    (set -e; locked -n strict strict); echo "strict $? ${DLOCK_KEY-unset}"
    """
    assert dlock.shell(script, shell).succeeds().splitlines() == [
        "lock:f:a b|2|a b",
        "input",
        "status 3",
        "captured text",
        "skipped 0",
        "busy 75",
        "fallback x",
        "once",
        "slow 124",
        "strict 1 unset",
    ]
    assert [state["key"] for state in dlock.json("list")] == ["lock:busy"]


@pytest.mark.parametrize("shell", SHELLS)
def test_on_loss_a_locked_function_is_stopped_and_its_caller_told(dlock, redis, shell):
    run = start(
        dlock, shell, INIT + f"work() {{ {TREE}; echo went on; }}; locked -n job -- work; echo $?"
    )
    until(lambda: len(dlock.processes("life")) == 3)
    redis("DEL", "lock:job")
    result = run.finish()
    assert result.out == "76\n" and "was lost" in result.err
    assert dlock.processes("life") == []


def test_locked_works_on_every_store(anywhere):
    assert (
        anywhere.shell(INIT + "locked -n job -- dlock status -q job; echo $?").succeeds() == "0\n"
    )
    assert not anywhere.is_held()


COMPLETIONS = [
    ("dlock sta", {"status", "stats"}),
    ("dlock --stra", {"--strategy"}),
    ("dlock -n job --type f", {"fair", "fenced"}),
    ("dlock list --wa", {"--watch"}),
    ("dlock completion f", {"fish"}),
]


@pytest.mark.parametrize("line, expected", COMPLETIONS)
def test_bash_and_fish_complete(dlock, line, expected):
    words = line.split()
    script = f'eval "$(dlock completion bash)"; COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}; _dlock; echo "${{COMPREPLY[@]}}"'
    assert set(dlock.shell(script, "bash").succeeds().split()) == expected
    offered = dlock.shell(
        f"dlock completion fish | source; complete -C '{line}'", "fish"
    ).succeeds()
    assert {row.split("\t")[0] for row in offered.splitlines()} >= expected


def test_zsh_completes(dlock, own):
    terminal = own(Terminal(dlock, "zsh", "-f"))
    terminal.type(
        'autoload -U compinit; compinit -u -D; eval "$(dlock completion zsh)"; echo loaded$?\n'
    )
    terminal.expect("loaded0")
    for typed, completed in [
        ("dlock doc", "tor"),
        ("dlock -n a --type fe", "nced"),
        ("dlock list --wa", "tch"),
    ]:
        terminal.type(typed + "\t")
        terminal.expect(completed)
        terminal.type("\x15")
