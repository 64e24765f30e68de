"""release --force stops a job in good order, and before its successor starts."""

import getpass
import json
import os
import re
import signal

import pytest

from support.waiting import throughout, until

pytestmark = pytest.mark.watchdog

INIT = 'eval "$(dlock shell-init sh)"\n'
WHO = f"{getpass.getuser()}@{os.uname().nodename}"
# Cleans up for as long as its input stays open.
TIDY = "trap 'echo cleaning; read _; exit 3' TERM; echo 1; while :; do sleep 0.02 & wait; done"


def assert_in_turn(dlock):
    labels = [line[0] for line in dlock.lines()]
    assert labels == sorted(labels) and set(labels) == {"A", "B"}


def test_the_grace_outlasts_the_lease_and_the_job_is_told_who_and_why(anywhere):
    words = ["-n", "job", "-l", "2s", "--grace", "1m", "-c", TIDY]
    first = anywhere.start(*words).await_start()
    second = anywhere.queue()
    revoker = anywhere.start("release", "--force", "job", "--note", " disk \x1b[1mfull\r")
    assert first.line() == "cleaning"
    assert re.search(f"waiting up to 1m for sh on .*:{first.pid} to stop", revoker.line())
    throughout(2.5, lambda: not second.has_output())
    assert anywhere.status()["holders"][0]["revoked"]
    first.finish().fails(76, f"revoked by {WHO} (disk \\x1b[1mfull); the job was stopped")
    assert "revoked the hold of sh" in revoker.finish().succeeds()
    second.await_start()


@pytest.mark.parametrize("on_lost", ["kill", "term", "continue"])
@pytest.mark.parametrize("store", ["redis", "local"])
def test_no_setting_lets_a_revoked_job_overlap(client, fresh_url, store, on_lost):
    dlock = client(fresh_url(store))
    settings = ["-l", "1s", "--grace", "2s", "--on-lost", on_lost, "--leftovers", "release"]
    first = dlock.start("-n", "job", *settings, "life", "log", "A", 600000, "tree", "stubborn")
    until(dlock.lines)
    second = dlock.start("-n", "job", "-w", "1m", "life", "log", "B", 20)
    dlock("release", "--force", "job").succeeds()
    first.finish().fails(76, "revoked")
    second.finish().succeeds()
    assert_in_turn(dlock)


def test_a_revoked_job_that_loses_its_lock_too_gets_no_more_grace(dlock, redis):
    words = ["-n", "job", "--on-lost", "continue", "--grace", "1h", "-c", TIDY]
    run = dlock.start(*words).await_start()
    dlock.start("release", "--force", "job")
    assert run.line() == "cleaning"
    redis("DEL", "lock:job")
    run.ends().fails(76, "revoked")


def test_a_revoked_job_that_is_cut_off_is_dead_before_its_lease_ends(dlock, proxy):
    words = ["-u", proxy.in_front_of(dlock.url), "-n", "job", "-l", "2s", "--grace", "1h"]
    script = "trap 'echo cleaning' TERM; life log A 600000 stubborn & echo 1; wait; wait"
    first = dlock.start(*words, "-c", script).await_start()
    until(dlock.lines)
    dlock.start("release", "--force", "job")
    assert first.line() == "cleaning"
    proxy.dropping = True
    dlock("-n", "job", "-w", "1m", "life", "log", "B", 20).succeeds()
    assert_in_turn(dlock)


def test_git_gets_to_remove_its_index_lock(dlock):
    identity = "-c user.name=test -c user.email=test@example.com"
    dlock.shell("git init -q . 2>/dev/null && touch file && git add file").succeeds()
    dlock.write(".git/hooks/pre-commit", "#!/bin/sh\necho >>log; exec sleep 600\n", 0o755)
    run = dlock.start("-n", "job", "git", *identity.split(), "commit", "-am", "slow")
    until(dlock.lines)
    assert (dlock.folder / ".git/index.lock").exists()
    dlock("release", "--force", "job").succeeds()
    run.finish().fails(76, "revoked")
    assert not (dlock.folder / ".git/index.lock").exists()


