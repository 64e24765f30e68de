"""A store that starts late, credentials that rotate, and URLs as other clients write them."""

import os
import shutil

import pytest

from conftest import SERVERS
from support.certificates import Authority
from support.compatibles import HaProxy
from support.postgres import Postgres
from support.proxy import Proxy
from support.redis import Redis
from support.server import free_port
from support.waiting import throughout, until


def has_said(run, text):
    """For a run with -v."""
    return until(lambda: text in run.process.stderr.readline() or not run.is_running())


@pytest.mark.plain
@pytest.mark.parametrize("store", SERVERS)
@pytest.mark.parametrize("patience", [["-w", "30m"], ["--connect-timeout", "20s"]])
def test_a_store_that_starts_after_the_run_is_waited_for(request, client, own, store, patience):
    server, port = request.getfixturevalue(f"{store}_server"), free_port()
    dlock = client(server.fresh_url().replace(str(server.port), str(port)))
    run = dlock.start("-v", "-n", "job", "--connect-timeout", "1s", *patience, "echo", "ran")
    has_said(run, b"retrying")
    throughout(1.2, run.is_running)
    own(Proxy(server.port, port))
    result = run.finish()
    assert (result.status, result.out) == (0, "ran\n")


@pytest.mark.parametrize("words", [["status", "job"], ["list"], ["release", "--force", "job"]])
def test_the_subcommands_wait_for_it_too(client, own, redis, words):
    port = free_port()
    run = client(f"127.0.0.1:{port}").start(*words, "-v", "--connect-timeout", "30s")
    has_said(run, b"retrying")
    own(Proxy(redis.port, port))
    assert run.finish().status == 0


def test_only_the_default_url_fails_at_once_and_is_blamed(dlock):
    alone = ["unshare", "--map-root-user", "--net", "sh", "-c", '"$@"', "sh", "dlock"]
    run = dlock.spawn(*alone, "-n", "job", "-w", "1h", "true", env={"DLOCK_URL": None})
    run.finish().fails(69, "127.0.0.1:6379", "--url")


def test_a_full_server_has_been_reached(client, own):
    server = own(Redis())
    dlock = client(server.url)
    holder = dlock.hold(name="other")
    until(lambda: server.info("clients")["connected_clients"] == "3", "the holder's second")
    server("CONFIG", "SET", "maxclients", 2)
    dlock.attempt("--connect-timeout", "300ms").fails(69, "maxclients")
    waiter = dlock.request("--connect-timeout", "500ms")
    throughout(1.5, waiter.is_running)
    holder.finish().succeeds()
    waiter.await_start()


def test_a_balancer_over_a_primary_and_its_replicas(client, own):
    primary, *replicas = [own(Redis("--repl-diskless-sync", "no")) for _ in range(3)]
    for replica in replicas:
        replica.follow(primary)
    primary.await_maturity()
    dlock = client(f"127.0.0.1:{own(HaProxy(primary, *replicas)).port}")
    for _ in range(15):
        assert dlock.attempt().succeeds() == "ran\n"
    holder = dlock.hold("--lease", "3s")
    waiter = dlock.queue()
    throughout(2, lambda: not waiter.has_output())
    holder.finish().succeeds()
    waiter.await_start()
    assert "TRACKING is denied" not in dlock("doctor").out
    dlock("release", "--force", "job").succeeds()
    waiter.ends().fails(76, "revoked")


def survives(dlock, login, change, lease=3):
    """A holder and its standby both outlive the change, which must drop their connections."""
    holder = dlock.hold(*login, "--lease", lease)
    waiter = dlock.await_refusal(dlock.request(*login, "-v"))
    change()
    throughout(lease + 0.5, lambda: holder.is_running() and waiter.is_running())
    holder.finish().succeeds()
    waiter.await_start()


