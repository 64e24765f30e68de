"""What is particular to Kubernetes."""

import contextlib
import os
import re
import socket
import ssl
import textwrap
import time

import pytest

from support import build
from support.clock import clock_off_by
from support.etcd import UNSYNCED
from support.kubernetes import VERBS, ApiServer, leases_at
from support.proxy import Proxy
from support.waiting import throughout, until

BARE = ["--prefix", ""]
FLOW_CONTROL = "/apis/flowcontrol.apiserver.k8s.io/v1"


@pytest.fixture
def api(kubernetes_server):
    return kubernetes_server


@pytest.fixture
def dlock(client, api):
    return client(api.fresh_url())


@pytest.fixture
def overheard(client, own, kubectl_server):
    """A Dlock, and the proxy that its requests pass in plain text."""
    proxy = own(Proxy(kubectl_server.port))
    return client(proxy.in_front_of(kubectl_server.fresh_url())), proxy


def space_of(dlock):
    return dlock.url.rpartition("/")[2]


class Pod:
    """What the kubelet gives a container, with the manual's Role."""

    def __init__(self, api, dlock):
        self.api, self.dlock, self.space = api, dlock, space_of(dlock)
        manual = (build.ROOT / "man/dlock-stores.7.md").read_text()
        role = textwrap.dedent(re.search(r"^    apiVersion: rbac.*?\n\n", manual, re.M | re.S)[0])
        api("apply", "--validate=false", "-n", self.space, "-f", "-", text=role)
        self.home = f"/api/v1/namespaces/{self.space}"
        api.ask("POST", f"{self.home}/serviceaccounts", {"metadata": {"name": "default"}})
        api.await_right(f"system:serviceaccount:{self.space}:default", "get", self.space)
        self.files = "run/secrets/kubernetes.io/serviceaccount"
        dlock.write(f"{self.files}/ca.crt", api.authority.certificate.read_text())
        dlock.write(f"{self.files}/namespace", self.space)
        self.issue_token("first")
        mount = 'mount -B run /var/run && exec "$@"'
        dlock.prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
        del dlock.env["SSL_CERT_DIR"]
        dlock.env |= {"DLOCK_URL": "k8s:", "KUBERNETES_SERVICE_HOST": "127.0.0.1"}
        dlock.env |= {"KUBERNETES_SERVICE_PORT": str(api.port)}

    def issue_token(self, secret):
        """One that is good for as long as that Secret exists."""
        self.api.ask("POST", f"{self.home}/secrets", {"metadata": {"name": secret}})
        wish = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": secret}}}
        issued = self.api.ask("POST", f"{self.home}/serviceaccounts/default/token", wish)
        token = issued["status"]["token"]
        self.dlock.write("new", token).rename(self.dlock.folder / self.files / "token")
        return token


def test_a_pod_needs_only_the_manuals_role(api, dlock):
    pod = Pod(api, dlock)
    holder = dlock.hold(name="report")
    row = api("get", "leases", "-n", pod.space).splitlines()[1].split()
    assert row[:2] == ["lock-report-d59f49610bf5feee", f"dlock:{os.uname().nodename}:{holder.pid}"]
    dlock.attempt("-u", f"K8S:{pod.space.upper()}", name="report").fails(75)
    waiter = dlock.queue(name="report")
    assert len(dlock.json("list")) == 1 and "problem" not in dlock("doctor").succeeds()
    holder.finish().succeeds()
    waiter.await_start().finish().succeeds()
    [lease] = api.ask("GET", leases_at(pod.space))["items"]
    assert "holderIdentity" not in lease["spec"]

    dlock.attempt("-u", "k8s:default").fails(77, f"{pod.space}:default", "get", "namespace default")
    dlock.attempt(env={"KUBERNETES_SERVICE_HOST": None}).fails(64, "k8s://HOST")
    (dlock.folder / pod.files / "token").unlink()
    dlock.attempt().fails(64, "automountServiceAccountToken")


