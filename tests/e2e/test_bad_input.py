"""Wrong input gets one line, before anything is contacted."""

import json
import json

import pytest

WRONG = [
    ([], "--name"),
    (["-n", "a", "--frobnicate"], "unknown option '--frobnicate'"),
    (["-n", "a", "-x"], "unknown option '-x'"),
    (["-n", "a", "--watch"], "does not apply to run"),
    (["--name", "--strategy", "fail-fast"], "--name needs its TEMPLATE"),
    (["-n", "a", "-t", "mutex"], "reentrant, fair"),
    (["-n", "a", "--strategy", "wait"], "skip-fast"),
    (["-n", "a", "--strategy", "retry-then-fallback"], "--fallback"),
    (["-n", "a", "-w", "soon"], "--wait: 'soon' is not a duration"),
    (["-n", "a", "-l", "499ms"], "500ms to 30d"),
    (["-n", "a", "-l", "30d1ms"], "500ms to 30d"),
    (["-n", "a", "-E", "256"], "255"),
    (["-n", "a", "--permits", "65536"], "65535"),
    (["-n", "a", "--permits", "0"], "from 1"),
    (["-n", "a", "--permits", "2", "-t", "fair"], "no --permits"),
    (["-n", "a", "-t", "semaphore"], "--permits N"),
    (["-n", "a", "--on-lost", "ignore"], "kill, term, continue"),
    (["-n", "a", "-v", "-q"], "exclude each other"),
    (["-n", "a", "--no-renew=false"], "no-renew"),
    (["-n", "a", "--report", "no/such/folder"], "--report"),
    (["-n", "a", "--tls-ca", "ca.pem"], "rediss://"),
    (["-n", "a", "-u", ""], "URL is empty"),
    (["-n", "a", "-u", "http://x"], "scheme 'http'"),
    (["-n", "a", "-u", "redis://h:port"], "port"),
    (["-n", "a", "-u", "local:relative"], "full path"),
    (["-n", "a", "-u", "zk://h/a//b"], "zk://"),
    (["-n", "a", "-u", "postgres://h/d?nonsense=1"], "'nonsense'"),
    (["-n", ""], "empty name"),
    (["-n", "<env:UNSET>"], "unset or empty"),
    (["-n", "<nope>"], "unknown placeholder"),
    (["-n", "#{#id}"], "<1>"),
    (["-n", "x" * 1020], "1024"),
    (["-n", "\x1b[2J\n<"], "\\x1b[2J\\x0a"),
    ([word for n in range(65) for word in ("-n", n)], "64"),
]


def test_a_wrong_option_is_refused_before_anything_is_contacted(dlock, proxy):
    dlock.env["DLOCK_URL"] = proxy.in_front_of(dlock.url)
    for words, cause in WRONG:
        dlock(*words, "echo", "ran").fails(64, cause)
    dlock("-n", "a").fails(64, "no command")
    dlock("-n").fails(64, "--name needs")
    dlock("-n", "<1>", "-c", "echo ran").fails(64, "-c was given no argument")
    dlock("-n", "<1.a>", "echo", "[" * 60000 + "]" * 60000).fails(64, "limit of 64")
    dlock("-n", "a", "true", env={"DLOCK_URL": " "}).fails(64, "DLOCK_URL", "empty")
    dlock("-n", "<1>" * 40000, "echo", "v" * 120000).fails(64, "1024")
    dlock("-n", "<1" + "|lower" * 20000 + ">", "echo", "v").fails(64, "limit of 8")
    dlock("status").fails(64, "NAME")
    assert proxy.links == []


def test_everything_just_inside_the_limits_works(anywhere):
    nested = "[" * 64 + "7" + "]" * 64
    names = [
        word for n in range(64) for word in ("-n", f"{n:02}<1{'.0' * 64}>".ljust(1019 + 130, "k"))
    ]
    words = [
        *names,
        "--permits",
        "65535",
        "--lease",
        "30d",
        "-c",
        'echo "${#DLOCK_KEY_64}"',
        nested,
    ]
    assert anywhere("--connect-timeout", "1m", *words).succeeds() == "1024\n"