@pytest.mark.watchdog
def test_a_replaced_password_file_is_read_again(client, own):
    server = own(Redis(password="old"))
    dlock = client(server.url)
    dlock.write("secret", "old\n")

    def rotate():
        server("CONFIG", "SET", "requirepass", "new")
        server.password = "new"
        dlock.write("secret", "")  # as a writer leaves it for a moment
        server("CLIENT", "KILL", "TYPE", "normal")
        until(lambda: server("ACL", "LOG"), "a login with the old password")
        dlock.write("secret", "new\r\n")

    survives(dlock, ["--password-file", "secret"], rotate)


def test_a_password_from_a_pipe_is_read_once(client, own):
    server = own(Redis(password="pw"))
    dlock = client(server.url)
    job = "redis-cli -p $0 -a pw client kill type normal >/dev/null 2>&1; sleep 2.5; echo ran"
    script = f"dlock -n job -l 2s --password-file <(echo pw) sh -c '{job}' {server.port}"
    assert dlock.shell(script, "bash").succeeds() == "ran\n"


def test_postgres_reads_its_password_again(client, own):
    server = own(Postgres("fsync=off"))
    server.sql("CREATE ROLE cron SUPERUSER LOGIN PASSWORD 'old'")
    dlock = client(server.url.replace("admin", "cron"))
    dlock.write("secret", "old")

    def rotate():
        dlock.write("secret", "new")
        server.sql("ALTER ROLE cron PASSWORD 'new'")
        server.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'cron'")

    survives(dlock, ["--password-file", "secret"], rotate)


@pytest.fixture
def secure(client, own):
    """A Dlock without a URL, a server with both kinds of port, and the one for TLS."""
    dlock, port = client(""), free_port()
    options = Authority(dlock.folder).server_options("DNS:localhost")
    return dlock, own(Redis("--tls-port", port, *options, password="p@ss=/&word")), port


@pytest.mark.watchdog
def test_replaced_certificates_are_read_again(secure):
    dlock, server, port = secure
    dlock.env |= {"DLOCK_URL": f"rediss://localhost:{port}", "DLOCK_PASSWORD": server.password}
    server("CONFIG", "SET", "tls-auth-clients", "yes")
    Authority(dlock.folder).issue("client", "DNS:client")

    def rotate():
        authority = Authority(dlock.folder)
        authority.issue("client", "DNS:client")
        authority.issue("server", "DNS:localhost")
        for name in ("ca.pem", "server.pem"):
            shutil.copy(dlock.folder / name, server.folder)
        files = ["tls-ca-cert-file", "ca.pem", "tls-cert-file", server.folder / "server.pem"]
        server("CONFIG", "SET", *files)
        server("CLIENT", "KILL", "TYPE", "normal")

    rotate()
    login = ["--tls-ca", "ca.pem", "--tls-cert", "client.pem", "--tls-key", "client.key"]
    survives(dlock, login, rotate)


def test_urls_as_other_clients_write_them(secure):
    dlock, server, port = secure
    word, plain = server.password, f"127.0.0.1:{server.port}"
    dlock.hold("-u", f"redis://:{word}@{plain}/2")
    server("ACL", "SETUSER", "open", "on", "nopass", "~*", "&*", "+@all")
    for url in (
        f"valkey://:{word}@{plain}/2",
        f"redis://{word}@{plain}/2?family=0&socket_timeout=5&Protocol=3",
        f"redis://open@{plain}?db=2&family=4",
        f"{plain},password={word},defaultDatabase=2,abortConnect=False,ssl=False",
        f"valkeys://default:{word}@localhost:{port}/2?ssl_cert_reqs=required&ssl_ca_certs=ca.pem",
        f"rediss://:{word}@127.0.0.1:{port}/2?ssl_cert_reqs=CERT_NONE",
        f"rediss://:{word}@127.0.0.1:{port}/2#insecure",
    ):
        dlock.attempt("-u", url).fails(75)
        assert word not in dlock("-n", "job", "--dry-run", "-u", url).succeeds()
    azure = f"localhost:{port},password={word},ssl=True,defaultDatabase=2"
    dlock.attempt("-u", azure, "--tls-ca", "ca.pem").fails(75)
    dlock.attempt("-u", azure).fails(77, "not trusted")
    dlock.attempt("-u", f"redis://wrong@{plain}").fails(77, "user name or password")
    dlock.attempt("-u", f"redis://{plain}?family=6", "--connect-timeout", "50ms").fails(69)
    for parameter, cause in (
        ("read_only=true", "'read_only'"),
        ("keyPrefix=app:", "--prefix"),
        ("family=5", "'family' must be 0 or 4 or 6"),
        ("ssl_cert_reqs=required", "rediss://"),
    ):
        dlock.attempt("-u", f"redis://{plain}?{parameter}").fails(64, cause)


