"""Runs inside runs, and several names."""

from support.waiting import until


def test_the_same_name_enters_however_the_store_is_spelled(dlock, redis):
    inner = f"dlock -u localhost:{redis.port} --prefix '' -n lock:job --strategy fail-fast"
    result = dlock("-n", "job", "-c", f"echo $DLOCK_TOKEN; {inner} printenv DLOCK_TOKEN")
    outer_token, inner_token = result.succeeds().split()
    assert inner_token == outer_token


def test_another_name_or_database_still_locks(dlock):
    dlock.hold(name="other")
    dlock.hold("-u", dlock.url + "/1")
    dlock("-n", "job", "-c", "dlock -n other --strategy fail-fast true").fails(75, "lock:other")
    dlock("-n", "job", "-c", f"dlock -u {dlock.url}/1 -n job --strategy fail-fast true").fails(75)


def test_variables_left_from_a_finished_run_let_nobody_in(anywhere):
    printed = anywhere("-n", "job", "env").succeeds().splitlines()
    stale = dict(line.split("=", 1) for line in printed if line.startswith("DLOCK_"))
    anywhere.hold()
    anywhere.attempt(env=stale).fails(75)


def test_siblings_exclude_each_other(anywhere):
    anywhere.write("counter", "0\n")
    add = "dlock -n job -w 1m -c 'read n <counter; sleep 0.01; echo $((n + 1)) >counter'"
    anywhere("-n", "job", "-c", f"for i in 1 2 3 4 5 6; do {add} & done; wait").succeeds()
    assert anywhere.lines("counter") == ["6"]


def test_the_lock_is_held_until_the_last_nested_run_ends(anywhere):
    inner = "dlock -n job --lease 2s -c 'touch inside; cat' <&3"
    script = f"exec 3<&0; {inner} & until [ -e inside ]; do sleep 0.01; done"
    outer = anywhere.start("-n", "job", "--leftovers", "release", "-c", script)
    assert outer.process.wait() == 0
    anywhere.attempt().fails(75)
    outer.finish()
    until(lambda: not anywhere.is_held())


def test_writing_inside_a_read_fails_at_once(anywhere):
    inner = "dlock -n job -t write --strategy keep-trying echo ran"
    anywhere("-n", "job", "-t", "read", "-c", inner).fails(69, "held for reading")
    assert anywhere.status()["waiters"] == []


def test_several_names_are_all_held_and_each_has_its_variables(anywhere):
    script = "echo $DLOCK_KEY $DLOCK_KEY_2 ${DLOCK_TOKEN_2:+token} ${DLOCK_KEY_3-}; cat"
    run = anywhere.start("-n", "b", "-n", "a", "-n", "b", "-c", script)
    assert run.line() == "lock:b lock:a token"
    assert anywhere.is_held("a") and anywhere.is_held("b")
    run.finish().succeeds()
    assert anywhere.json("list") == []


def test_several_names_are_taken_all_or_none(anywhere):
    holder = anywhere.hold(name="b")
    anywhere.attempt("-n", "b", name="a").fails(75, "lock:b")
    assert not anywhere.is_held("a")
    waiter = anywhere.queue("-n", "a", name="b")
    until(lambda: not anywhere.is_held("a"))
    holder.finish()
    waiter.await_start()
    assert anywhere.is_held("a")


def test_opposite_orders_do_not_deadlock(anywhere):
    for name in "abc":
        anywhere.write(name, "0\n")

    def loop(*names):
        add = "; ".join(f"read n <{name}; echo $((n + 1)) >{name}" for name in names)
        one = f"dlock -n {' -n '.join(names)} --strategy keep-trying -c '{add}' || exit"
        return anywhere.spawn("sh", "-c", f"for i in $(seq 8); do {one}; done")

    for run in [loop(*names) for names in ("ab", "ba", "bc", "cb", "ca", "cba")]:
        run.finish(patience=120).succeeds()
    assert [anywhere.lines(name) for name in "abc"] == [["32"], ["40"], ["32"]]


def test_losing_one_name_is_losing_the_lock(dlock, redis):
    holder = dlock.hold("-n", "a", name="b")
    redis("DEL", "lock:b")
    holder.ends().fails(76, "'lock:b' was lost")
    assert not dlock.is_held("a")


def test_a_nested_job_does_not_inherit_further_names(dlock):
    shown = dlock("-n", "a", "-n", "b", "dlock", "-n", "c", "env").succeeds()
    assert "DLOCK_KEY=lock:c" in shown and "_2=" not in shown
