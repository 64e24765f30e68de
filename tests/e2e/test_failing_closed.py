"""Where dlock could not stop a job, it does not start one."""

import os
import signal

import pytest

from support import processes
from support.namespace import CONTAINER, INIT, OUTER_PROC
from support.server import NOBODY, as_user
from support.waiting import until

LOCKED = 'eval "$(dlock shell-init sh)"\n'
TREE = "life log A 600000 tree stubborn"
FORMS = {
    "run": f"dlock -n job {TREE}",
    "acquire": f"h=$(dlock acquire -n job) || exit; {TREE}",
    "locked": LOCKED + f"locked -n job {TREE}",
}


def await_tree(dlock):
    until(lambda: len(dlock.processes("life")) == 3)


@pytest.mark.parametrize("form", FORMS)
def test_with_few_descriptors_a_job_is_refused_or_guarded(dlock, redis, form):
    # The shell keeps its own limit, or it would be the one to fail.
    fates = set()
    for limit in [*range(5, 18), *range(24, 33)]:
        script = FORMS[form].replace("dlock -n", f"prlimit --nofile={limit} dlock -n")
        script = script.replace("dlock acquire", f"prlimit --nofile={limit} dlock acquire")
        script = script.replace("locked -n", f"ulimit -n {max(limit, 12)}; locked -n")
        run = dlock.spawn("sh", "-c", script)
        until(lambda: len(dlock.processes("life")) == 3 or not run.is_running())
        fates.add(run.is_running())
        if run.is_running():
            assert dlock.is_held()
            redis("DEL", "lock:job")
            assert "the job was stopped" in run.finish().err
        else:
            run.finish().fails(125, "ulimit -n")
        assert not dlock.processes("life") and not dlock.is_held()
    assert fates == {True, False}


def test_a_low_soft_limit_is_the_jobs_alone(dlock):
    assert dlock.shell("ulimit -Sn 12; dlock -n job -c 'ulimit -Sn'").succeeds() == "12\n"


@pytest.mark.plain  # sanitizers need descriptors
def test_a_limit_that_is_used_up_later_does_not_save_the_job(dlock, redis):
    run = dlock.start("-n", "job", *TREE.split())
    await_tree(dlock)
    until(lambda: int(redis.info("clients")["tracking_clients"]) > 0)
    used = processes.descriptors(run.guardian)
    lowest_free = min(set(range(len(used) + 1)) - set(used))
    dlock.spawn("prlimit", f"--pid={run.guardian}", f"--nofile={lowest_free}").finish().succeeds()
    redis("DEL", "lock:job")
    run.finish().fails(76, "the job was stopped")
    assert not dlock.processes()


@pytest.mark.plain  # sanitizers need /proc
def test_without_proc_no_job_starts(dlock):
    script = "mount -t tmpfs none /proc && exec dlock -n job echo ran"
    result = dlock.spawn(*CONTAINER, *INIT, "sh", "-c", script).finish()
    assert (result.status, result.out) == (125, "") and "/proc" in result.err


@pytest.mark.parametrize(
    "namespace, limits",
    [([], "ulimit -x 1024;"), ([], "ulimit -x 9 -m 9999999;"), (OUTER_PROC, "")],
)
def test_a_scripts_orphans_are_found(dlock, redis, namespace, limits):
    script = f"{limits} h=$(dlock acquire -n job); ({TREE} &); read _"
    init = ["sh", "-c", '"$@"; read _', "init"]
    run = dlock.spawn(*namespace, *init, "bash", "-c", script)
    await_tree(dlock)
    redis("DEL", "lock:job")
    until(lambda: b"the job was stopped" in run.process.stderr.readline())
    assert not dlock.processes("life")


def test_a_script_whose_orphans_cannot_be_followed_is_refused(dlock):
    limits = "ulimit -x 9 -m 9999999 -f 9999999 -d 999999999999"
    result = dlock.shell(f"{limits}; dlock acquire -n job; exit", "bash")
    result.fails(64, "cannot follow", "ulimit", "dlock --name NAME -- SCRIPT")
    assert not dlock.is_held()


def test_the_first_of_many_locks_still_finds_the_orphans(dlock, redis):
    more = "for i in 1 2 3 4 5 6 7 8; do h=$(dlock acquire -n $i) || echo refused $i; done"
    run = dlock.spawn("sh", "-c", f"h=$(dlock acquire -n job); {more}; ({TREE} &); read _")
    assert run.line() == "refused 8"
    await_tree(dlock)
    redis("DEL", "lock:job")
    assert "the job was stopped" in run.ends().err and not dlock.processes("life")


