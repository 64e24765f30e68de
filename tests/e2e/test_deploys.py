"""--dedupe-key, --supersede, --any and --note."""

import json
import os
import signal

import pytest

from support.waiting import throughout, until

POOL = ["--any", "-nb", "-nc", "-nd"]
NASTY = 'a\x1b[2J"\\\n\u202e$(touch pwned) 日本'


def deploy(dlock, commit, *words):
    job = f"echo {commit} >>log; test {commit} != bad"
    return dlock.start("-n", "job", "--dedupe", "1h", "--dedupe-key", commit, *words, "-c", job)


def test_a_repeat_is_skipped_and_a_rollback_is_not(anywhere):
    for commit in ["good", " good ", "bad", "good", "good"]:
        deploy(anywhere, commit).finish()
    assert anywhere.lines() == ["good", "bad", "good"]
    assert "--dedupe-key good" in anywhere("status", "job").succeeds()

    holder, runs = anywhere.hold(), []
    for commit in ["good", "good", "bad", "good"]:
        runs.append(deploy(anywhere, commit, "-tfair"))
        anywhere.await_queued(runs[-1])
    holder.finish()
    assert [run.finish().status for run in runs] == [0, 0, 1, 0]
    assert anywhere.lines()[3:] == ["good", "bad", "good"]


def test_a_deploy_that_aborts_cleanly_is_not_taken_for_done(anywhere):
    words = ["-n", "job", "--dedupe", "1h", "--dedupe-key", "A"]
    run = anywhere.start(*words, "-c", "trap 'exit 0' TERM; echo 1; sleep 600 & wait")
    run.await_start().process.terminate()
    run.ends().succeeds()
    assert anywhere(*words, "echo", "ran").succeeds() == "ran\n"


def test_older_waiters_give_way_to_the_newest(anywhere):
    holder = anywhere.hold("--supersede", "waiting")
    plain = anywhere.queue()
    older = anywhere.queue("--supersede", "waiting", "--fallback", "echo fell back", "-E", "9")
    newest = anywhere.start("-n", "job", "--supersede", "running", "--note", "v3", "echo", "ran")
    older.ends().fails(9, "superseded", f"echo (pid {newest.pid} on ", "(v3)")
    holder.finish().succeeds()
    plain.await_start().finish().succeeds()
    assert newest.finish().succeeds() == "ran\n"


def test_a_run_that_waits_for_its_second_name_is_superseded_there(anywhere):
    holder = anywhere.hold()
    older = anywhere.queue("-na", "--supersede", "waiting")
    newest = anywhere.request("-na", "--supersede", "waiting")
    older.ends().fails(75, "superseded")
    holder.finish()
    newest.await_start()


def test_a_running_job_is_stopped_in_good_order_before_the_newest_starts(anywhere):
    job = (
        "trap 'sleep 0.2; echo cleaned >>log; exit' TERM; echo 1; while :; do sleep 0.05; done 2>&-"
    )
    older = anywhere.start("-n", "job", "--supersede", "running", "-c", job).await_start()
    anywhere("-n", "job", "--supersede", "running", "-c", "echo new >>log").succeeds()
    older.ends().fails(76, "superseded by sh, pid")
    assert anywhere.lines() == ["cleaned", "new"]
    assert "superseded by sh" in anywhere("history", "job").succeeds()


def test_an_older_run_that_reaches_the_store_late_does_not_run(dlock, proxy):
    proxy.stalled = True
    words = ["-n", "job", "--supersede", "waiting", "--connect-timeout", "1m"]
    older = dlock.start(*words, "-u", proxy.in_front_of(dlock.url), "echo", "old")
    until(lambda: proxy.links)
    throughout(0.3, older.is_running)
    assert dlock(*words, "echo", "new").succeeds() == "new\n"
    proxy.heal()
    older.ends().fails(75, "superseded")


@pytest.mark.plain
def test_of_fifty_superseding_runs_one_runs_to_its_end(anywhere):
    words = ["-n", "job", "--supersede", "running", "--connect-timeout", "30s"]
    runs = [anywhere.start(*words, "-c", "cat; echo ended >>log") for _ in range(50)]
    until(lambda: sum(run.is_running() for run in runs) == 1)
    statuses = sorted(run.finish().status for run in runs)
    assert statuses[0] == 0 and set(statuses[1:]) <= {75, 76}
    assert anywhere.lines() == ["ended"]


@pytest.mark.plain
def test_forty_runs_keep_a_pool_of_four_busy(anywhere):
    words = ["-na", *POOL, "--strategy", "keep-trying", "--connect-timeout", "30s"]
    waiting = [anywhere.start(*words, "-c", 'echo "$DLOCK_NAME"; cat') for _ in range(40)]
    running = {}
    while waiting:
        run = until(lambda: next((run for run in waiting if run.has_output()), None))
        waiting.remove(run)
        assert running.setdefault(run.line(), run) is run
        if len(running) == 4:
            # Two at once, so that both come free for the same waiter.
            for name in list(running)[:2]:
                running.pop(name).finish().succeeds()
    assert sum(state["acquired"] for state in anywhere.json("stats")) == 40