def test_values_are_read_as_people_type_them(dlock):
    words = [
        "-n",
        " job\r",
        "--type",
        "WRITE_LOCK",
        "--strategy=Fail_Fast ",
        "-l",
        "-1",
        "-w1H 30m",
    ]
    shown = dlock(
        *words, "--prefix=", "--dry-run", "-u", f" {dlock.url.upper()}/\r\n", "true"
    ).succeeds()
    settings = dict(map(str.strip, line.split(":", 1)) for line in shown.splitlines())
    assert settings.items() >= {("key", "job"), ("type", "write"), ("lease", "30s, renewed")}


def test_a_dry_run_contacts_and_runs_nothing(dlock, proxy):
    url = f"redis://user:s3cret@127.0.0.1:{proxy.port}"
    shown = dlock(
        "-u", url, "-n", "job:<1>", "--dry-run", "--report", "r", "touch", "ran"
    ).succeeds()
    assert "lock:job:ran\n" in shown and url.replace("s3cret", "***") in shown
    assert (proxy.links, list(dlock.folder.iterdir())) == ([], [])
    assert "redis://127.0.0.1:6379\n" in dlock("-n", "a", "--dry-run", env={"DLOCK_URL": None}).out


@pytest.mark.parametrize(
    "command",
    [["SET", "text"], ["SET", "7"], ["RPUSH", "x"], ["HSET", "name", "Ada"], ["HSET", "visits", 1]],
)
def test_a_key_that_is_not_a_lock_is_left_alone(dlock, redis, command):
    redis(command[0], "lock:job", *command[1:])
    before = redis("DUMP", "lock:job")
    for kind in ("-tfair", "-tread", "--permits=2"):
        dlock("-n", "job", kind, "--strategy", "skip-fast", "echo", "ran").fails(69, "lock:job")
    if command != ["SET", "7"]:
        dlock("release", "--force", "job").fails(69, "not a lock")
    assert (redis("DUMP", "lock:job"), redis("PTTL", "lock:job")) == (before, -1)


def test_logs_can_be_json(dlock):
    name = 'a"\\\udcff\x07'
    lines = dlock("-v", "--log-format", "json", "-n", name, "true").err.splitlines()
    records = [json.loads(line) for line in lines]
    assert [record["message"].split()[0] for record in records] == ["acquired", "released"]
    assert records[1]["message"] == "released 'lock:a\"\\\\xff\\x07'"
    assert json.loads(dlock("--log-format", "json", "-n", "<", "true").err)["level"] == "error"


@pytest.mark.parametrize("value", ["prod\n", "prod\r\n", " prod", "\tprod  "])
def test_blanks_around_a_value_do_not_change_the_name(dlock, value):
    def key(text):
        name = "<env:STAGE>/<env:STAGE|hash>/<env:EVENT.stage>/<2>/<--stage>/<@>"
        variables = {"STAGE": text, "EVENT": json.dumps({"stage": text})}
        words = ["--prefix", text, "-n", name, "--dry-run", "job", "--stage", text]
        return dlock(*words, env=variables).succeeds().splitlines()[0]

    assert key(value) == key("prod")


def test_a_value_that_other_hosts_may_lack_or_read_otherwise_is_refused(dlock):
    name = lambda template, value="": dlock("-n", template, "--dry-run", env={"STAGE": value})
    for value in ('"prod"', "'prod'\r\n", '""'):
        name("<env:STAGE:-main>", value).fails(64, "<env:STAGE", "quotes")
    name("<env:STAGE>", " \n").fails(64, "unset or empty")
    name("<env:STAGE>", '"a" or "b"').succeeds()
    for template in ("<date:YYYYMMDD>", "<date:yyyy.MM.dd>", "<date:%%Y%%m>"):
        name(template).fails(64, template, "%Y%m%d")


def test_endless_placeholders_are_refused(dlock):
    document = json.dumps(["", *range(20000)])
    dlock("-n", "x" + "<env:J.0:->" * 64, "--dry-run", env={"J": document}).succeeds()
    dlock("-n", "<env:J.1>" * 12000, "true", env={"J": document}).fails(64, "limit of 64")