def test_marks_come_off_in_any_order_and_stale_ones_make_room(dlock):
    show = "ulimit -x -m -f -d"
    script = f"{show}; a=$(dlock acquire -n a); b=$(dlock acquire -n b); dlock release $a; dlock release $b; {show}"
    lines = dlock.shell(script, "bash").succeeds().splitlines()
    assert lines[:4] == lines[4:]
    # Each generation is started under a lock, and goes on once that has been released.
    dlock.write(
        "heir",
        """[ $1 = 12 ] && exec echo done
        h=$(dlock acquire -n job) || exit
        mkfifo gate$1; (read _ <gate$1; exec sh heir $(($1 + 1))) &
        dlock release $h; echo >gate$1; wait""",
    )
    assert dlock.shell("sh heir 0").succeeds() == "done\n"


@pytest.mark.plain  # under a sanitizer the chain can end by itself before it is caught
@pytest.mark.parametrize("form", ["dlock -n job -c 'CHAIN'", "h=$(dlock acquire -n job); CHAIN"])
def test_a_chain_of_forks_is_dead_when_dlock_says_so(dlock, redis, form):
    dlock.write("chain", "hop() { echo >>log; hop & }; hop")
    for _ in range(10):
        dlock.write("log", "")
        script = form.replace("CHAIN", "sh chain; read _")
        run = dlock.spawn(*CONTAINER, "sh", "-c", '"$@"; read _', "init", "sh", "-c", script)
        until(lambda: len(dlock.lines()) > 20)
        redis("DEL", "lock:job")
        until(lambda: b"the job was stopped" in run.process.stderr.readline())
        hops = len(dlock.lines())
        until(lambda: not dlock.processes("lock-guardian"))
        assert len(dlock.lines()) == hops < 900  # where dash itself gives up
        run.finish()


@pytest.mark.parametrize("form", ["acquire", "locked"])
@pytest.mark.parametrize("victim", ["lock-guardian", "lock-deputy"])
def test_a_block_does_not_run_on_with_half_its_guard(anywhere, form, victim):
    run = anywhere.spawn("sh", "-c", FORMS[form] + "; exit")
    await_tree(anywhere)
    os.kill(until(lambda: anywhere.processes(victim))[0], signal.SIGKILL)
    anywhere("-n", "job", "-w", "20s", "life", "log", "B", 20).succeeds()
    labels = [line[0] for line in anywhere.lines()]
    assert labels == sorted(labels) and not anywhere.processes("life")
    result = run.finish()
    assert result.status == (125 if form == "locked" else -signal.SIGKILL)
    assert "the job was stopped" in result.err


if os.geteuid() == 0:

    def hiding(dlock, level, *words):
        mount = f'mount -t proc -o hidepid={level} proc /proc && "$@"'
        return dlock.spawn(*CONTAINER, "sh", "-c", mount, "init", *as_user(NOBODY), *words)

    @pytest.mark.parametrize("level", [1, 2])
    @pytest.mark.parametrize("job", ["exec ssh-agent -D", "ssh-agent -s; ssh-agent -D; :"])
    def test_a_job_that_proc_hides_is_stopped(dlock, level, job):
        words = ["-n", "job", "--max-runtime", "1", "--grace", "1", "-c", job]
        run = hiding(dlock, level, *INIT[:2], '"$@"; echo $?; read _', "init", "dlock", *words)
        until(lambda: run.line() == "124")
        assert not dlock.processes("ssh-agent") and not dlock.is_held()
        assert "the job was stopped" in run.finish().err

    @pytest.mark.parametrize("form", ["acquire", "locked"])
    def test_a_block_is_refused_where_proc_hides_orphans(dlock, form):
        hiding(dlock, 2, "sh", "-c", FORMS[form]).finish().fails(64, "hidepid", "-- SCRIPT")
        assert not dlock.lines()

    def test_dlock_stays_for_leftovers_that_proc_may_hide(dlock):
        script = 'dlock -n job -l 1h -c "ssh-agent -D >/dev/null &"; echo $?; read _'
        run = hiding(dlock, 2, "sh", "-c", script)
        until(lambda: b"dlock stays too" in run.process.stderr.readline())
        os.kill(dlock.processes("lock-guardian")[0], signal.SIGKILL)
        assert run.line() == "125"
        assert not dlock.processes("ssh-agent") and not dlock.is_held()