def test_the_wait_has_a_bound_and_now_cuts_the_grace_short(anywhere):
    run = anywhere.start("-n", "job", "--grace", "1h", "-c", TIDY).await_start()
    result = anywhere("release", "--force", "job", "-w", "100ms")
    result.fails(75, "still held by sh", "--now")
    assert run.line() == "cleaning"
    anywhere("release", "--force", "job", "--now").succeeds()
    run.ends().fails(76, "revoked")


def test_now_runs_no_trap(dlock):
    run = dlock.start("-n", "job", "-c", TIDY).await_start()
    told = json.loads(dlock("release", "--force", "--now", "--note", "why", "job", "--json").out)
    assert told["released"] and told["holders"][0]["revocation"]["note"] == "why"
    run.ends().fails(76, "revoked")


@pytest.mark.parametrize("spelling", ["USR1", " sigusr1\r", signal.SIGUSR1.value])
@pytest.mark.parametrize("reason", ["revoked", "--max-runtime"])
def test_the_stop_signal_takes_the_place_of_term(dlock, spelling, reason):
    script = "trap 'echo usr1; exit' USR1; echo 1; while :; do sleep 0.02 & wait; done"
    limit = ["--max-runtime", "1s"] * (reason != "revoked")
    run = dlock.start("-n", "job", "--stop-signal", spelling, *limit, "-c", script).await_start()
    if not limit:
        dlock("release", "--force", "job").succeeds()
    assert run.line() == "usr1"
    assert reason in run.finish().err


def test_wrong_words_are_refused_and_revoke_nothing(dlock):
    holder = dlock.hold()
    for word in ("0", "TERMINATE", "99", "STOP", "CONT"):
        dlock("-n", "other", "--stop-signal", word, "true").fails(64, "--stop-signal", word)
    dlock("release", "--now", "job").fails(64, "--force")
    dlock("release", "--force", "job", "--note", "x" * 1001).fails(64, "limit")
    dlock("release", "--force", "job", "--owner", "web9:1").fails(64, f":{holder.pid}")
    dlock("release", "--force", "job", "--owner", "").fails(64, "does not hold")
    holder.finish().succeeds()


@pytest.mark.parametrize("kind", ["-tread", "--permits=3"])
def test_one_holder_of_many_can_be_picked(anywhere, kind):
    anywhere("-n", "job", kind, "--dedupe", "1h", "true").succeeds()
    by_place, by_owner, spared = (anywhere.hold(kind) for _ in range(3))
    holders = {holder["pid"]: holder for holder in anywhere.status()["holders"]}
    place = f"{holders[by_place.pid]['host']}:{by_place.pid}"
    for run, owner in ((by_place, place), (by_owner, holders[by_owner.pid]["owner"])):
        assert f"pid {run.pid} " in anywhere("release", "--force", "job", "--owner", owner).out
        run.ends().fails(76, "revoked")
    assert anywhere.status()["dedupe_left_ms"]
    spared.finish().succeeds()


def test_a_hold_without_a_process_goes_at_once_and_counts_as_lost(anywhere):
    handle = anywhere("acquire", "-n", "job", "--no-renew", "-l", "25m").succeeds()
    assert "nothing was stopped" in anywhere("release", "--force", "job").succeeds()
    assert not anywhere.is_held()
    anywhere("release", handle).fails(76, "revoked")
    assert [run["outcome"] for run in anywhere.json("history", "job")["runs"]] == ["lost"]
    assert anywhere.json("stats")[0]["last_success"] is None


def test_a_holder_whose_record_was_evicted_is_still_revoked(dlock, redis):
    holder = dlock.hold("-l", "3s")
    redis("DEL", "lock:job:dlock:holds:{lock:job}")
    dlock("release", "--force", "job").succeeds()
    holder.ends().fails(76, "revoked")