@pytest.mark.watchdog
def test_a_rotated_token_is_used_on_the_same_connection(api, dlock):
    pod = Pod(api, dlock)
    holder = dlock.hold("--lease", "2s")
    throughout(1, holder.is_running)
    dlock.write(f"{pod.files}/token", api.tokens["guest"])
    holder.ends().fails(76, "does not let guest")

    pod.issue_token("second")
    holder = dlock.hold("--lease", "2s", name="other")
    pod.issue_token("third")
    api.ask("DELETE", f"{pod.home}/secrets/second")
    throughout(2.5, holder.is_running)
    holder.finish().succeeds()


@pytest.mark.parametrize("verb", VERBS)
def test_a_missing_right_is_named(api, dlock, verb):
    api.allow("guest", [other for other in VERBS if other != verb], space_of(dlock))
    guest = ["-u", api.url_for("guest", space_of(dlock)), "--connect-timeout", "1s"]
    if verb == "watch":
        dlock.hold()
    if verb == "delete":
        result = dlock("doctor", *guest)
        assert result.status == 1 and "may not delete" in result.out
    else:
        run = dlock.start("list", *guest) if verb == "list" else dlock.request(*guest)
        run.finish().fails(77, f"add the verb {verb}")


def test_bad_credentials_and_addresses_are_named(api, dlock):
    plain = f"127.0.0.1:{api.port}/{space_of(dlock)}"
    result = dlock.attempt("-u", f"k8s://:s3cret@{plain}")
    result.fails(77, "token")
    assert "s3cret" not in result.err
    dlock.attempt("-u", f"k8s://{plain}").fails(77, "--password-file")
    dlock.attempt(env={"SSL_CERT_DIR": None}).fails(77, "--tls-ca")
    dlock.attempt("-u", f"k8s+http://{plain}").fails(69, "k8s://")
    dlock.attempt("-u", dlock.url.replace("k8s", "k8s+http")).fails(64, "in the clear")
    for words in (["-n", "job", "true"], ["status", "job"], ["list"]):
        dlock(*words, env={"DLOCK_URL": dlock.url + "-missing"}).fails(69, "no namespace")
    for url in ("k8s://host", "k8s:a/b", "k8s://host/a?b=c", "k8s://host/a%2fb"):
        dlock.attempt("-u", url).fails(64, "k8s://HOST:PORT/NAMESPACE")
    certificate, key = api.authority.issue("cron", "DNS:cron", "/CN=cron")
    dlock.attempt("-u", f"k8s://{plain}", "--tls-cert", certificate, "--tls-key", key).succeeds()
    dlock.write("token", f"\ufeff{api.tokens['cron']}\r\n")
    dlock.attempt("-u", f"k8s://{plain}", "--password-file", "token").succeeds()


@pytest.mark.plain
@pytest.mark.parametrize("holders, rivals", [("-7m", "+7m"), ("+7m", "-7m")])
def test_a_takeover_heeds_no_nodes_clock(dlock, holders, rivals):
    holder = dlock.hold("--lease", "2s", env=clock_off_by(holders))
    attempt = lambda: dlock.attempt(env=clock_off_by(rivals))
    throughout(3, lambda: attempt().status == 75)
    holder.vanish()
    vanished = time.monotonic()
    until(lambda: attempt().status == 0, "a run that does not wait to get in")
    assert time.monotonic() - vanished > 2


def foreign_lease(api, dlock, **spec):
    # By a clock that is years behind.
    spec |= {"holderIdentity": "operator-7", "renewTime": "2020-01-01T00:00:00.000000Z"}
    metadata = {"name": "job", "annotations": {"theirs": "kept"}}
    api.ask("POST", leases_at(dlock.url), {"metadata": metadata, "spec": spec})
    return leases_at(dlock.url) + "/job"


