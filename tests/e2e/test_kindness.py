"""Slips and habits get the right word, and nothing that is shown misleads."""

import pytest

from support.terminal import Terminal

HOST = "ip-10-120-33-207.eu-central-1.compute.internal.build.example.com"


@pytest.mark.parametrize(
    "line, cure",
    [
        ("ls", "dlock list?"),
        ("stauts a", "dlock status or"),
        ("unfreeze a", "dlock thaw?"),
        ("-u local: status a", "first word; write dlock status"),
        ("--json list", "first word"),
        ("-n -E 9 a job", "flock's -n is --strategy fail-fast"),
        ("-n -w5 a job", "flock's -n"),
        ("-name a job", "write --name"),
        ("-n a -strategy fail-fast job", "write --strategy"),
        ("--nonblock -n a job", "--strategy fail-fast"),
        ("-n a --timeout 5 job", "--wait to limit"),
        ("-n a -s job", "--type read"),
        ("-n a -k 5 job", "--grace"),
        ("-n a --stratgey fail-fast job", "did you mean --strategy?"),
        ("-n a --max 5 job", "did you mean --max-runtime?"),
        ("-n a --strategy skip job", "did you mean skip-fast or skip-after-retry-timeout?"),
        ("-n a -t fiar job", "did you mean fair?"),
        ("-n <@|hsah> job", "did you mean hash?"),
        ("-n a -w 5mo job", "not a duration"),
        ("help freez", "dlock freeze?"),
        ("-w 5 /run/a.lock job", "write --name a.lock"),
        ("freeze a*", "looks like a pattern"),
        ("status -n a", "write dlock status NAME"),
        ("release -f a", "--force"),
        ("freeze a --reason x", "--note"),
    ],
)
def test_a_slip_gets_the_right_word(dlock, redis, line, cure):
    dlock(*line.split()).fails(64, cure)
    assert not redis("KEYS", "*")


def test_the_commands_own_words_get_no_hints(dlock):
    assert dlock("--name=-E", "echo", "-name", "-n", "-E").succeeds() == "-name -n -E\n"
    dlock("-n", "a", "10s", "sleep", "1").fails(127, "--max-runtime 10s")
    dlock("-n", "a", "status").fails(127, "first word")
    for words, wait in (("5min", "5m"), ("1 hour 30 mins", "1h30m"), ("2Days", "2d")):
        assert f"wait:        {wait}\n" in dlock("-na", "-w", words, "--dry-run").succeeds()


@pytest.mark.parametrize(
    "line, env, notice",
    [
        ("--retries 5", {}, "--retries has no effect"),
        ("-w 1 --strategy keep-trying", {}, "--wait has no effect"),
        ("-w 1 --strategy fail-fast", {}, "--wait has no effect"),
        ("--fallback : --dedupe 1s", {}, "--fallback has no effect"),
        ("-E 9 --strategy skip-fast", {}, "--busy-exit-code has no effect"),
        ("--any", {}, "--any has no effect"),
        ("--supersede running --strategy fail-fast", {}, "--supersede has no effect"),
        ("--replicas 1", {}, "--replicas has no effect"),
        ("-n lock:b", {}, "the key is 'lock:lock:b'"),
        ("", {"DLOCK_PREFIX": "x"}, "DLOCK_PREFIX is not used"),
    ],
)
def test_an_option_without_effect_says_so_to_people_only(client, fresh_url, own, line, env, notice):
    dlock = client(fresh_url("local"))
    words = ["-n", "a", *line.split()]
    assert notice in dlock(*words, "--dry-run", env=env).succeeds()
    assert notice in own(Terminal(dlock, "dlock", *words, "true", env=env)).rest()
    dlock(*words, "true", env=env).succeeds()


def test_another_programs_url_is_said_to_be_unused(dlock):
    env = {"REDIS_URL": "redis://:s3cret@127.0.0.1:1"}
    shown = dlock("-na", "--dry-run", env=env | {"DLOCK_URL": None}).succeeds()
    assert "REDIS_URL is not used" in shown and "s3cret" not in shown
    assert "warning" not in dlock("-na", "-w1", "-E9", "--dry-run", env=env).succeeds()
    assert "DLOCK_LEASE is not used" in dlock("doctor", env={"DLOCK_LEASE": "1m"}).out


@pytest.mark.plain
def test_trouble_with_the_default_store_does_not_suggest_another(dlock):
    """In a network of its own, where the default port is free."""
    script = """
        busybox ip link set lo up
        redis-server --save '' >/dev/null & server=$!
        until dlock status -q job 2>/dev/null; [ $? = 1 ]; do :; done
        dlock -n job -l 3s -c "
            redis-cli config set maxclients 1
            dlock -n other --connect-timeout 100ms -w0 true; kill $server; sleep 600"
    """
    result = dlock.spawn("unshare", "-Urn", "sh", "-c", script, env={"DLOCK_URL": None}).finish()
    assert result.status == 76 and "raise maxclients" in result.err and "--url" not in result.err


def test_a_key_pasted_from_a_message_names_its_lock(anywhere):
    anywhere("-n", "job", "--schedule", "@yearly", "true").succeeds()
    holder = anywhere.hold()
    key = anywhere.attempt().err.split("'")[1]
    assert anywhere.status(key)["held"] and len(anywhere.json("history", key)["runs"]) == 1
    for subcommand in ("list", "check", "stats"):
        assert [row["key"] for row in anywhere.json(subcommand, key)] == [key]
    assert anywhere.json("freeze", key)["key"] == anywhere.json("thaw", key)["key"] == key

    anywhere("-n", key, "true").succeeds()
    doubled = anywhere("status", key)
    assert doubled.out == "lock:lock:job is free\n" and "write 'job'" in doubled.err
    other = anywhere.hold(name="other")
    anywhere("release", "--force", "lock:other").succeeds()
    assert other.ends().status == 76 and holder.is_running()


def test_nothing_that_identifies_is_cut_at_80_columns(dlock, own):
    name = "deploy:production:eu-central-1:payments-gateway:blue-green:" + "0" * 12
    far = ["unshare", "-Uru", "sh", "-c", f'hostname {HOST}; exec "$@"', "sh", "dlock", "-n", name]
    dlock.spawn(*far, "--schedule", "@yearly", "true").finish().succeeds()
    holder = dlock.spawn(*far, "--note", "why " * 30, "-c", "echo 1; cat").await_start()
    who = f"{HOST}:{holder.pid}"
    views = {"status": who, "list": who, "history": HOST, "check": HOST, "stats": name}
    for subcommand, identity in views.items():
        words = ["dlock", subcommand, name if subcommand == "status" else "*"]
        shown = own(Terminal(dlock, *words, env={"NO_COLOR": "1"})).rest()
        assert name in shown and identity in shown and ".." not in shown
        assert max(len(line) for line in shown.splitlines() if name not in line) <= 80
    own(Terminal(dlock, "dlock", "-n", name, "-w1m", "true")).expect(who)


def test_help_starts_with_what_most_people_need(dlock):
    text = dlock("help").succeeds()
    assert text == dlock("--help").succeeds()
    first_screen = "\n".join(text.splitlines()[:28])
    assert "--name" in first_screen and "retry-then-fallback        Wait" in first_screen
    assert "Taking the lock" not in dlock("help", "status").succeeds()
    assert "FUNCTION" in dlock.shell('eval "$(dlock shell-init sh)"; locked --help').succeeds()
