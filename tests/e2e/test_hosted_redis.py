"""Redis as it is rented: restricted, behind a proxy, shared with a cache, or another server."""

import json
import os
import re
import shutil
import socket

import pytest

from support.compatibles import Kvrocks, Twemproxy
from support.deployments import Cluster, SentinelGroup
from support.proxy import Proxy
from support.redis import Redis, decode, encode
from support.waiting import throughout, until

EVERYTHING = ["on", ">pw", "~*", "&*", "+@all"]
BRIEF = ["--connect-timeout", "1500ms"]


def findings(dlock, *words):
    found = json.loads(dlock("doctor", "--json", *words).out)
    return {item["subject"]: item | {"all": f"{item['text']}; {item['cure']}"} for item in found}


def as_user(servers, url, *rules):
    for server in servers:
        server("ACL", "SETUSER", "app", "reset", *EVERYTHING, *rules)
    return url.replace("//", "//app:pw@")


@pytest.fixture
def pair(own):
    primary, replica = [own(Redis("--repl-diskless-sync", "no")) for _ in range(2)]
    replica.follow(primary)
    return primary, replica


def hide_info_from_scripts(proxy):
    """As Redis Cloud's manual has it, INFO is there for clients but not for scripts."""
    proxy.on_request = lambda _, data: data.replace(b"try('info'", b"try('nope'")


@pytest.mark.parametrize("denied", [["-info"], ["-@dangerous"], ["-wait"]])
def test_no_grant_gets_past_a_frozen_replica(client, pair, denied):
    primary, replica = pair
    dlock = client(as_user([primary], primary.url, *denied))
    replica.pause()
    dlock.attempt(*BRIEF).fails(69, "--replicas")
    dlock.attempt(*BRIEF, "--replicas", "1").fails(69, "--replicas")
    assert not primary("EXISTS", "lock:job")
    dlock.attempt("--replicas", "0").succeeds()
    assert findings(dlock, "--replicas", "0")["replicas"]["level"] == "warning"
    replica.resume()
    if denied != ["-wait"]:
        dlock.attempt("--replicas", "1").succeeds()


def test_replicas_are_counted_by_waiting_where_that_is_sound(client, pair):
    primary, replica = pair
    primary("ACL", "SETUSER", "default", "-@dangerous", "+psync", "+replconf")
    dlock = client(primary.url)
    dlock.attempt().succeeds()
    replica.pause()
    dlock.attempt(*BRIEF).fails(69, "only 0 of 1 replicas")


def test_info_is_asked_for_outside_where_scripts_may_not(client, own, pair):
    primary, replica = pair
    proxy = own(Proxy(primary.port))
    hide_info_from_scripts(proxy)
    dlock = client(proxy.in_front_of(as_user([primary], primary.url, "-role", "-evalsha")))
    dlock.attempt("--dedupe", "1h").succeeds()
    assert b"try('nope'" in proxy.links[0].sent
    assert findings(dlock)["replicas"]["text"] == "1 connected"
    replica.pause()
    dlock.attempt(*BRIEF).fails(69, "only 0 of 1 replicas")


def test_a_server_that_hides_its_uptime_may_have_just_restarted(client, own):
    server = own(Redis())
    server.await_maturity()
    dlock = client(as_user([server], server.url, "-info"))
    assert "possible earlier holder" in dlock.attempt("-v").err
    assert "possible earlier holder" not in dlock.attempt("-v", "-u", server.url).err


@pytest.mark.parametrize(
    "true, claimed, cause",
    [
        (
            b"role:master\r\nconnected_slaves:",
            b"role:active-replica\r\nslaves_n:",
            "active replica",
        ),
        (b"redis_git_sha1:", b"garnet_version:", "--lua-transaction-mode"),
    ],
)
def test_a_server_that_does_not_order_scripts_is_refused(dlock, proxy, redis, true, claimed, cause):
    proxy.on_reply = lambda _, data: data.replace(true, claimed)
    dlock.attempt("-u", proxy.in_front_of(dlock.url), "--replicas", "0").fails(69, cause)
    assert not redis("EXISTS", "lock:job")


def test_behind_twemproxy(client, own):
    server = own(Redis("--repl-diskless-sync", "no"))
    dlock = client(own(Twemproxy(server)).url)
    holder = dlock.hold("--lease", "2s")
    waiter = dlock.queue()
    found = findings(dlock)
    assert [found[subject]["level"] for subject in ("reachable", "locking", "server")] == ["ok"] * 3
    assert {found[subject]["level"] for subject in ("wake-up", "tracking", "listing")} == {
        "warning"
    }
    dlock("list").fails(69, "SCAN", "proxy")
    holder.finish().succeeds()
    waiter.await_start().finish().succeeds()
    own(Redis()).follow(server)
    dlock.attempt().fails(69, "does not offer WAIT", "--replicas 0")
    dlock.attempt("--replicas", "0").succeeds()


needs_kvrocks = pytest.mark.skipif(
    not shutil.which("kvrocks") and not os.environ.get("DLOCK_TEST_EVERY_SERVER"),
    reason="scripts/test says how to get Kvrocks",
)