def test_the_wrong_kind_of_port_is_named(secure):
    dlock, server, port = secure
    dlock.attempt("-u", f"redis://localhost:{port}", "-w", "1h").fails(69, "write rediss://")
    for _ in range(3):  # what Redis makes of a handshake depends on its random bytes
        dlock.request("-u", f"rediss://localhost:{server.port}").finish().fails(69, "redis://")


def test_what_is_verified_of_a_certificate(secure):
    dlock, server, port = secure
    dlock.env |= {"DLOCK_URL": f"rediss://localhost:{port}", "DLOCK_PASSWORD": server.password}
    by_number = ["-u", f"rediss://127.0.0.1:{port}"]
    Authority(dlock.folder, "stranger").issue("twin", "DNS:localhost")
    dlock.attempt("--tls-ca", "server.pem").succeeds()
    dlock.attempt("--tls-ca", "twin.pem").fails(77, "not trusted")
    dlock.attempt(*by_number, "--tls-ca", "ca.pem", "--tls-verify", "chain").succeeds()
    dlock.attempt(*by_number, "--tls-ca", "twin.pem", "--tls-verify", "chain").fails(77)
    dlock.attempt(*by_number, "--tls-verify", "none").succeeds()
    assert "not verified" in dlock("doctor", "--tls-verify", "none").succeeds()
    assert "not verified" not in dlock("doctor", "--tls-ca", "ca.pem").succeeds()
    lenient = ["-u", dlock.url + "?ssl_cert_reqs=none"]
    dlock.attempt(*lenient, "--tls-ca", "twin.pem").fails(77, "not trusted")

    dlock.write("config", f'url = "{dlock.url}"\ntls-verify = "none"')
    dlock.attempt("--config", "config").succeeds()
    dlock.attempt("--config", "config", *by_number).fails(77, "not trusted")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to mount over /etc/hosts")
@pytest.mark.parametrize("store", SERVERS)
def test_a_store_that_returns_at_a_new_address(request, client, own, store):
    server, port = request.getfixturevalue(f"{store}_server"), free_port()
    dlock = client(server.fresh_url().replace(f"127.0.0.1:{server.port}", f"store.test:{port}"))
    dlock.write("hosts", "127.0.0.1 store.test\n")
    dlock.prefix = ["unshare", "--mount", "sh", "-c", 'mount -B hosts /etc/hosts; exec "$@"', "sh"]
    old = own(Proxy(server.port, port))
    name = ["--tls-server-name", "127.0.0.1"] * (store == "kubernetes")

    def move():
        own(Proxy(server.port, port, host="127.0.0.2"))
        dlock.write("hosts", "127.0.0.2 store.test\n")
        old.close()

    survives(dlock, name, move, lease=6 if store == "zookeeper" else 3)


def test_zookeeper_refuses_a_password_without_a_user(client, zookeeper_server):
    dlock = client(zookeeper_server.fresh_url())
    dlock.attempt(env={"DLOCK_PASSWORD": "s3cret"}).fails(64, "no user")
    dlock.attempt("-u", dlock.url.replace("//", "//:s3cret@")).fails(64, "no user")
