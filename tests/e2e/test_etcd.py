"""What is particular to etcd."""

import json
import re

import pytest

from support.certificates import Authority
from support.etcd import UNSYNCED, Etcd, EtcdCluster, encoded
from support.proxy import Proxy
from support.waiting import throughout, until


@pytest.fixture
def etcd(etcd_server):
    return etcd_server


@pytest.fixture
def dlock(client, etcd):
    return client(etcd.fresh_url())


def root_of(dlock):
    return "/" + dlock.url.split("/", 3)[3]


@pytest.fixture
def etcdctl(dlock, etcd):
    """etcdctl() starts one on dlock's lock, and returns once it stands in the queue."""

    def start():
        name = root_of(dlock) + "/lock:job"
        before = set(etcd.keys(name + "/"))
        job = "echo 0; cat /proc/$PPID/fd/0"  # etcdctl gives its job no input
        run = dlock.spawn(*etcd.etcdctl, "lock", name, "--", "sh", "-c", job)
        until(lambda: set(etcd.keys(name + "/")) - before)
        return run

    return start


def test_dlock_and_etcdctl_take_turns(dlock, etcdctl):
    first = etcdctl().await_start()
    assert len(dlock.json("list")) == 1
    dlock.attempt().fails(75, "is held")
    dlock.attempt("--permits", 2).fails(75, "is held")
    second = dlock.queue("-t", "read")
    third = etcdctl()
    fourth = dlock.queue()
    for holder, waiter in ((first, second), (second, third), (third, fourth)):
        throughout(0.3, lambda: not waiter.has_output())
        assert holder.finish().status == 0
        waiter.await_start()


@pytest.mark.plain
def test_a_counter_shared_with_etcdctl_ends_exact(client, etcd):
    dlock = client(etcd.url)
    dlock.write("count", "0")
    dlock.write("add", "n=$(cat count); echo $((n + 1)) >count")
    wrappers = ["dlock --prefix '' -n shared -w 1m", " ".join(etcd.etcdctl) + " lock shared"]
    loops = [f"for i in $(seq 15); do {wrapper} -- sh add || exit; done" for wrapper in wrappers]
    for run in [dlock.spawn("sh", "-c", loop) for loop in loops * 2]:
        assert run.finish(patience=120).status == 0
    assert dlock.lines("count") == ["60"]


def test_etcdctl_waits_for_a_nested_run_that_outlives_the_outer(dlock, etcd, etcdctl):
    outer = dlock.start("-n", "job", "-c", 'echo "$DLOCK_HOLDS"; cat')
    around = {"DLOCK_HOLDS": outer.line()}
    rival = etcdctl()
    inner = dlock.hold(env=around)
    outer.finish().succeeds()
    throughout(1, lambda: not rival.has_output())
    inner.finish().succeeds()
    rival.await_start().finish()
    assert etcd.keys(root_of(dlock) + "/lock:job/") == []


def test_a_nested_run_can_nest_after_the_outer_has_vanished(dlock):
    tell = ["-n", "job", "-c", 'echo "$DLOCK_HOLDS"; cat']
    outer = dlock.start("--lease", "2s", *tell)
    around = {"DLOCK_HOLDS": dlock.start(*tell, env={"DLOCK_HOLDS": outer.line()}).line()}
    outer.vanish()
    until(lambda: len(dlock.status()["holders"]) == 1)
    dlock.attempt(env=around).succeeds()


def test_other_data_is_refused_and_left_alone(dlock, etcd):
    root = root_of(dlock)
    holder = dlock.hold("--lease", "2s")
    lease = etcd("lease", "grant", 600).split()[1]
    others = [f"{root}/lock:job/{name}" for name in ("8080", "config")]
    etcd("put", others[0], "", "--lease", lease)
    dlock.attempt().fails(69, "8080", "not a lock")
    etcd("put", others[1], "precious")
    throughout(2.5, holder.is_running)
    holder.finish().succeeds()
    dlock("release", "--force", "job")
    assert etcd.keys(f"{root}/lock:job/") == others
    dlock.attempt("--prefix", "", name=".dlock").fails(64, "records")
    dlock.hold(name="a/b")
    dlock.attempt(name="a").succeeds()
    assert [row["key"] for row in dlock.json("list")] == ["lock:a/b"]


def test_other_data_is_refused_after_a_lost_reply_too(dlock, etcd, own):
    etcd("put", root_of(dlock) + "/lock:job/config", "precious")
    proxy = own(Proxy(etcd.port))
    is_first = lambda link, data: link is proxy.links[0] and b"response_put" in data
    proxy.on_reply = lambda link, data: link.cut() or b"" if is_first(link, data) else data
    dlock.attempt("-u", proxy.in_front_of(dlock.url)).fails(69, "not a lock")
    assert len(proxy.links) > 1


def test_a_loss_that_its_run_has_noticed_is_dated_then(dlock, etcd):
    holder = dlock.hold()
    etcd("del", "--prefix", root_of(dlock) + "/lock:job/")
    holder.ends().fails(76, "was lost")
    runs = dlock.json("history", "job")["runs"]
    assert [run["outcome"] for run in runs] == ["lost"]
    throughout(0.2, lambda: dlock.json("history", "job")["runs"] == runs)


