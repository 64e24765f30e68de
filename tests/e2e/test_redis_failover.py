"""Replicas, Sentinel and Cluster."""

import pytest

from support.certificates import Authority
from support.deployments import Cluster, SentinelGroup
from support.proxy import Proxy
from support.redis import Redis
from support.server import free_port
from support.waiting import throughout, until

STUBBORN = ["life", "log", "A", 600000, "stubborn"]


@pytest.fixture
def pair(own):
    primary = own(Redis("--repl-diskless-sync", "no"))
    replica = own(Redis("--replicaof", "127.0.0.1", primary.port))
    until(lambda: primary("EVAL", "redis.call('incr', 'n') return 1", 0) and replica("EXISTS", "n"))
    return primary, replica


def test_a_lock_that_the_replica_never_acknowledged_starts_nothing(client, pair):
    primary, replica = pair
    dlock = client(primary.url)
    check = f"redis-cli -p {replica.port} EXISTS lock:job"
    assert dlock("-n", "job", "-c", check).succeeds() == "1\n"
    dlock.attempt("--replicas", "2", "--connect-timeout", "1s").fails(69, "1 of 2 replicas")
    replica.pause()
    dlock.attempt("--connect-timeout", "2s").fails(69, "0 of 1 replicas")
    assert not primary("EXISTS", "lock:job")
    dlock.attempt("--replicas", "0").succeeds()


def test_a_holder_follows_its_name_to_the_promoted_replica(client, own, pair):
    primary, replica = pair
    name = own(Proxy(primary.port))
    holder = client(f"localhost:{name.port}").hold("--lease", "3s")
    replica("REPLICAOF", "NO", "ONE")
    name.target = replica.port
    primary("REPLICAOF", "127.0.0.1", free_port())
    throughout(3.5, lambda: replica("EXISTS", "lock:job"))
    holder.finish().succeeds()
    assert not replica("EXISTS", "lock:job")


@pytest.fixture(params=[SentinelGroup, Cluster])
def deployment(request, own):
    return own(request.param(replicas=2))


def test_a_job_and_its_waiter_outlive_a_failover_and_a_dead_replica(client, deployment):
    dlock = client(deployment.url)
    holder = dlock.hold("--lease", "30s")
    waiter = dlock.await_refusal(dlock.request("-v", "--lease", "3s"))
    old = deployment.primary()
    old.kill()
    new = until(lambda: deployment.primary() is not old and deployment.primary())
    until(lambda: new("PTTL", "lock:job") > 29000)
    assert not waiter.has_output()
    holder.finish().succeeds()
    waiter.await_start()
    # The old primary is now a dead replica. The last one dies too.
    next(node for node in deployment.replicas() if node is not old).kill()
    throughout(3.5, waiter.is_running)
    assert waiter.finish().status == 0


@pytest.mark.parametrize("with_replica", [False, True])
def test_a_holder_cut_off_with_its_primary_stops_first(client, deployment, with_replica):
    dlock = client(deployment.url)
    first = dlock.start("-n", "job", "--lease", "4s", *STUBBORN)
    until(dlock.lines)
    second = dlock.start("-n", "job", "-v", "--strategy", "keep-trying", "life", "log", "B", 100)
    dlock.await_refusal(second)
    island = [deployment.primary(), *deployment.replicas()[:with_replica]]
    deployment.network.isolate(island, lambda: [first.pid])
    assert second.finish(patience=60).status == 0
    assert first.finish().status == 76
    labels = [line[0] for line in dlock.lines()]
    assert labels == sorted(labels)


def test_a_primary_that_only_its_clients_can_reach_grants_nothing(client, own):
    group = own(SentinelGroup(replicas=1, silence_ms=60000))
    dlock = client(group.url)
    # The Sentinels still vouch for the primary, but could promote a replica that lacks the lock.
    primary = group.primary()
    [link] = [proxy for proxy in group.network.proxies if proxy.target == primary.port]
    known = list(link.links)
    link.is_blocked = known.__contains__
    dlock.attempt("--connect-timeout", "2s").fails(69, "0 of 1 replicas")