def test_a_pool_names_its_member_everywhere(anywhere):
    anywhere.hold(name="a")
    anywhere("freeze", "b").succeeds()
    script = "echo $DLOCK_NAME $DLOCK_KEY ${DLOCK_KEY_2-}; dlock -nd -nc --any printenv DLOCK_NAME"
    assert anywhere("-na", *POOL, "--report", "log", "-c", script).succeeds() == "c lock:c\nc\n"
    assert json.loads(anywhere.lines()[0])["keys"] == ["lock:c"]
    held = anywhere.json("acquire", "-na", *POOL, "--no-renew", "-l1m")
    assert held["name"] == "c" and not anywhere.is_held("d")
    last = anywhere.hold(*POOL, "--report", "last", name="a")
    anywhere.attempt(*POOL, name="a").fails(
        75, "all 4 locks", "'lock:a' is held by", "'lock:b' is frozen"
    )
    anywhere("release", held["handle"]).succeeds()
    os.kill(last.guardian, signal.SIGKILL)
    assert last.ends().status == 125 and json.loads(anywhere.lines("last")[0])["key"] == "lock:d"
    block = 'h=$(dlock acquire -na -nb -nc --any) && dlock status -q c && dlock release "$h"'
    anywhere.shell(block).succeeds()


def test_waiting_for_a_pool_costs_only_heartbeats(dlock, redis):
    for name in "abcd":
        dlock("acquire", "-n", name, "--no-renew", "-l1m").succeeds()
    waiter = dlock.queue(*POOL, name="a")
    until(lambda: len(redis("PUBSUB", "CHANNELS", "redisson_lock__channel:*")) == 4)
    before = redis.calls("evalsha")
    throughout(2, waiter.is_running)
    assert redis.calls("evalsha") - before <= 4 * 5


def test_stale_after_ends_a_wait(anywhere):
    anywhere.hold()
    anywhere.request("--stale-after", "300ms").ends().fails(75, "past --stale-after")
    assert anywhere.json("stats")[0]["busy"] == 1
    anywhere("freeze", "b").succeeds()
    anywhere.request("--any", "-nb", "--stale-after", "1s").ends().fails(75, "past --stale-after")
    anywhere("-nb", "--strategy=skip-fast", "--stale-after=1s", "true").fails(75, "frozen")


def test_who_and_why_are_shown_as_text(anywhere):
    user = anywhere.shell("id -un").succeeds().strip()
    words = ["--note", "see <env:WHY>", "--report", "log"]
    holder = anywhere.hold(*words, env={"WHY": NASTY})
    waiter = anywhere.queue("--note", "next")
    state = anywhere.status()
    assert [(party["user"], party["note"]) for party in state["holders"] + state["waiters"]] == [
        (user, "see " + NASTY),
        (user, "next"),
    ]
    shown = [anywhere.attempt().err, anywhere("status", "job").out, anywhere("list").out]
    waiter.process.terminate()
    shown += [anywhere("release", "--force", "job", "--note", NASTY).out]
    shown += [holder.ends().err, anywhere("history", "job").out]
    for text in shown:
        assert user in text and "日本" in text and text.replace("\n", "").isprintable()
    run = anywhere.json("history", "job")["runs"][-1]
    assert (run["user"], run["note"], run["revocation"]["note"]) == (user, "see " + NASTY, NASTY)
    assert json.loads(anywhere.lines()[0])["note"] == "see " + NASTY


@pytest.mark.plain
def test_a_long_wait_in_ci_names_each_holder(dlock):
    first = dlock.hold("-tfair", "--note", "first")
    second = dlock.queue("-tfair", "--note", "second")
    waiter, elsewhere = (dlock.queue("-tfair", env={"CI": value}) for value in ("true", None))
    assert b"(first)" in waiter.process.stderr.readline()
    first.finish()
    assert b"(second)" in waiter.process.stderr.readline()
    second.finish()
    waiter.finish().succeeds()
    elsewhere.finish().succeeds()


@pytest.mark.parametrize(
    "words, cause",
    [
        (["--dedupe-key", "a"], "needs --dedupe"),
        (["--dedupe", "1h", "--dedupe-key", "<1>"], "is empty"),
        (["--dedupe", "1h", "--dedupe-key", "<env:UNSET>"], "unset"),
        (["--supersede", "waiting", "-tread"], "one holder"),
        (["--supersede", "waiting", "--schedule", "@daily"], "exclude"),
        (["--supersede", "waiting", "-nb", "-w0"], "let it wait"),
        (["--dedupe", "1h", "--dedupe-key", "a", "-nb"], "one name"),
        (["--supersede"], "not one of waiting"),
        (["--supersede", "run"], "did you mean running?"),
        (["--any", "--dedupe", "1h"], "one name"),
        (["--note", "x" * 1001], "limit of 1000"),
        (["--note", "a < b"], "write <<"),
    ],
)
def test_what_cannot_work_is_refused(dlock, words, cause):
    dlock("-n", "job", *words, "true").fails(64, cause)