@needs_kvrocks
@pytest.mark.parametrize("kind", ["-tread", "-tfair", "-tfenced", "--permits=2"])
def test_on_kvrocks(client, own, kind):
    server = own(Kvrocks())
    dlock = client(server.url)
    holders = [dlock.hold(kind, "-l", "2s") for _ in range(2 if kind[2] in "rp" else 1)]
    waiter = dlock.queue(kind.replace("read", "write"))
    throughout(2.5, lambda: not waiter.has_output())
    assert server("PTTL", "lock:job") > 0
    assert len(dlock.json("list")[0]["holders"]) == len(holders)
    dlock("release", "--force", "job").succeeds()
    for holder in holders:
        holder.ends().fails(76, "revoked")
    waiter.await_start().finish().succeeds()
    assert [dlock.attempt("--dedupe", "1h").succeeds() for _ in range(2)] == ["ran\n", ""]
    assert findings(dlock)["server"]["text"].startswith("Kvrocks")


@needs_kvrocks
def test_a_replica_of_kvrocks_is_waited_for(client, own):
    primary, replica = own(Kvrocks()), own(Kvrocks())
    replica("SLAVEOF", "127.0.0.1", primary.port)
    until(lambda: primary.info("replication")["connected_slaves"] == "1")
    dlock = client(primary.url)
    dlock.attempt().succeeds()
    replica.pause()
    dlock.attempt(*BRIEF).fails(69, "Redis at")


def test_the_script_touches_only_keys_that_it_has_declared(dlock, redis, own):
    monitor = own(socket.create_connection(("127.0.0.1", redis.port), timeout=30))
    monitor.sendall(encode("MONITOR"))
    stream = monitor.makefile("rb")
    assert decode(stream) == "OK"
    java = "00000000-0000-0000-0000-000000000000:1"
    readers = [dlock.hold("-tread", "--min-hold", "1h", "-l", "1h") for _ in range(3)]
    redis("HSET", "lock:job", java, 2)
    for number in (1, 2):
        redis("SET", f"{{lock:job}}:{java}:rwlock_timeout:{number}", 1, "PX", number * 3_600_000)
    dlock.attempt("-twrite").fails(75)
    readers[0].finish().succeeds()
    assert redis("PTTL", "lock:job") > 3_600_000
    assert len(dlock.json("list")[0]["holders"]) == 4
    dlock("release", "--force", "job").succeeds()
    assert redis("KEYS", "*rwlock*") == []
    redis("ECHO", "the end")

    declared, touched = [], 0
    while "the end" not in (line := decode(stream)):
        command, *words = re.findall(r'"((?:[^"\\]|\\.)*)"', line)
        if command in ("EVAL", "EVALSHA"):
            declared = words[2 : 2 + int(words[1])]
        elif " lua] " in line and command not in ("time", "info", "publish"):
            assert words[0] in declared, line
            touched += "rwlock_timeout" in words[0]
    assert touched


def evict_all(server):
    server("CONFIG", "SET", "maxmemory", 1)
    until(lambda: not [key for key in server("KEYS", "*") if server("PTTL", key) > 0])
    server("CONFIG", "SET", "maxmemory", "100mb")


@pytest.fixture
def cache(client, own):
    server = own(Redis("--maxmemory", "100mb", "--maxmemory-policy", "volatile-lru"))
    return client(server.url), server


def test_a_dedupe_mark_survives_a_volatile_policy(cache):
    dlock, server = cache
    assert dlock.attempt("--dedupe", "1h").succeeds() == "ran\n"
    evict_all(server)
    assert dlock.attempt("--dedupe", "1h").succeeds() == ""
    assert "--dedupe skips it" in dlock("status", "job").out
    dlock("release", "--force", "job").succeeds()
    assert dlock.attempt("--dedupe", "1h").succeeds() == "ran\n"


@pytest.mark.parametrize(
    "kind, rival", [("-tfair", "-tread"), ("-tread", "-twrite"), ("--permits=1", "--permits=1")]
)
@pytest.mark.parametrize("vanishes", [False, True])
def test_a_minimum_hold_survives_a_volatile_policy(cache, kind, rival, vanishes):
    dlock, server = cache
    holder = dlock.hold(kind, "--min-hold", "1h")
    holder.vanish() if vanishes else holder.finish().succeeds()
    evict_all(server)
    dlock.attempt(rival).fails(75, "minimum hold")
    assert [lock["key"] for lock in dlock.json("list")] == ["lock:job"]
    dlock("release", "--force", "job").succeeds()
    dlock.attempt(rival).succeeds()


def test_an_evicted_minimum_hold_ends_and_an_unused_one_leaves_none(cache):
    dlock, server = cache
    dlock("-n", "job", "--min-hold", "1h", "missing").fails(127)
    dlock.attempt("--min-hold", "2s").succeeds()
    evict_all(server)
    dlock.hold().finish().succeeds()


