"""ACLs, restricted servers, TLS, sockets, and servers that are not Redis."""

import contextlib
import re
import socket
import subprocess
import threading

import pytest

from support import build
from support.certificates import Authority
from support.redis import Redis
from support.server import free_port
from support.waiting import throughout


def documented_acl():
    page = (build.ROOT / "man/dlock-stores.7.md").read_text()
    block = re.search(r"ACL SETUSER dlock on >PASSWORD(.*?)\n\n", page, re.S)
    return block[1].split()


@pytest.fixture
def restricted(dlock, redis):
    def log_in(*rules):
        redis("ACL", "SETUSER", "limited", "reset", "on", ">pw", "resetchannels", *rules)
        return ["-u", dlock.url.replace("//", "//limited:pw@")]

    return log_in


def exercise(dlock, login, kind="-tfair"):
    """Acquires, waits, renews and releases."""
    holder = dlock.hold(*login, kind, "--lease", "1s")
    waiter = dlock.queue(*login, kind.replace("read", "write"))
    throughout(1.2, lambda: not waiter.has_output())
    holder.finish().succeeds()
    waiter.await_start().finish().succeeds()


@pytest.mark.parametrize("kind", ["-tfair", "-tread", "-tfenced", "--permits=1"])
def test_the_documented_acl_is_enough(dlock, redis, restricted, kind):
    login = restricted(*documented_acl())
    redis("ACL", "LOG", "RESET")
    exercise(dlock, login, kind)
    dlock("-n", "job", kind, *login, "--min-hold", "1h", "--dedupe", "1h", "true").succeeds()
    for words in (
        ["status", "job"],
        ["list"],
        ["stats"],
        ["history", "job"],
        ["release", "--force", "job"],
    ):
        dlock(*words, *login).succeeds()
    assert "denied" not in dlock("doctor", *login).succeeds()
    assert redis("ACL", "LOG") == []


def test_it_polls_without_channels_and_server_commands(dlock, redis, restricted):
    rules = [rule for rule in documented_acl() if not rule.startswith("&")]
    login = restricted(*rules, "-info", "-role", "-wait", "-client") + ["--replicas", "0"]
    exercise(dlock, login)
    holder = dlock.hold(*login, "--lease", "1h")
    redis("DEL", "lock:job")
    holder.ends().fails(76, "was lost")
    assert "SUBSCRIBE is denied" in dlock("doctor", *login).succeeds()


@pytest.mark.parametrize("missing", ["eval", "hset", "time"])
def test_a_missing_right_is_named(dlock, redis, restricted, missing):
    redis("SCRIPT", "FLUSH")
    dlock.attempt(*restricted(*documented_acl(), f"-{missing}")).fails(77, missing)
    assert not dlock.is_held()


@pytest.mark.parametrize("missing", ["hincrby", "lpush"])
def test_doctor_needs_the_rights_that_a_run_does(dlock, restricted, missing):
    assert dlock("doctor", *restricted(*documented_acl(), f"-{missing}")).status == 77


@pytest.mark.parametrize("denied", ["-script", "-evalsha"])
def test_it_does_without_the_script_cache(dlock, restricted, denied):
    exercise(dlock, restricted("~*", "&*", "+@all", denied))


def test_scripts_may_be_flushed_mid_job(dlock, redis):
    holder = dlock.hold("--lease", "1s")
    throughout(1.5, lambda: redis("SCRIPT", "FLUSH") and dlock.is_held())
    holder.finish().succeeds()


def test_a_refused_login_leaves_no_grant_under_the_default_user(dlock, redis):
    dlock.attempt("-u", dlock.url.replace("//", "//nobody:wrong@")).fails(
        77, "user name or password"
    )
    dlock.attempt(env={"DLOCK_PASSWORD": "needless"}).fails(77, "has no password")
    dlock.attempt("-u", dlock.url + "/99").fails(69, "no such database")
    assert not redis("EXISTS", "lock:job")


def test_an_evicted_lock_is_reported(client, own):
    server = own(Redis("--maxmemory-policy", "volatile-ttl"))
    dlock = client(server.url)
    holder = dlock.hold()
    server("CONFIG", "SET", "maxmemory", 1)
    holder.ends().fails(76, "was lost")
    server("CONFIG", "SET", "maxmemory", "100mb")
    assert re.search("problem +eviction", dlock("doctor").out)


def test_a_full_server_still_renews_and_releases(client, own):
    server = own(Redis())
    holder = client(server.url).hold("--lease", "1s")
    server("CONFIG", "SET", "maxmemory", 1)
    throughout(1.5, lambda: server("EXISTS", "lock:job"))
    holder.finish().succeeds()
    assert not server("EXISTS", "lock:job")