def test_another_programs_lease_is_busy_until_it_is_cleared(api, dlock):
    path = foreign_lease(api, dlock, leaseDurationSeconds=600)
    before = api.ask("GET", path)["spec"]
    dlock.attempt(*BARE).fails(75, "operator-7")
    dlock.attempt(*BARE, "--permits", 2).fails(75, "operator-7")
    assert [row["key"] for row in dlock.json("list", *BARE)] == ["job"]
    waiter = dlock.await_refusal(dlock.request(*BARE, "-v"))
    assert api.ask("GET", path)["spec"] == before
    api.ask("PATCH", path, {"spec": {"holderIdentity": ""}})
    waiter.await_start()
    lease = api.ask("GET", path)
    assert lease["spec"]["leaseDurationSeconds"] > 30 and "labels" not in lease["metadata"]
    assert lease["metadata"]["annotations"]["theirs"] == "kept"


def test_it_is_taken_once_it_is_no_longer_written(api, dlock):
    path = foreign_lease(api, dlock, leaseDurationSeconds=1)

    def is_busy_after_a_renewal():
        stamp = f"2020-01-01T00:00:00.{time.monotonic_ns() // 1000 % 10**6:06}Z"
        api.ask("PATCH", path, {"spec": {"renewTime": stamp}})
        return dlock.attempt(*BARE).status == 75

    throughout(3.5, is_busy_after_a_renewal)
    until(lambda: dlock.attempt(*BARE).status == 0)


def test_one_without_an_end_yields_only_to_force(api, dlock):
    foreign_lease(api, dlock)
    dlock.attempt(*BARE).fails(75)
    dlock("release", "--force", *BARE, "job")
    dlock.attempt(*BARE).succeeds()


@pytest.mark.watchdog
@pytest.mark.parametrize(
    "method, body", [("DELETE", None), ("PATCH", {"spec": {"holderIdentity": "x"}})]
)
def test_to_take_the_lease_away_stops_the_job(api, dlock, method, body):
    holder = dlock.hold(*BARE, "--lease", "1h")
    api.ask(method, leases_at(dlock.url) + "/job", body)
    holder.ends().fails(76, "was lost")
    assert dlock.attempt(*BARE).status == (75 if body else 0)


def test_other_programs_see_freezes_and_minimum_holds(api, dlock):
    dlock("freeze", *BARE, "ice").succeeds()
    dlock.attempt(*BARE, "--min-hold", "1h").succeeds()
    for lease in api.ask("GET", leases_at(dlock.url))["items"]:
        assert lease["spec"]["holderIdentity"] and lease["spec"]["leaseDurationSeconds"] > 3500


def test_a_key_that_spells_anothers_lease_is_refused(dlock):
    dlock.attempt(name="report").succeeds()
    dlock.attempt(*BARE, name="lock-report-d59f49610bf5feee").fails(69, "lock:report")


@pytest.mark.watchdog
def test_waiters_and_holders_do_not_poll(overheard):
    dlock, proxy = overheard
    holder, waiter = dlock.hold("--lease", "1h"), dlock.queue()
    requests = lambda: sum(link.sent.count(b" HTTP/1.1") for link in proxy.links)
    until(
        lambda: sum(
            b"watch=true" in link.sent and b"ADDED" in link.received for link in proxy.links
        )
        == 2
    )
    before = requests()
    throughout(3, lambda: requests() <= before + 2)
    holder.finish().succeeds()
    waiter.await_start()


def test_a_watch_that_ends_is_started_again(overheard):
    dlock, proxy = overheard
    holder, waiter = dlock.hold("--lease", "1h"), dlock.queue()
    watches = lambda: [link for link in proxy.links if b"watch=true" in link.sent]
    until(lambda: len(watches()) == 2)
    for link in watches():
        link.cut()
    until(lambda: len(watches()) == 4)
    holder.finish().succeeds()
    waiter.await_start()


@pytest.mark.watchdog
def test_a_watch_that_falls_silent_hides_no_loss(api, overheard):
    dlock, proxy = overheard
    holder = dlock.hold(*BARE, "--lease", "1h")
    [watch] = until(lambda: [link for link in proxy.links if b"ADDED" in link.received])
    watch.is_dead = True
    api.ask("DELETE", leases_at(dlock.url) + "/job")
    holder.ends().fails(76, "was lost")