def test_a_listing_has_every_name_of_several_transactions(dlock):
    names = [f"job{number:02}" for number in range(35)]
    dlock("acquire", "--no-renew", "-l", "1h", *(f"-n{name}" for name in names)).succeeds()
    rows = dlock.json("list")
    assert [row["key"] for row in rows] == [f"lock:{name}" for name in names]
    assert all(row["holders"][0]["lease_left_ms"] > 3500_000 for row in rows)


@pytest.mark.watchdog
def test_a_job_outlives_each_leader(client, own):
    cluster = own(EtcdCluster(UNSYNCED))
    dlock = client(cluster.url)
    holder, waiter = dlock.hold("--lease", "15s"), dlock.queue()
    for fault in ("pause", "kill"):
        leader = cluster.leader()
        getattr(leader, fault)()
        until(lambda: any(node.leads() for node in cluster.nodes if node is not leader))
        dlock.attempt("--connect-timeout", "10s").fails(75)
        if fault == "pause":
            leader.resume()
    assert "2 of 3 serve" in dlock("doctor").out
    holder.finish().succeeds()
    waiter.await_start()
    cluster.leader().kill()
    dlock.attempt(name="other").fails(69, "etcd at")


def test_endpoints_of_two_clusters_are_a_problem(client, own, etcd):
    other = own(Etcd(UNSYNCED))
    result = client(f"{etcd.url},127.0.0.1:{other.port}")("doctor")
    assert result.status == 1 and "several clusters" in result.out


@pytest.mark.watchdog
def test_the_deadline_follows_the_lease_that_etcd_granted(dlock, etcd, own):
    proxy = own(Proxy(etcd.port))
    proxy.on_request = lambda _, data: data.replace(b'{"TTL":30}', b'{"TTL": 2}')
    holder = dlock.hold("-u", proxy.in_front_of(dlock.url))
    throughout(2.5, holder.is_running)
    [job] = dlock.processes("cat")
    proxy.stalled = True
    dlock("-n", "job", "-w", "20s", "-c", f"! kill -0 {job} 2>/dev/null").succeeds()
    holder.ends()


def test_a_renewal_by_a_deposed_leader_counts_for_nothing(dlock, etcd, own):
    def depose(_, data):
        older = lambda found: b'"raft_term":"%0*d"' % (len(found[1]), int(found[1]) - 1)
        return re.sub(rb'"raft_term":\s*"(\d+)"', older, data) if b'"TTL"' in data else data

    proxy = own(Proxy(etcd.port))
    holder = dlock.hold("-u", proxy.in_front_of(dlock.url), "--lease", "2s")
    proxy.on_reply = depose
    holder.ends().fails(76, "could not be renewed", "election")


def test_a_waiters_late_move_does_not_shorten_its_hold(dlock, etcd, own):
    proxy, moves = own(Proxy(etcd.port)), []

    def hold_back(_, data):
        if b'"MOD"' in data and encoded("claim ").encode() in data and not moves:
            moves.append(json.loads(data.partition(b"\r\n\r\n")[2]))
            return b""
        return data

    proxy.on_request = hold_back
    holder = dlock.hold()
    waiter = dlock.request("-u", proxy.in_front_of(dlock.url))
    until(lambda: moves)
    holder.finish().succeeds()
    waiter.await_start()
    answer = etcd.ask("kv/txn", **moves[0])
    assert "succeeded" not in answer
    assert dlock.status()["holders"][0]["lease_left_ms"] > 10000


def test_a_vanished_waiter_is_passed_long_before_its_lease(dlock, etcd):
    holder, gone = dlock.hold(), dlock.queue("--lease", "1h")
    waiter = dlock.queue()
    everyone = {
        "key": encoded(root_of(dlock) + "/lock:job/"),
        "range_end": encoded(root_of(dlock) + "/lock:job0"),
    }
    until(
        lambda: sum(int(key["version"]) > 1 for key in etcd.ask("kv/range", **everyone)["kvs"]) == 3
    )
    gone.vanish()
    holder.finish().succeeds()
    waiter.await_start()


def test_a_compaction_does_not_end_a_wait(client, own):
    server = own(Etcd(UNSYNCED))
    dlock, proxy = client(server.url), own(Proxy(server.port))
    holder = dlock.hold()
    waiter = dlock.queue("-u", proxy.in_front_of(dlock.url))
    until(lambda: len(proxy.links) >= 3, "the watches")
    proxy.stalled = True
    for _ in range(3):
        revision = server.ask("kv/put", key=encoded("other"))["header"]["revision"]
    server("compaction", "--physical", revision)
    proxy.cut()
    proxy.stalled = False
    holder.finish().succeeds()
    waiter.await_start()
    assert "have been dropped" in dlock("doctor").out


