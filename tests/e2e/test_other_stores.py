"""What is particular to local: and ZooKeeper, and what they share with the other stores."""

import json
import os
import pwd
import re
import shutil
import signal
import uuid
from pathlib import Path

import pytest

from support import build
from support.clock import clock_off_by
from support.kubernetes import leases_at
from support.postgres import Postgres
from support.proxy import Proxy
from support.server import NOBODY
from support.waiting import throughout, until
from support.zookeeper import ZooKeeper


@pytest.fixture
def local(client, fresh_url):
    return client(fresh_url("local"))


def folder_of(dlock):
    return Path(dlock.url.removeprefix("local:"))


def test_the_default_folder_does_not_depend_on_the_environment(client):
    dlock = client("local:")
    home = pwd.getpwuid(0).pw_dir
    # In a namespace of its own, the test's folder stands in for the home.
    script = f"""
    mount --bind . {home}
    dlock -n job -c 'env -i {dlock.path} -u local: -n job --strategy fail-fast true'; echo $?
    chmod 777 .local/state/dlock; XDG_STATE_HOME=/tmp dlock -n job true; echo $?
    """
    result = dlock.spawn("unshare", "--map-root-user", "--mount", "sh", "-c", script).finish()
    assert result.out == "75\n77\n" and "another user can write" in result.err
    assert (dlock.folder / ".local/state").stat().st_mode & 0o777 == 0o700


if os.geteuid() == 0:

    def test_a_folder_shares_locks_through_its_permissions(client, local):
        other = client(local.url, NOBODY)
        folder_of(local).chmod(0o1777)
        holder = local.hold(umask=0o077)
        waiter = other.queue()
        holder.finish()
        waiter.await_start()
        local.attempt().fails(75)
        folder_of(local).chmod(0o700)
        other.attempt().fails(77, "Permission denied")
        other.attempt("-u", "local:").fails(69, "no home")


def test_no_link_in_the_folder_is_followed(local):
    victim = local.write("victim", "precious")
    (folder_of(local) / "lock%3asoft.lock").symlink_to(victim)
    os.link(victim, folder_of(local) / "lock%3ahard.lock")
    local.attempt(name="soft").fails(69)
    local.attempt(name="hard").fails(69, "plain file")
    assert victim.read_text() == "precious"


def test_a_local_lock_lasts_exactly_as_long_as_a_wrapper(local):
    holder = local.hold("--lease", "1h")
    waiter = local.queue()
    os.kill(holder.pid, signal.SIGSTOP)
    os.kill(holder.guardian, signal.SIGKILL)
    throughout(1, lambda: not waiter.has_output())
    os.kill(holder.pid, signal.SIGKILL)
    waiter.await_start()


def test_marks_and_tokens_survive_a_reboot_but_holds_do_not(local):
    local("-n", "done", "--dedupe", "1h", "true").succeeds()
    token = local.hold().token
    rebooted = shutil.copytree(
        folder_of(local), local.folder / "disk", ignore=shutil.ignore_patterns("*.bell")
    )
    local.env["DLOCK_URL"] = f"local:{rebooted}"
    assert local.attempt("--dedupe", "1h", name="done").succeeds() == ""
    assert local.hold().token > token


def test_a_torn_write_falls_back_to_the_text_before(local):
    local("-n", "job", "--dedupe", "1h", "true").succeeds()
    local.attempt("--dedupe", "1h").succeeds()
    path = folder_of(local) / "lock%3ajob.lock"
    with open(path, "r+b") as file:
        file.seek(int(re.search(rb" at=(\d+)", path.read_bytes())[1]))
        file.write(bytes(20))
    assert local.attempt("--dedupe", "1h").succeeds() == ""
    path.write_text("something else")
    local.attempt().fails(69, "damaged", "remove it")


def test_removing_the_folder_stops_the_holder(local):
    holder = local.hold()
    for path in folder_of(local).iterdir():
        path.unlink()
    holder.ends().fails(76, "was lost")


@pytest.mark.parametrize("store", ["local", "postgres", "zookeeper", "etcd", "kubernetes"])
def test_names_that_are_no_longer_used_are_cleared_out(request, client, fresh_url, store):
    dlock = client(fresh_url(store))
    dlock("-n", "kept", "-t", "fenced", "--history", "0", "-l", "500ms", "true").succeeds()
    dlock("-n", "old", "--history", "0", "-l", "500ms", "true").succeeds()

    def stored():
        if store == "local":
            return " ".join(os.listdir(folder_of(dlock))).replace("%3a", ":")
        server = request.getfixturevalue(f"{store}_server")
        if store == "postgres":
            return server.sql("SELECT convert_from(key, 'UTF8') FROM dlock_records", dlock.url)
        if store == "etcd":
            return " ".join(server.keys(dlock.url.removeprefix(server.url) + "/"))
        if store == "kubernetes":
            leases = server.ask("GET", leases_at(dlock.url))["items"]
            return " ".join(lease["metadata"]["name"].replace("-", ":") for lease in leases)
        return server.client("ls", dlock.url.removeprefix(server.url) + "/.dlock")

    assert "lock:old" in stored()
    churn = "for i in $(seq 32); do dlock -n {}$i --history 0 -l 500ms true; done"
    until(
        lambda: dlock.shell(churn.format(uuid.uuid4().hex)) and "lock:old" not in stored(),
        patience=240,
    )
    assert "lock:kept" in stored()


