"""The self-contained dlock, where little or nothing else is installed."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from support import build, processes
from support.certificates import Authority
from support.namespace import CONTAINER, INIT
from support.postgres import Postgres
from support.redis import Redis
from support.root import ARBITRARY_USER, Root
from support.server import NOBODY, Server, free_port, open_folder
from support.waiting import until

MAIN = ["--name", "job:<1>", "--strategy", "fail-fast", "--"]
BRIEF_JOB = ["/dlock", "--version"]


@pytest.fixture(scope="module")
def secure():
    """An authority, and the URLs of a Redis and a PostgreSQL that it has certified."""
    authority, port = Authority(open_folder()), free_port()
    options = authority.server_options("IP:127.0.0.1")
    certificate, key = options[1], options[3]
    shutil.chown(key, "nobody")
    settings = ["fsync=off", "ssl=on", f"ssl_cert_file={certificate}", f"ssl_key_file={key}"]
    with Redis("--tls-port", port, *options) as redis, Postgres(*settings) as postgres:
        redis.await_maturity()
        yield authority, {"redis": f"rediss://127.0.0.1:{port}", "postgres": postgres.url}
    shutil.rmtree(authority.folder)


def runs_the_main_job(root, secure, job):
    authority, urls = secure
    root.copy(authority.certificate, "ca.pem")
    for url in urls.values():
        words = ["-u", url, "--tls-ca", "/ca.pem"]
        root(*words, *MAIN, *job).succeeds()
        outside = ["-u", url, "--tls-ca", authority.certificate]
        name = f"job:{job[1]}"
        assert root.dlock.json("history", name, *outside)["runs"][0]["user"] == str(ARBITRARY_USER)
        holder = root.dlock.hold(*outside, name=name)
        root(*words, *MAIN, *job).fails(75, "is held by")
        holder.finish().succeeds()


@pytest.mark.parametrize("folders", [[], ["proc"]])
def test_the_main_job_runs_in_a_root_with_nothing_else(dlock, secure, folders):
    root = Root(dlock).make(*folders)
    root.copy(Path(dlock.path), "job")
    runs_the_main_job(root, secure, ["/job", "--version"])


def test_the_main_job_runs_beside_busybox(dlock, secure):
    root = Root(dlock).make("proc").add_busybox()
    runs_the_main_job(root, secure, ["/bin/sleep", "0.1"])
    assert root("-n", "job", "-c", 'echo "$DLOCK_NAME $PPID"').succeeds().startswith("job ")


@pytest.mark.release
def test_the_main_job_runs_on_an_older_debian(dlock, secure):
    root = Root(dlock)
    listing = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm"]
    mirror = subprocess.check_output([*listing, "Origin: Debian"], text=True).split()[0]
    words = ["/usr/sbin/debootstrap", "--variant=minbase", "bullseye", root.folder, mirror]
    subprocess.run([*CONTAINER, *INIT, *words], check=True, capture_output=True)
    runs_the_main_job(root, secure, ["/bin/sleep", "0.1"])
    url = dlock.url.replace("127.0.0.1", "localhost")
    root.write("etc/hosts", "127.0.0.1 localhost\n")
    assert root("-u", url, "-n", "<user>", "printenv", "DLOCK_NAME", user=1).out == "daemon\n"
    root.copy(build.DEFAULT_DLOCK, "dlock")
    assert "GLIBC" in root("--version").err


@pytest.mark.parametrize("folders", [[], ["proc"]])
@pytest.mark.parametrize("ending", ["revoked", "deleted", "terminated", "guardian killed"])
def test_pid_1_stops_its_whole_job_before_the_next_starts(dlock, redis, folders, ending):
    root = Root(dlock).make("out", *folders).add_job()
    first = root.start("-njob", "--grace=50ms", "/job", "/out/log", "A", 600000, "tree")
    until(lambda: len({line.split()[4] for line in dlock.lines()}) == 3)
    second = dlock.start("-njob", "-w1m", "life", "log", "B", 20)
    dlock.await_queued(second)
    [front] = processes.children(first.pid)
    [guardian] = set(dlock.processes("lock-guardian")) & set(processes.children(front))
    if ending == "revoked":
        dlock("release", "--force", "job").succeeds()
    elif ending == "deleted":
        redis("DEL", "lock:job")
    else:
        os.kill(*(front, signal.SIGTERM) if ending == "terminated" else (guardian, signal.SIGKILL))
    assert first.ends().status == {"terminated": 143, "guardian killed": 125}.get(ending, 76)
    second.finish().succeeds()
    labels = [line[0] for line in dlock.lines()]
    assert labels == sorted(labels)


def test_what_is_missing_is_named_before_the_lock_is_taken(dlock, redis):
    root = Root(dlock).make("proc")
    root("-njob", "-c", "true").fails(64, "/bin/sh")
    root("-njob", "--fallback", "true", *BRIEF_JOB).fails(64, "/bin/sh")
    root("-njob", "--schedule=@daily", "--tz=Asia/Tokyo", *BRIEF_JOB).fails(64, "tzdata")
    root("-njob", "-u", "local:", *BRIEF_JOB).fails(69, "no home")
    root("-njob", "-u", "local:/locks", *BRIEF_JOB).fails(69, "Read-only")
    assert not redis("KEYS", "*")
    root("-njob", "-u", "postgres://127.0.0.1:1/d", "--connect-timeout=50ms", *BRIEF_JOB).fails(
        69, "ROLE@"
    )
    assert (
        "no /proc"
        in dlock.spawn(*CONTAINER, "sh", "-c", "mount -n -t tmpfs none /proc; dlock doctor; :")
        .finish()
        .out
    )
    root.write("script", "#!/bin/bash -e\n", 0o755)
    root.copy(Path("/bin/true"), "true")
    root("-njob", "/script").fails(127, "'/bin/bash', is missing")
    root("-njob", "/true").fails(127, "dynamic loader")
    root("-n<@|hash>", "--schedule=@daily", *BRIEF_JOB).succeeds()


def test_a_name_is_the_same_node_without_locales(client, fresh_url):
    dlock, name = client(fresh_url("zookeeper")), "grüße:日本:😀"
    dlock.spawn(build.DEFAULT_DLOCK, "-n", name, "-c", "echo 1; cat").await_start()
    Root(dlock).make("proc")("-n", name, "-w0", *BRIEF_JOB).fails(75, name)


@pytest.mark.parametrize(
    "place, variable",
    [
        ("/etc/ssl/certs/ca-certificates.crt", ""),
        ("/etc/ssl/cert.pem", ""),
        ("/etc/pki/tls/certs/ca-bundle.crt", ""),
        ("/etc/ssl/certs/HASH.0", ""),
        ("/etc/pki/tls/certs/HASH.0", ""),
        ("/own.pem", "SSL_CERT_FILE"),
        ("/own/HASH.0", "SSL_CERT_DIR"),
    ],
)
def test_the_trust_store_is_found(dlock, secure, place, variable):
    authority, urls = secure
    hashing = ["openssl", "x509", "-hash", "-noout", "-in", authority.certificate]
    place = place.replace("HASH", subprocess.check_output(hashing, text=True).strip())
    value = os.path.dirname(place) if variable == "SSL_CERT_DIR" else place
    root, words = Root(dlock), ["status", "job", "-u", urls["redis"]]
    # One that would have another OpenSSL's module loaded.
    config = "openssl_conf = a\n[a]\nproviders = b\n[b]\nfips = c\n[c]\nactivate = 1\n"
    root.write("usr/lib/ssl/openssl.cnf", config)
    root.write("etc/ssl/certs/ca-certificates.crt", "")
    root(*words).fails(77, "not trusted")
    root.copy(authority.certificate, place)
    root(*words, **({variable: value} if variable else {})).succeeds()
    if not variable:
        root(*words, SSL_CERT_FILE="/none", SSL_CERT_DIR="/none").fails(77, "not trusted")


class NameServer(Server):
    """resolv.conf cannot name a port, so it has a loopback address of its own."""

    def __init__(self, name):
        super().__init__()
        self.name, self.address = name, f"127.53.{self.port // 256}.{self.port % 256}"
        self.start()

    def command(self):
        words = ["/usr/sbin/dnsmasq", "--no-daemon", "--conf-file=", "--no-resolv", "--no-hosts"]
        words += ["--bind-interfaces", f"--listen-address={self.address}", "--local=/#/"]
        return [*words, f"--host-record={self.name},127.0.0.1"]

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.address, 53)) == 0


@pytest.mark.parametrize("order", ["", "hosts: files mdns4_minimal [NOTFOUND=return] resolve dns"])
def test_names_are_resolved_as_in_a_pod(dlock, own, postgres_server, zookeeper_server, order):
    server = own(NameServer("store.team.svc.cluster.test"))
    root = Root(dlock).make("proc")
    search = "search own.svc.cluster.test svc.cluster.test"
    root.write("etc/resolv.conf", f"nameserver {server.address}\n{search}\noptions ndots:5\n")
    root.write("etc/hosts", "127.0.0.1 listed\n")
    if order:
        root.write("etc/nsswitch.conf", order + "\n")
    for url in (dlock.url, postgres_server.fresh_url(), zookeeper_server.fresh_url()):
        for host in ("store.team", "listed"):
            root("-njob", "-u", url.replace("127.0.0.1", host), *BRIEF_JOB).succeeds()
    root.write("etc/hosts", "127.0.0.2 store.team\n")
    root.write("etc/nsswitch.conf", "hosts: dns files\n")
    root("-njob", "-u", dlock.url.replace("127.0.0.1", "store.team"), *BRIEF_JOB).succeeds()
    absent = ["-u", "redis://absent", "--connect-timeout=300ms"]
    root("-njob", *absent, *BRIEF_JOB).fails(69, "absent")


class Users:
    """The extra ones stand for LDAP's: only a module of the host's C library knows them."""

    def __init__(self, dlock, order):
        self.dlock, self.default = dlock, shutil.copy(build.DEFAULT_DLOCK, dlock.folder / "default")
        lines = ""
        for name, uid in (("shadowing", NOBODY), ("remote", 4711)):
            home = dlock.write(f"{name}/file", "").parent
            os.chown(home, uid, uid)
            lines += f"{name}:x:{uid}:{uid}::{home}:/bin/sh\n"
        self.file = dlock.write("extra/passwd", lines)
        dlock.write("nsswitch.conf", f"# passwd: none\npasswd{order}\n")

    def ask(self, user, program, *words, hides=""):
        script = "mount -n --bind nsswitch.conf /etc/nsswitch.conf\n"
        script += f"mount -n --bind extra /var/lib/extrausers\n{hides}\n"
        script += f'exec setpriv --reuid={user} --regid={user} --clear-groups "$@"'
        unshare = ["unshare", "-m", "sh", "-ec", script, "sh"]
        return self.dlock.spawn(*unshare, program, *words).finish()


@pytest.mark.parametrize(
    "order, user, name",
    [
        (":\tfiles", 4711, "4711"),
        (": files systemd", 4711, "4711"),
        (": files extrausers", NOBODY, "nobody"),
        (": files extrausers", 4711, "remote"),
        (": extrausers files", NOBODY, "shadowing"),
        (": files [NOTFOUND=continue]extrausers", 4711, "remote"),
        (": files [SUCCESS=continue] extrausers", NOBODY, "shadowing"),
        (": files\npasswd: extrausers files", NOBODY, "shadowing"),
        (" extrausers files", 4711, "remote"),
    ],
)
def test_both_builds_take_a_user_for_the_same(dlock, order, user, name):
    users = Users(dlock, order)
    for program in (dlock.path, users.default):
        assert f" lock:{name}\n" in users.ask(user, program, "-n<user>", "--dry-run").succeeds()


def test_a_user_who_cannot_be_looked_up_gets_no_other_key_or_folder(dlock):
    users = Users(dlock, ": files extrausers")
    users.ask(4711, users.default, "-ulocal:", "-njob", "--min-hold=1h", "true").succeeds()
    users.ask(4711, dlock.path, "-ulocal:", "-njob", "-w0", "true").fails(75, "minimum hold")
    no_getent = "mount -n --bind /dev/null /usr/bin/getent"
    for hides, mode in ((no_getent, 0o644), ("", 0o600)):
        users.file.chmod(mode)
        for words in (["-n<user>", "true"], ["-ulocal:", "-njob", "true"]):
            users.ask(4711, dlock.path, *words, hides=hides).fails(69, "cannot look up user")


def test_postgres_finds_the_role_and_the_home_of_a_remote_user(dlock, secure):
    users, url = Users(dlock, ": files extrausers"), secure[1]["postgres"]
    stranger = Authority(dlock.folder).certificate
    dlock.write("remote/.postgresql/root.crt", stranger.read_bytes())
    for program in (dlock.path, users.default):
        words = [program, "status", "job", "-u", url + "?sslmode=require"]
        users.ask(4711, *words, hides="unset HOME").fails(77, "certificate verify failed")


def test_no_engine_of_the_hosts_is_loaded(dlock, secure):
    authority, urls = secure
    url = f"{urls['postgres']}?sslmode=require&sslcert={authority.certificate}&sslkey=afalg:k"
    dlock.attempt("-u", url).fails(69, "engine")


def test_pid_1_without_proc_does_not_take_an_older_process_for_its_job(dlock):
    script = "mount -n -t tmpfs none /proc; sleep 600 & exec dlock -n job echo ran"
    dlock.spawn(*CONTAINER, "sh", "-ec", script).finish().fails(125, "/proc")