@pytest.mark.watchdog
def test_a_full_quota_is_named_and_stops_no_job(client, own):
    server = own(Etcd(UNSYNCED, "--quota-backend-bytes", 1 << 20))
    dlock = client(server.url)
    holder = dlock.hold("--lease", "2s")
    until(lambda: not server.ask("kv/put", key=encoded("fill"), value=encoded("x" * 300000)))
    until(lambda: "NOSPACE" in server("alarm", "list"))
    dlock.attempt("--connect-timeout", "1s", name="other").fails(69, "quota", "defragment")
    throughout(2.5, holder.is_running)
    assert dlock.is_held()
    assert [row["key"] for row in dlock.json("list")] == ["lock:job"]


def add_user(server, *options):
    for words in (
        "user add root:r00t",
        "user grant-role root root",
        "user add cron:s3cret",
        "role add cron",
        "role grant-permission cron --prefix readwrite /locks/",
        "user grant-role cron cron",
        "auth enable",
    ):
        server(*options, *words.split())


@pytest.mark.watchdog
def test_users_and_tokens_that_expire(client, own):
    server = own(Etcd(UNSYNCED, "--bcrypt-cost=4", "--auth-token-ttl=1"))
    proxy = own(Proxy(server.port))
    dlock = client(f"etcd://cron:s3cret@127.0.0.1:{server.port}/locks")
    dlock.attempt().succeeds()
    add_user(server)
    holder = dlock.hold("-u", proxy.in_front_of(dlock.url))
    waiter = dlock.queue()
    proxy.stalled = True
    throughout(3, waiter.is_running)
    proxy.stalled = False
    until(lambda: sum(link.sent.count(b"/authenticate") for link in proxy.links) > 1)
    holder.finish().succeeds()
    waiter.await_start()
    assert "problem" not in dlock("doctor").succeeds()

    dlock.attempt("-u", dlock.url.replace("s3cret", "wrong")).fails(77, "password")
    dlock.attempt("-u", f"{server.url}/locks").fails(77, "login")
    dlock.attempt("-u", dlock.url + "2").fails(77, "denies")
    dlock.write("secret", "s3cret\r\n")
    dlock.attempt("-u", dlock.url.replace(":s3cret", ""), "--password-file", "secret").fails(75)


def test_tls_and_client_certificates(client, own, dlock):
    authority = Authority(dlock.folder)
    certificate, key = authority.issue("server", "IP:127.0.0.1", "/O=etcd")
    authority.issue("named", "DNS:client")
    authority.issue("nameless", "DNS:client", "/O=cron")
    files = ["--cert-file", certificate, "--key-file", key, "--bcrypt-cost=4"]
    files += ["--client-cert-auth", "--trusted-ca-file", authority.certificate]
    server = own(Etcd(UNSYNCED, *files, scheme="https"))
    dlock.env["DLOCK_URL"] = f"{server.url}/locks"
    proof = lambda name: [
        "--tls-ca",
        "ca.pem",
        "--tls-cert",
        f"{name}.pem",
        "--tls-key",
        f"{name}.key",
    ]
    holder, waiter = dlock.hold(*proof("named")), dlock.await_refusal(
        dlock.request("-v", *proof("named"))
    )
    holder.finish().succeeds()
    waiter.await_start().finish()
    dlock.attempt().fails(77, "not trusted")
    dlock.attempt("--tls-ca", "ca.pem").fails(77, "--tls-cert")
    plain = dlock.url.replace("etcds", "etcd")
    dlock.attempt("-u", plain, "--connect-timeout", "500ms").fails(69, "etcds://")
    dlock.attempt("-u", plain, "--tls-ca", "ca.pem").fails(64, "etcds://")

    add_user(server, "--cacert", authority.certificate, "--cert", certificate, "--key", key)
    dlock.env["DLOCK_URL"] = dlock.url.replace("//", "//cron:s3cret@")
    dlock.attempt(*proof("nameless")).succeeds()
    dlock.attempt(*proof("named")).fails(77, "CommonName")


def test_the_wrong_kind_of_server_is_named(dlock, own, etcd, redis):
    closed = own(Etcd(UNSYNCED, "--enable-grpc-gateway=false", start=False))
    closed.launch()
    until(lambda: b"serving" in (closed.folder / "log").read_bytes())
    dlock.attempt("-u", closed.url).fails(69, "enable-grpc-gateway")
    dlock.attempt("-u", etcd.url.replace("etcd", "etcds")).fails(69, "etcd://")
    dlock.attempt("-u", f"k8s+http://127.0.0.1:{etcd.port}/default").fails(69, "404")
    dlock.attempt("-u", f"etcd://127.0.0.1:{redis.port}", "--connect-timeout", "500ms").fails(69)


@pytest.mark.plain
@pytest.mark.long
def test_a_thaw_wakes_more_readers_than_one_transaction_takes(dlock):
    dlock("freeze", "job").succeeds()
    words = ["-t", "read", "--connect-timeout", "30s"]
    readers = [dlock.request(*words) for _ in range(130)]
    until(lambda: len(dlock.status()["waiters"]) == len(readers), patience=60)
    dlock("thaw", "job", "--connect-timeout", "30s").succeeds()
    until(lambda: all(reader.has_output() for reader in readers), patience=200)
    assert len({reader.await_start().token for reader in readers}) == len(readers)