@pytest.mark.parametrize(
    "evicted", [["lock:job"], ["{lock:job}:timeout", "lock:job:dlock:state:{lock:job}"]]
)
def test_a_semaphore_outlives_the_eviction_of_some_of_its_keys(cache, evicted):
    dlock, server = cache
    dlock.attempt("--permits=2", "--min-hold", "1h").succeeds()
    assert server("DEL", *evicted) == len(evicted)
    dlock.hold("--permits=2")
    dlock.attempt("--permits=2").fails(75)


def test_a_mark_without_a_copy_gets_one_when_it_is_seen(cache):
    dlock, server = cache
    dlock.attempt("--dedupe", "1h").succeeds()
    server("DEL", "lock:job:dlock:marks:{lock:job}")
    for _ in range(2):
        assert dlock.attempt("--dedupe", "1h").succeeds() == ""
        evict_all(server)


def test_a_user_with_few_keys_can_list_and_hears_of_the_index(cache):
    dlock, server = cache
    rules = ["resetkeys", "~lock:team*", "~{lock:team*", "~redisson*", "-cluster"]
    narrow = [
        "-u",
        as_user([server], server.url, *rules, "~lock:dlock-[0-9a-f]*", "~{lock:dlock-[0-9a-f]*"),
    ]
    dlock.attempt(*narrow, "--min-hold", "1h", name="team").succeeds()
    assert len(dlock.json("list", *narrow)) == 1
    assert "dlock-marks" in findings(dlock, *narrow)["marks"]["cure"]


def test_a_full_cache_may_have_evicted_whatever_it_has_counted(client, own):
    server = own(Redis("--maxmemory-policy", "allkeys-lru"))
    server("SETRANGE", "cached", 30_000_000, "x")
    server("CONFIG", "SET", "maxmemory", int(server.info("memory")["used_memory"]) * 11 // 10)
    client(server.url).attempt("--dedupe", "1h").fails(69, "is full", "--allow-eviction")


def test_marks_without_an_expiry_do_not_pile_up(cache):
    dlock, server = cache
    marks = lambda: sorted(key.split(":")[1] for key in server("KEYS", "*:dlock:marks:*"))
    dlock.attempt("--dedupe", "1ms", name="renewed").succeeds()
    dlock.attempt("--dedupe", "1h", name="renewed").succeeds()
    for number in range(10):
        dlock.attempt(["--dedupe", "--min-hold"][number % 2], "2s", name=f"old{number}").succeeds()
    assert "old9" in marks()
    until(lambda: dlock.json("list") == [])
    for number in range(3):
        dlock.attempt("--dedupe", "1h", name=f"new{number}").succeeds()
    assert marks() == ["new0", "new1", "new2", "renewed"]
    assert server("ZCARD", "lock:dlock-marks") == 4


def test_marks_are_refused_where_they_may_have_been_evicted(client, own):
    server = own(Redis("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"))
    dlock = client(server.url)
    dlock.attempt("--dedupe", "1h").succeeds()
    evict_all(server)
    for mark in ("--dedupe", "--min-hold"):
        dlock.attempt(mark, "1h").fails(69, "allkeys-lru", "--allow-eviction")
    dlock.attempt().succeeds()
    dlock.write("config", "allow-eviction = true")
    assert dlock.attempt("--dedupe", "1h", "--config", "config").succeeds() == "ran\n"
    silent = ["-u", as_user([server], server.url, "-info"), "--dedupe", "1h"]
    dlock.attempt(*silent, name="other").fails(69, "will not say", "--allow-eviction")
    dlock.attempt(*silent, "--allow-eviction", name="other").succeeds()


def test_a_cluster_that_will_not_list_its_nodes(client, own):
    cluster = own(Cluster(replicas=1))
    dlock = client(cluster.url)
    for number in range(6):
        dlock.attempt("--min-hold", "1h", name=f"job{number}").succeeds()
    assert len(dlock.json("list")) == 6
    assert "one takes up to 3s500ms" in findings(dlock)["failover"]["text"]
    blind = ["-u", as_user(cluster.members, cluster.url, "-cluster")]
    for subcommand in ("list", "stats"):
        dlock(subcommand, *blind).fails(77, "cluster")
    dlock.attempt(*blind).fails(69, "+cluster|nodes")
    dlock.attempt(*blind, "--replicas", "1").succeeds()


def test_doctor_compares_sentinels_failover_with_the_lease(client, own):
    group = own(SentinelGroup(replicas=1, silence_ms=30000))
    dlock = client(group.url)
    found = findings(dlock)["failover"]
    assert found["level"] == "warning" and "down-after-milliseconds" in found["cure"]
    enough = re.search(r"--lease (\w+)", found["cure"])[1]
    assert findings(dlock, "--lease", enough)["failover"]["level"] == "ok"
    dlock.hold()
    lettuce = group.url.replace("redis+", "redis-").replace("/main", "/0#main")
    dotnet = group.url.partition("//")[2].replace("/main", ",serviceName=main")
    for url in (lettuce, dotnet):
        dlock.attempt("-u", url).fails(75)