def test_sentinels_with_their_own_password_and_the_first_down(client, own):
    group = own(SentinelGroup(replicas=1, password="data", sentinel_password="watch"))
    group.sentinels[0].kill()
    dlock = client(group.url + "/2")
    dlock.env["DLOCK_PASSWORD"] = "data"
    dlock.write("watch", "watch\n")
    login = ["--sentinel-password-file", "watch"]
    dlock.attempt().fails(77, "password")
    dlock.attempt(*login, "-u", group.url + "x").fails(69, "no master 'mainx'")
    dlock.hold(*login)
    assert group.primary()("EXISTS", "lock:job", db=2)
    assert len(dlock.json("list", *login)) == 1


def test_a_primary_may_answer_to_the_sentinels_name(client, own):
    dlock = client("")
    tls = Authority(dlock.folder).server_options("DNS:localhost")
    primary_port, sentinel_port = free_port(), free_port()
    own(Redis("--tls-port", primary_port, *tls))
    sentinel = own(Redis(start=False))
    (sentinel.folder / "conf").write_text(f"sentinel monitor main 127.0.0.1 {primary_port} 1\n")
    words = sentinel.command()
    words = [
        words[0],
        "conf",
        "--sentinel",
        *words[1:5],
        "--tls-port",
        str(sentinel_port),
        "--tls-replication",
        "yes",
        *tls,
    ]
    sentinel.command = lambda: words
    sentinel.start()
    dlock.attempt(
        "-u", f"rediss+sentinel://localhost:{sentinel_port}/main", "--tls-ca", "ca.pem"
    ).succeeds()


@pytest.fixture
def cluster(own):
    return own(Cluster())


def test_names_stay_distinct_on_a_cluster(client, cluster):
    dlock = client(cluster.url.split(",")[0])
    names = ["job:1", "a{b}", "a{b}c", "*", "two words", "日本語", "job", "{job}"]
    for name, kind in zip(names, ["-tfair", "-tread", "-tfenced", "--permits=1"] * 2):
        dlock.hold(kind, name=name)
    assert [state["key"] for state in dlock.json("list")] == sorted(
        f"lock:{name}" for name in names
    )
    assert all(node("DBSIZE") for node in cluster.members)
    for name in ["a{b", "a{}b", "a}b"]:
        dlock.attempt(name=name).fails(69, "braces")
    dlock.attempt("-u", dlock.url + "/1").fails(69, "database")

    spanning = dlock.hold("-nx", "-ny", "-nz", "--lease", "1s", name="w")
    throughout(1.2, lambda: len(dlock.json("list", "[w-z]")) == 4)
    dlock("release", "--force", "y").succeeds()
    spanning.ends().fails(76)
    assert dlock.json("list", "[w-z]") == []


def test_holders_and_waiters_follow_a_migrating_slot(client, cluster):
    dlock = client(cluster.url)
    holder = dlock.hold("-t", "read", "--lease", "3s")
    waiter = dlock.queue("-t", "fair")
    target = cluster.others[0]
    cluster.migrate(target)
    throughout(3.5, lambda: target("EXISTS", "lock:job") and not waiter.has_output())
    holder.finish().succeeds()
    waiter.await_start().finish().succeeds()


def test_a_redirect_to_a_bare_ipv6_address(client, own):
    nodes = [
        own(
            Redis(
                "--cluster-enabled",
                "yes",
                "--bind",
                "::1",
                "127.0.0.1",
                "--cluster-announce-ip",
                "::1",
            )
        )
        for _ in range(2)
    ]
    nodes[0]("CLUSTER", "ADDSLOTS", *range(16384))
    nodes[0]("CLUSTER", "MEET", "::1", nodes[1].port)
    until(lambda: all("cluster_state:ok" in node("CLUSTER", "INFO") for node in nodes))
    client(f"[::1]:{nodes[1].port}").hold()
    assert nodes[0]("EXISTS", "lock:job")


def test_a_grant_from_a_primary_that_is_demoted_before_wait_starts_nothing(client, own, pair):
    primary, _ = pair
    proxy, nowhere = own(Proxy(primary.port)), free_port()

    def demote(_, data):
        if b"\r\nWAIT\r\n" in data:
            primary("REPLICAOF", "127.0.0.1", nowhere)
        return data

    proxy.on_request = demote
    client(f"127.0.0.1:{proxy.port}").attempt().fails(69, "replica")