@pytest.mark.watchdog
def test_a_watch_that_is_turned_away_stops_no_renewal(overheard):
    dlock, proxy = overheard
    refusal = b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 30\r\nContent-Length: 0\r\n\r\n"
    proxy.on_reply = lambda link, data: refusal if b"watch=true" in link.sent else data
    holder = dlock.hold("--lease", "2s")
    throughout(2.5, holder.is_running)
    holder.finish().succeeds()
    assert sum(b"watch=true" in link.sent for link in proxy.links) == 1


def test_throttling_is_waited_out(api, dlock, own):
    space = space_of(dlock)
    api.allow("guest", VERBS, space)
    limits = {
        "nominalConcurrencyShares": 0,
        "borrowingLimitPercent": 0,
        "limitResponse": {"type": "Reject"},
    }
    level = {"type": "Limited", "limited": limits}
    rule = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["leases"], "namespaces": [space]}
    guest = {"kind": "User", "user": {"name": "guest"}}
    flow = {"priorityLevelConfiguration": {"name": space}, "matchingPrecedence": 5}
    flow["rules"] = [{"subjects": [guest], "resourceRules": [rule]}]
    for kind, spec in (("prioritylevelconfigurations", level), ("flowschemas", flow)):
        api.ask("POST", f"{FLOW_CONTROL}/{kind}", {"metadata": {"name": space}, "spec": spec})
    words = ["-u", api.url_for("guest", space)]
    trust = ssl.create_default_context(cafile=api.authority.certificate)
    seats = own(contextlib.ExitStack())

    def is_throttled():
        """Even such a level has one seat, which a request takes whose body never comes."""
        link = trust.wrap_socket(
            socket.create_connection(("127.0.0.1", api.port)), server_hostname="127.0.0.1"
        )
        head = f"POST {leases_at(space)} HTTP/1.1\r\nHost: api\r\nContent-Length: 9\r\n"
        seats.enter_context(link).sendall(
            f"{head}Authorization: Bearer {api.tokens['guest']}\r\n\r\n".encode()
        )
        return "overloaded" in dlock("status", "job", *words, "--connect-timeout", "500ms").err

    until(is_throttled)

    began = time.monotonic()
    run = dlock.request(*words, "-v")
    asked = [
        until(lambda: re.search(rb"wait for (\d+)s", run.process.stderr.readline()))
        for _ in range(2)
    ]
    assert time.monotonic() - began >= int(asked[0][1])
    seats.close()
    run.await_start()


def test_a_queue_too_long_for_a_lease_is_refused(dlock):
    words = ["acquire", "-n", "job", "-t", "read", "--no-renew", "-l", "1h", "--note", "%" * 1000]
    held = 0
    while (result := dlock(*words)).status == 0:
        held += 1
    result.fails(69, f"full with {held} holders", "150")
    assert held > 10
    dlock("release", "--force", "job", "--note", "%" * 1000)
    dlock.attempt().succeeds()


@pytest.mark.plain
@pytest.mark.wide
def test_the_stated_limit_holds_and_listings_turn_pages(dlock):
    reader = "dlock acquire -n job -t read --no-renew -l 1h >/dev/null"
    result = dlock.spawn("sh", "-c", f"while {reader}; do :; done").finish(patience=200)
    assert "full with 150" in result.err
    dlock("release", "--force", "job", "--note", "%" * 1000)
    dlock.attempt("--min-hold", "1h").succeeds()
    for first in range(0, 550, 50):
        names = [f"-n{number}" for number in range(first, first + 50)]
        dlock("acquire", "--no-renew", "-l", "1h", "--connect-timeout", "1m", *names).succeeds()
    assert len(dlock.json("list")) == 551


@pytest.mark.plain
@pytest.mark.wide
def test_a_restart_of_the_api_server_frees_nothing(client, own, api):
    server = own(ApiServer(UNSYNCED))
    dlock = client(server.fresh_url())
    holder, waiter = dlock.hold("--lease", "2m"), dlock.queue()
    server.restart()
    assert not waiter.has_output(1.5), waiter.finish()
    holder.finish().succeeds()
    waiter.await_start()
