"""The servers, the peers, and the two ways of timing them."""

import contextlib
import functools
import platform
import shutil
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from support import build, kubernetes
from support.certificates import trust_for
from support.etcd import Etcd
from support.postgres import Postgres, program
from support.redis import Redis
from support.runner import Dlock
from support.server import Resource, Server, free_port
from support.zookeeper import ZooKeeper

Words = Sequence[object]

REDIS_CLI_SCRIPT = """#!/bin/sh
port=$1; shift
until [ "$(redis-cli -p "$port" SET script $$ NX PX 30000)" = OK ]; do sleep 0.01; done
"$@"; status=$?
redis-cli -p "$port" EVAL "if redis.call('get', KEYS[1]) == ARGV[1] then redis.call('del', KEYS[1]) end" 1 script $$ >/dev/null
exit $status
"""

PSQL_SCRIPT = """#!/bin/sh
psql=$1 url=$2; shift 2
exec "$psql" -XAtq -o /dev/null -c 'SELECT pg_advisory_lock(1)' -c "\\\\! $*" "$url"
"""

ZKCLI_SCRIPT = """#!/bin/sh
zk="/usr/share/zookeeper/bin/zkCli.sh -server 127.0.0.1:$1"; shift
until $zk create /script >/dev/null 2>&1; do :; done
"$@"; status=$?
$zk delete /script >/dev/null 2>&1
exit $status
"""


class Consul(Server):
    def command(self) -> list[str]:
        ports = f"ports {{ http = {self.port}, dns = -1, grpc = -1, serf_wan = -1, "
        ports += f"serf_lan = {free_port()}, server = {free_port()} }}"
        quiet = "disable_update_check = true limits { http_max_conns_per_client = 1000 }"
        return [
            "consul",
            "agent",
            "-dev",
            "-bind=127.0.0.1",
            "-log-level=err",
            "-hcl",
            ports,
            "-hcl",
            quiet,
        ]

    def is_ready(self) -> bool:
        words = ["consul", "lock", f"-http-addr=127.0.0.1:{self.port}", "ready", "true"]
        return subprocess.run(words, capture_output=True).returncode == 0


@dataclass
class Row:
    measure: str
    subject: str
    value: float
    unit: str
    target: str = ""
    met: bool | None = None


@dataclass
class Contention:
    jobs_per_second: float
    gap_ms: float
    jobs: int