def test_ipv6_and_a_socket_with_password_and_database(client, own):
    server = own(Redis("--bind", "127.0.0.1", "::1", "--unixsocket", "redis.sock", password="pw"))
    dlock = client(f"redis://:pw@[::1]:{server.port}/5")
    dlock.hold()
    dlock.attempt(
        "-u", f"unix://{server.folder}/redis.sock?db=5", env={"DLOCK_PASSWORD": "pw"}
    ).fails(75)
    dlock.attempt("-u", f"unix://:pw@{server.folder}/redis.sock").succeeds()


@pytest.fixture
def tls(client, own):
    """tls(names) gives a Dlock for a server whose certificate has those names, and its authority."""

    def start(names, verifies_clients=False):
        port = free_port()
        dlock = client(f"rediss://localhost:{port}")
        authority = Authority(dlock.folder)
        own(Redis("--tls-port", port, *authority.server_options(names, verifies_clients)))
        return dlock, authority

    return start


@pytest.mark.watchdog
def test_tls_serves_a_whole_run(tls):
    dlock, _ = tls("DNS:localhost")
    dlock.write("config", 'tls-ca = "ca.pem"')
    dlock.env["DLOCK_CONFIG"] = "config"
    exercise(dlock, [])


def test_tls_verifies_the_chain_and_the_name(tls):
    dlock, _ = tls("DNS:elsewhere.test")
    Authority(dlock.folder, "stranger")
    name = ["--tls-server-name", "elsewhere.test"]
    dlock.attempt("--tls-ca", "ca.pem").fails(77, "not for localhost", "--tls-server-name")
    dlock.attempt("--tls-ca", "ca.pem", "-u", dlock.url.replace("localhost", "127.0.0.1")).fails(
        77, "not for"
    )
    dlock.attempt(*name).fails(77, "not trusted")
    dlock.attempt(*name, "--tls-ca", "stranger.pem").fails(77, "not trusted")
    dlock.attempt(*name, "--tls-ca", "missing.pem").fails(64, "--tls-ca")
    dlock.attempt(*name, "--tls-ca", "ca.pem").succeeds()
    dlock.attempt("-u", dlock.url.replace("rediss", "redis"), "--connect-timeout", "200ms").fails(
        69
    )


def test_the_systems_trust_store_is_used_as_a_folder_or_a_bundle(tls):
    dlock, authority = tls("DNS:localhost")
    trusted = dlock.write("trusted/ca.pem", authority.certificate.read_bytes()).parent
    subprocess.run(["openssl", "rehash", trusted], check=True)
    dlock.attempt(env={"SSL_CERT_DIR": str(trusted)}).succeeds()
    dlock.attempt(env={"SSL_CERT_FILE": str(authority.certificate)}).succeeds()


def test_client_certificates(tls):
    dlock, authority = tls("DNS:localhost", verifies_clients=True)
    authority.issue("client", "DNS:client")
    trust = ["--tls-ca", "ca.pem"]
    dlock.attempt(*trust).fails(77, "--tls-cert")
    dlock.attempt(*trust, "--tls-cert", "client.pem", "--tls-key", "ca.key").fails(64, "--tls-key")
    dlock.attempt(*trust, "--tls-cert", "client.pem", "--tls-key", "client.key").succeeds()


def test_a_plain_run_loads_no_other_stores_library(dlock):
    libraries = open(f"/proc/{dlock.hold().guardian}/maps").read()
    assert not re.search("libssl|libcrypto|libpq|libzookeeper", libraries)


@pytest.mark.parametrize(
    "opening, forever",
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", b""),
        (b"+OK\r\n", b""),
        (b"*2\r\n+result\r\n+maybe\r\n", b""),
        (b"+", b"x"),
        (b"$2000000000\r\n", b"x"),
        (b"*2000000000\r\n", b":1\r\n"),
        (b"", b"*1\r\n"),
    ],
)
def test_a_reply_that_is_not_rediss_fails_in_bounded_memory(client, own, opening, forever):
    listener = own(socket.create_server(("127.0.0.1", 0)))
    sent = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection, contextlib.suppress(OSError):
                    connection.recv(1 << 20)
                    connection.sendall(opening)
                    while forever and len(sent) < 10000:
                        connection.sendall(forever * (65536 // len(forever)))
                        sent.append(65536)
                    connection.recv(1 << 20)

    threading.Thread(target=serve, daemon=True).start()
    dlock = client(f"127.0.0.1:{listener.getsockname()[1]}")
    dlock.attempt("--connect-timeout", "20s").fails(69, "not Redis")
    listener.shutdown(socket.SHUT_RDWR)
    # Socket buffers take a few megabytes more than dlock reads.
    assert sum(sent) < 50_000_000
