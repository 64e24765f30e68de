"""Replies that are lost, requests that arrive late, and connections that break."""

import itertools
import socket

import pytest

from support.kubernetes import leases_at
from support.proxy import Proxy
from support.waiting import throughout, until


def lose_reply(proxy, marker, silently=False):
    """Loses the reply to the first request that holds `marker`."""
    victims = []

    def on_request(link, data):
        if marker in data and not victims:
            victims.append(link)
        return data

    def on_reply(link, data):
        if link not in victims:
            return data
        if not silently:
            link.cut()
        return b""

    proxy.on_request, proxy.on_reply = on_request, on_reply
    return victims


@pytest.mark.parametrize("silently", [False, True])
@pytest.mark.parametrize("kind", ["-treentrant", "-tfair", "-tread", "-tfenced", "--permits=1"])
def test_a_lost_grant_is_recognised_and_the_job_runs_once(dlock, proxy, kind, silently):
    dlock("status", "job").succeeds()  # so that the server has the script
    victims = lose_reply(proxy, b"\r\nacquire\r\n", silently)
    words = ["-u", proxy.in_front_of(dlock.url), "--connect-timeout", "1s", kind]
    assert dlock.attempt(*words).succeeds() == "ran\n"
    assert victims
    assert not dlock.is_held()
    assert dlock.json("stats")[0]["acquired"] == 1


@pytest.mark.parametrize(
    "store, marker",
    [
        ("postgres", b"FOR UPDATE),"),
        ("zookeeper", b"-lock-"),
        ("etcd", b"request_put"),
        ("etcd", b"CREATE"),
        ("kubectl", b"PUT /"),
    ],
)
def test_a_lost_reply_leaves_one_claim_on_other_stores(request, client, own, store, marker):
    server = request.getfixturevalue(f"{store}_server")
    dlock = client(server.fresh_url())
    dlock.attempt().succeeds()
    proxy = own(Proxy(server.port))
    victims = lose_reply(proxy, marker)
    dlock.hold("-u", proxy.in_front_of(dlock.url), "--connect-timeout", "10s")
    assert victims
    assert (len(dlock.status()["holders"]), dlock.status()["waiters"]) == (1, [])


def test_a_lost_release_is_repeated_and_not_taken_for_a_lost_lock(dlock, proxy):
    victims = lose_reply(proxy, b"\r\nrelease\r\n")
    assert dlock.attempt("-u", proxy.in_front_of(dlock.url)).succeeds() == "ran\n"
    assert victims
    assert len(dlock.json("history", "job")["runs"]) == 1


RELEASES = [("etcd", b"request_delete_range"), ("kubectl", b"outcome=ran")]


@pytest.mark.parametrize("later_runs", [0, 21])
@pytest.mark.parametrize("store, marker", RELEASES)
def test_a_lost_reply_to_a_release_is_no_lost_lock(request, client, own, store, marker, later_runs):
    server = request.getfixturevalue(f"{store}_server")
    dlock, proxy = client(server.fresh_url()), own(Proxy(server.port))
    victims = lose_reply(proxy, marker, silently=True)
    words = ["-u", proxy.in_front_of(dlock.url), "--connect-timeout", "2m", "--lease", "5m"]
    run = dlock.start("-n", "job", *words, "true")
    until(lambda: victims and not dlock.is_held())
    for _ in range(later_runs):
        dlock.attempt().succeeds()
    victims[0].cut()
    run.finish().succeeds()
    assert dlock.json("stats")[0]["finished"] == later_runs + 1


@pytest.mark.parametrize("store, marker", RELEASES)
def test_nor_is_that_to_a_release_that_had_to_read_anew(request, client, own, store, marker):
    server = request.getfixturevalue(f"{store}_server")
    dlock, proxy = client(server.fresh_url()), own(Proxy(server.port))
    releases = []

    def outdate_first(link, data):
        if marker in data:
            releases.append(link)
            if len(releases) == 1:
                dlock.attempt()
        return data

    proxy.on_request = outdate_first
    proxy.on_reply = lambda link, data: link.cut() or b"" if link in releases[1:2] else data
    words = ["-u", proxy.in_front_of(dlock.url), "--connect-timeout", "20s"]
    dlock("-n", "job", *words, "true").succeeds()
    assert len(releases) > 1


@pytest.mark.parametrize("is_answered", [True, False])
@pytest.mark.parametrize("store, marker", RELEASES)
def test_a_release_without_a_reading_notices_a_deletion(
    request, client, own, store, marker, is_answered
):
    server = request.getfixturevalue(f"{store}_server")
    dlock, proxy = client(server.fresh_url()), own(Proxy(server.port))
    place, releases = dlock.url.split("/", 3)[3], []

    def delete_first(link, data):
        if marker in data and not releases:
            releases.append(link)
            if store == "etcd":
                server("del", "--prefix", f"/{place}/job/")
            else:
                server.api.ask("DELETE", leases_at(dlock.url) + "/job")
        return data

    proxy.on_request = delete_first
    if not is_answered:
        proxy.on_reply = lambda link, data: link.cut() or b"" if link in releases else data
    words = ["-u", proxy.in_front_of(dlock.url), "--prefix", "", "--connect-timeout", "20s"]
    dlock("-n", "job", *words, "true").fails(76, "lost before the job ended")


def test_an_acquire_that_arrives_after_its_release_takes_nothing(dlock, proxy, redis):
    dlock.attempt().succeeds()  # so that the server has the script
    dlock.attempt("-u", proxy.in_front_of(dlock.url)).succeeds()
    with socket.create_connection(("127.0.0.1", redis.port)) as late:
        first_request = proxy.links[0].sent.partition(b"\r\n*")[0] + b"\r\n"
        late.sendall(first_request)
        assert b"has had this request" in late.recv(4096)
    assert not dlock.is_held()