class Harness(Resource):
    def __init__(self, scale: float) -> None:
        self.scale = scale
        self.rows: list[Row] = []
        self.stack = contextlib.ExitStack()
        self.redis = self.stack.enter_context(Redis("--maxclients", 8000, "--tcp-backlog", 4096))
        self.programs = self.stack.enter_context(build.programs())
        self.dlock = self.stack.enter_context(Dlock(self.redis.url, self.programs))
        # As in a login shell: a UTF-8 locale, and no configuration file, nor one named.
        self.dlock.env = {name: self.dlock.env[name] for name in ("PATH", "HOME", "DLOCK_URL")}
        self.dlock.env["LANG"] = "C.UTF-8"
        self.flock: Words = [shutil.which("flock"), self.dlock.folder / "flock"]
        self.redis.await_maturity()

    def _started(self, server: Server) -> Server:
        self.stack.enter_context(server).start()
        return server

    @functools.cached_property
    def etcd(self) -> Etcd:
        return self.stack.enter_context(Etcd())

    @property
    def etcdctl_lock(self) -> Words:
        return [shutil.which("etcdctl"), *self.etcd.etcdctl[1:], "lock", "job", "--"]

    @functools.cached_property
    def peers(self) -> dict[str, Words]:
        """The networked ones. Each is followed by the command to wrap."""
        script = self.dlock.write("redis-cli.sh", REDIS_CLI_SCRIPT, 0o755)
        peers: dict[str, Words] = {
            "redis-cli script": [script, self.redis.port],
            "etcdctl lock": self.etcdctl_lock,
        }
        if setlock := shutil.which("go-redis-setlock"):
            peers["go-redis-setlock"] = [setlock, "--redis", f"127.0.0.1:{self.redis.port}", "set"]
        if consul := shutil.which("consul"):
            address = f"-http-addr=127.0.0.1:{self._started(Consul()).port}"
            peers["consul lock"] = [consul, "lock", address, "-shell=false", "job"]
        return peers

    @functools.cached_property
    def stores(self) -> dict[str, tuple[str, Words]]:
        """For each other store, its URL and its own client or a script around that, if there is one."""
        postgres = self.stack.enter_context(Postgres())
        zookeeper = self.stack.enter_context(ZooKeeper())
        psql = self.dlock.write("psql.sh", PSQL_SCRIPT, 0o755)
        zkcli = self.dlock.write("zkcli.sh", ZKCLI_SCRIPT, 0o755)
        stores: dict[str, tuple[str, Words]] = {
            "local": (f"local:{self.dlock.folder}/locks", self.flock),
            "PostgreSQL": (postgres.url, [psql, program("psql"), postgres.url]),
            "ZooKeeper": (zookeeper.url, [zkcli, zookeeper.port]),
            "etcd": (self.etcd.url, self.etcdctl_lock),
        }
        if kubernetes.IS_INSTALLED:
            api = self.stack.enter_context(kubernetes.ApiServer())
            url, klock = api.fresh_url(), shutil.which("klock")
            self.dlock.env |= trust_for(url)
            words = [klock, "--kubeconfig", api.kubeconfig, "-l", "job", "-g", "--"]
            stores["Kubernetes"] = (url, words if klock else [])
        return stores

    def call(self, url: str, *words: object) -> Words:
        return [self.dlock.path, *words, "-u", url]

    def fill(self, url: str, count: int) -> None:
        """Leaves that many locks held."""
        patience = ["--connect-timeout", "30s"]
        for first in range(0, count, 50):
            names = (f"-nheld:{number}" for number in range(first, first + 50))
            self.dlock("acquire", "-u", url, "--no-renew", "-l", "1h", *patience, *names).succeeds()

    def wrap(self, *options: object) -> Words:
        return [self.dlock.path, "-n", "job", *options, "--"]

    @functools.cached_property
    def static(self) -> str:
        """The program that scripts/release has built for this machine."""
        architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
        built = build.DIST / f"dlock-linux-{architecture}"
        return str(shutil.copy(built, self.programs / "dlock-static"))

    def wrap_static(self, *options: object) -> Words:
        return [self.static, *self.wrap(*options)[1:]]

    def record(self, measure: str, subject: str, value: float, unit: str) -> None:
        self.rows.append(Row(measure, subject, value, unit))

    def judge(
        self,
        measure: str,
        subject: str,
        value: float,
        unit: str,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        if at_most is not None:
            self.rows.append(
                Row(measure, subject, value, unit, f"<= {at_most:g}", value <= at_most)
            )
        if at_least is not None:
            self.rows.append(
                Row(measure, subject, value, unit, f">= {at_least:g}", value >= at_least)
            )

    def _stopwatch(self, *words: object) -> str:
        run = self.dlock.spawn(build.STOPWATCH, *words, stderr=subprocess.DEVNULL)
        result = run.finish(patience=900)
        assert result.status == 0, f"a run failed in {words}"
        return result.out

    def time_each(self, commands: list[Words], runs: int, fails: bool = False) -> list[list[float]]:
        """Runs the commands in turn, and returns each one's times in milliseconds."""
        words = [word for command in commands for word in (";", *command)][1:]
        samples: list[list[float]] = [[] for _ in commands]
        for line in self._stopwatch(
            "each", max(int(runs * self.scale), 3), "--", *words
        ).splitlines():
            index, nanoseconds, status = map(int, line.split())
            assert (status != 0) == fails, f"{commands[index][:9]} exited {status}"
            samples[index].append(nanoseconds / 1e6)
        return samples

    def medians(
        self, measure: str, commands: dict[str, Words], runs: int, fails: bool = False
    ) -> dict[str, float]:
        samples = self.time_each(list(commands.values()), runs, fails)
        medians = {name: statistics.median(times) for name, times in zip(commands, samples)}
        for subject, median in medians.items():
            self.record(measure, subject, median, "ms")
        return medians

    def contend(self, wrapper: Words, loops: int, seconds: float) -> Contention:
        """Runs loops of a 1 ms job, and checks that no two of the jobs overlapped."""
        log: Path = self.dlock.write("stamps", "")
        job = [self.programs / "life", log, "job", 1, "quiet"]
        self._stopwatch("loops", loops, int(seconds * self.scale * 1000), "--", *wrapper, *job)
        signs = [line.split() for line in log.read_text().splitlines()]
        starts, ends = signs[::2], signs[1::2]
        # Each job signs twice, with its process id.
        assert [sign[4] for sign in starts] == [sign[4] for sign in ends], "two jobs overlapped"
        # Without the jobs from while the loops start up and drain.
        window = slice(len(starts) // 10, max(len(starts) - loops, len(starts) // 2))
        times = [(int(start[3]), int(end[3])) for start, end in zip(starts, ends)][window]
        gaps = [later[0] - earlier[1] for earlier, later in zip(times, times[1:])]
        rate = (len(times) - 1) / (times[-1][0] - times[0][0]) * 1e9
        return Contention(rate, statistics.median(gaps) / 1e6, len(starts))

    def close(self) -> None:
        self.stack.close()