def test_a_nested_job_gets_one_term(dlock):
    script = (
        "trap 'echo term' TERM; trap 'echo usr1' USR1; echo 1; while :; do sleep 0.02 & wait; done"
    )
    run = dlock.start("-n", "job", "--grace", "1h", "dlock", "-n", "inner", "-c", script)
    run.await_start()
    until(lambda: len(dlock.processes("lock-witness")) == 2)
    dlock.start("release", "--force", "job")
    assert run.line() == "term"
    # Relayed by both fronts, behind any copy of the first.
    run.process.send_signal(signal.SIGUSR1)
    assert run.line() == "usr1"


@pytest.mark.parametrize("shell", ["bash", "zsh", "dash"])
def test_a_script_can_release_from_its_trap(dlock, shell):
    script = """
    h=$(dlock acquire -n job --grace 1h)
    trap 'dlock release $h; echo "released $?"; read _; exit' TERM
    echo 1; while :; do sleep 0.02 & wait; done
    """
    run = dlock.spawn(shell, "-c", script).await_start()
    dlock.start("release", "--force", "job")
    assert run.line() == "released 76"
    assert dlock.is_held()
    fates = re.findall("revoked by .*; the job (.*)", run.finish().err)
    assert fates == ["is being stopped", "was stopped"]
    until(lambda: not dlock.is_held())


def test_a_function_gets_its_grace(dlock):
    script = INIT + f'work() {{ {TIDY}; }}; locked -n job --grace 1h work; echo "status $?"'
    run = dlock.spawn("sh", "-c", script).await_start()
    dlock.start("release", "--force", "job")
    assert run.line() == "cleaning"
    assert dlock.is_held()
    result = run.finish()
    assert result.out == "status 76\n" and f"revoked by {WHO}" in result.err


def test_what_a_script_starts_after_releasing_from_its_trap_is_stopped_too(dlock):
    script = """
    h=$(dlock acquire -n job --grace 1s); trap 'dlock release $h' TERM
    echo 1; sleep 600 & wait; (life log A 600000 &); exit
    """
    run = dlock.spawn("sh", "-c", script).await_start()
    dlock("release", "--force", "job").succeeds()
    assert "the job was stopped" in run.finish().err
    assert dlock.lines() and not dlock.processes("life")


def test_a_scripts_logger_takes_its_last_words(dlock):
    script = f"exec > >(tee log) 2>&1; h=$(dlock acquire -n job); {TIDY}"
    run = dlock.spawn("bash", "-c", script).await_start()
    dlock.start("release", "--force", "job")
    assert run.line() == "cleaning"
    assert run.finish().status == 3 and "revoked by" in dlock.lines()[-1]


def test_a_trap_can_re_enter_the_revoked_lock(anywhere):
    script = TIDY.replace("echo cleaning", "dlock -n job --strategy fail-fast echo cleaning")
    run = anywhere.start("-n", "job", "--grace", "1h", "-c", script).await_start()
    anywhere.start("release", "--force", "job")
    assert run.line() == "cleaning"


def test_a_run_that_has_re_entered_is_stopped_by_the_outer_ones_settings(anywhere):
    outer = ["-n", "job", "--stop-signal", "USR1", "--grace", "1h"]
    inner = ["dlock", "-n", "job", "--grace", "0", "-c", TIDY.replace("TERM", "USR1")]
    run = anywhere.start(*outer, *inner).await_start()
    anywhere.start("release", "--force", "job")
    assert run.line() == "cleaning"
    throughout(1.2, run.is_running)
    assert run.finish().status == 76
    until(lambda: not anywhere.is_held())


def test_a_nested_run_frees_its_own_lock_when_the_outer_job_is_killed(dlock):
    run = dlock.start("-n", "job", "dlock", "-n", "inner", "-l", "1h", "-c", TIDY).await_start()
    dlock("release", "--force", "--now", "job").succeeds()
    run.ends().fails(76)
    assert not dlock.is_held("inner")