@pytest.mark.parametrize(
    "store, markers",
    [
        ("redis", [b"cancelled", b"lock:c"]),
        ("postgres", [b"removed AS", b"lock:c".hex().encode()]),
    ],
)
def test_a_late_withdrawal_spares_the_same_runs_later_hold(request, client, own, store, markers):
    server = request.getfixturevalue("redis" if store == "redis" else "postgres_server")
    dlock = client(server.url if store == "redis" else server.fresh_url())
    proxy, late = own(Proxy(server.port)), {}

    def hold_back(link, data):
        if late or not all(marker in data for marker in markers):
            return data
        late[link] = data
        link.strand()
        return b""

    dlock.attempt().succeeds()  # so that the server has the script
    first, second = [dlock.hold(name=name) for name in "ab"]
    run = dlock.queue("-u", proxy.in_front_of(dlock.url), "-n", "b", "-n", "c", name="a")
    # A run's first wait sets how long it stays in all the queues after its second.
    throughout(0.25, run.is_running)
    first.finish().succeeds()
    dlock.await_queued(run, "b")
    others = [dlock.hold(name=name) for name in "ac"]
    proxy.on_request, proxy.is_blocked = hold_back, lambda link: link in late
    second.finish().succeeds()
    until(lambda: late)
    for holder in others:
        holder.finish().succeeds()
    run.await_start()
    if store == "redis":
        server("DEL", *server("KEYS", "*receipt*"))  # as after half a minute
    [(link, withdrawal)] = late.items()
    link.deliver(withdrawal)
    throughout(0.5, lambda: dlock.status("c")["holders"])
    run.finish().succeeds()


def test_a_late_release_leaves_the_next_holder_alone(dlock, proxy):
    dlock.attempt().succeeds()  # so that the server has the script
    first = dlock.hold("-u", proxy.in_front_of(dlock.url), "--lease", "1s")
    held_back = []
    proxy.on_request = lambda _, data: (
        held_back.append(data) or b"" if b"\r\nrelease\r\n" in data else data
    )
    first.finish()
    second = dlock.hold()
    proxy.heal()
    with socket.create_connection(("127.0.0.1", proxy.port)) as late:
        late.sendall(held_back[0])
        assert late.recv(4096) == b"*0\r\n"
    assert [holder["pid"] for holder in dlock.status()["holders"]] == [second.pid]
    second.finish().succeeds()


@pytest.mark.parametrize("kind", ["-tfair", "-tread", "-tfenced", "--permits=1"])
def test_a_connection_cut_after_any_command_leaves_no_lasting_key(dlock, proxy, redis, kind):
    url = proxy.in_front_of(dlock.url)
    for last in itertools.count(1):
        replies = itertools.count(1)

        def cut_at_last(_, data):
            if next(replies) >= last:
                proxy.refusing = True
                proxy.cut()
            return data

        proxy.heal()
        proxy.on_reply = cut_at_last
        redis("FLUSHALL")
        holder = dlock.hold("-twrite" if kind == "-tread" else kind)
        words = ["-u", url, kind, "--connect-timeout", "300ms", "-w", "300ms"]
        run = dlock.start("-n", "job", *words, "sleep", "0.03")
        until(lambda: dlock.status()["waiters"] or not run.is_running())
        assert redis.lasting_keys() == []
        holder.finish()
        run.finish()
        assert redis.lasting_keys() == []
        if not proxy.refusing:
            break
    assert last > 3


def test_tokens_rise_across_release_expiry_force_and_flush(dlock, redis):
    tokens = []

    def hold(*words):
        run = dlock.hold("-t", "fenced", *words)
        tokens.append(run.token)
        return run

    hold().finish()
    hold("--lease", "500ms").vanish()
    hold()
    dlock("release", "--force", "job").succeeds()
    hold().finish()
    redis("FLUSHALL")
    hold().finish()
    # Nor does a server clock that is behind the last token make them fall.
    redis("SET", "redisson_lock_token:{lock:job}", tokens[-1] + 10**12)
    hold().finish()
    tokens.append(dlock.hold().token)
    assert tokens == sorted(set(tokens))
    assert tokens[-1] == tokens[-3] + 10**12 + 2 < 2**53


def test_an_uncontended_run_is_one_connection_and_two_round_trips(dlock, proxy, redis):
    redis("ACL", "SETUSER", "cron", "on", ">secret", "~*", "&*", "+@all")
    url = f"redis://cron:secret@127.0.0.1:{proxy.port}/3"

    def traffic():
        proxy.links.clear()
        dlock("-u", url, "-n", "job", "true").succeeds()
        return [link.round_trips for link in proxy.links]

    # On a busy machine even `true` can last long enough to be watched.
    until(lambda: traffic() == [2], "a run of two round trips")
    assert redis("KEYS", "*") == [] != redis("KEYS", "*", db=3)


def test_a_success_that_arrives_after_its_lease_is_not_kept_quiet(dlock, proxy, redis):
    def is_named():
        redis("FLUSHALL")
        proxy.on_request = lambda _, data: b"" if b"\r\nrelease\r\n" in data else data
        holder = dlock.hold("-u", proxy.in_front_of(dlock.url), "--dedupe", "1h", "-l", "500ms")
        holder.process.stdin.close()
        until(lambda: not redis("EXISTS", "lock:job"))
        proxy.heal()
        proxy.cut()
        holder.process.wait()
        message = holder.process.stderr.read()
        assert message  # on a busy machine the release fails, which has its own
        return b"may repeat the job" in message and holder.process.returncode == 0

    until(is_named)