@pytest.mark.watchdog
@pytest.mark.parametrize("kind", [Postgres, ZooKeeper])
def test_a_restart_of_the_server_frees_nothing(client, own, kind):
    server = own(kind())
    dlock = client(server.url)
    holder = dlock.hold("--lease", "1m")
    waiter = dlock.await_refusal(dlock.request("-v"))
    server.restart()
    throughout(1.5, lambda: not waiter.has_output())
    holder.finish().succeeds()
    waiter.await_start()


def test_each_zookeeper_waiter_watches_one_predecessor(client, zookeeper_server):
    dlock = client(zookeeper_server.fresh_url())
    root = dlock.url.removeprefix(zookeeper_server.url)
    dlock.hold()
    for _ in range(4):
        dlock.queue()

    def watchers():
        nodes = re.findall(rf"^{root}/\S+-(\d+)\n((?:\t.*\n)+)", zookeeper_server.ask("wchp"), re.M)
        return [sessions.count("\n") for _, sessions in sorted(nodes)]

    # Each node is watched by its owner, and by the one behind it.
    until(lambda: watchers() == [2, 2, 2, 2, 1])


def test_the_deadline_follows_the_session_that_zookeeper_granted(client, own):
    server = own(ZooKeeper("maxSessionTimeout=1500"))
    dlock = client(server.url)
    holder = dlock.hold("--lease", "1h")
    assert "got 1s500ms" in dlock("doctor").out
    server.pause()
    holder.ends().fails(76, "could not be renewed")


def test_zookeeper_nodes_belong_to_the_user_in_the_url(client, zookeeper_server):
    url = f"{zookeeper_server.url}/{uuid.uuid4().hex}"
    dlock = client(url.replace("//", "//cron:s3cret@"))
    dlock.attempt().succeeds()
    dlock.attempt("-u", url).fails(77, "ACL")


@pytest.mark.skipif(build.IS_STATIC, reason="a static program loads no library")
@pytest.mark.parametrize(
    "url, library, package",
    [
        ("postgres://h/d", "libpq.so.5", "libpq5"),
        ("zk://h", "libzookeeper_mt.so.2", "libzookeeper-mt2"),
        ("rediss://h", "libssl.so.3", "libssl3"),
    ],
)
def test_a_missing_library_is_named_with_its_package(client, url, library, package):
    dlock = client(url)
    dlock.write(f"hidden/{library}", "")
    dlock.attempt(env={"LD_LIBRARY_PATH": f"{dlock.folder}/hidden"}).fails(
        69, f"install the package {package}"
    )


@pytest.mark.parametrize("store", ["postgres", "zookeeper", "etcd", "kubernetes"])
def test_a_silent_server_is_left_for_the_next(request, client, own, store):
    server = request.getfixturevalue(f"{store}_server")
    proxies = [own(Proxy(server.port)) for _ in range(2)]
    hosts = ",".join(f"127.0.0.1:{proxy.port}" for proxy in proxies)
    dlock = client(server.fresh_url().replace(f"127.0.0.1:{server.port}", hosts))
    holder = dlock.hold("--lease", "6s")
    silent = max(proxies, key=lambda proxy: len(proxy.links))
    silent.stalled = True
    for run in [dlock.start("-n", n, "--connect-timeout", "5s", "true") for n in range(4)]:
        run.finish().succeeds()
    throughout(4, holder.is_running)
    holder.finish().succeeds()


@pytest.mark.plain
@pytest.mark.parametrize("written, read", [("+1h", "+0"), ("+0", "+1h"), ("-1h", "+0")])
def test_setting_the_clock_changes_no_span_of_the_local_store(client, fresh_url, written, read):
    dlock = client(fresh_url("local"))

    def at(offset, *words):
        return dlock(*words, env=clock_off_by(offset))

    at(written, "-n", "job", "--dedupe", "10m", "--min-hold", "20m", "true").succeeds()
    at(written, "acquire", "-n", "fixed", "--no-renew", "-l", "30m").succeeds()
    for _ in range(2):
        at(read, "-n", "job", "--strategy", "fail-fast", "true").fails(75, "minimum hold")
        job, fixed = [json.loads(at(read, "status", n, "--json").out) for n in ("job", "fixed")]
        spans = [
            job["dedupe_left_ms"],
            job["holders"][0]["lease_left_ms"],
            fixed["holders"][0]["lease_left_ms"],
        ]
        assert [round(span / 600_000) for span in spans] == [1, 2, 3]
