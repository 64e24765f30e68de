"""A store, its contenders, and the final reckoning."""

import contextlib
import random
import re
import time
from collections import Counter
from pathlib import Path

from support import processes
from support.certificates import trust_for
from support.deployments import Cluster, Deployment, SentinelGroup
from support.etcd import EtcdCluster
from support.kubernetes import ApiServer
from support.postgres import Postgres
from support.postgres_pair import PostgresPair
from support.proxy import Proxy
from support.redis import Redis
from support.runner import Dlock
from support.server import Resource, Server
from support.waiting import until
from support.zookeeper import Ensemble
from torture import attempt, checker, commands
from torture.contender import Contender, Scene
from torture.freezer import Freezer
from torture.plan import DEPLOY, KEYS, PERMITS, SCHEDULED, SEMAPHORE, Repertoire
from torture.revoker import Revoker

STORES = ["redis", "local", "postgres", "zookeeper", "etcd", "kubernetes"]
STORES += ["sentinel", "cluster", "postgres-standby"]
LEASES_MS = {"postgres-standby": 6000, "zookeeper": 2000, "sentinel": 3000, "cluster": 3000}
LEASES_MS |= {"etcd": 2000, "kubernetes": 2000}
CONTENDERS = 5
LONGEST_SILENCE = 45  # seconds without any job, beyond which a lock counts as stuck


class Arena(Resource):
    def __init__(self, store: str, programs: Path, seed: str, is_naive: bool) -> None:
        self.random = random.Random(seed)
        self.faults: Counter[str] = Counter()
        self.stack = contextlib.ExitStack()
        self.servers: list[Server] = []
        self.ensemble: Ensemble | EtcdCluster | None = None
        self.deployment: Deployment | PostgresPair | None = None
        self.dlock = self.stack.enter_context(Dlock("", programs))
        self.dlock.env["DLOCK_URL"] = self._start_store(store)
        self.dlock.env |= trust_for(self.dlock.url)
        repertoire = Repertoire(LEASES_MS.get(store, 1000), is_naive, commands.can_hide_pids())
        self.scene = Scene(self.dlock, repertoire)
        self.revoker = Revoker(self.dlock)
        self.freezer = Freezer(self.dlock)
        self.log = self.dlock.write("log", "", mode=0o666)
        self.contenders = [self._make_contender() for _ in range(CONTENDERS)]

    def _start_store(self, store: str) -> str:
        own = self.stack.enter_context
        if store == "local":
            # Shared, because the contenders under hidepid are another user.
            (folder := self.dlock.folder / "locks").mkdir()
            folder.chmod(0o777)
            return f"local:{folder}"
        if store in ("sentinel", "cluster"):
            self.deployment = own(SentinelGroup() if store == "sentinel" else Cluster(2, key="job"))
            return self.deployment.url
        if store == "postgres-standby":
            self.deployment = own(PostgresPair())
            return self.deployment.url
        if store == "kubernetes":
            self.servers = [api := own(ApiServer())]
            return api.fresh_url()
        if store in ("zookeeper", "etcd"):
            self.ensemble = own(Ensemble()) if store == "zookeeper" else own(EtcdCluster())
            self.servers = list(self.ensemble.nodes)
            return self.ensemble.url
        server: Redis | Postgres = own(Redis()) if store == "redis" else own(Postgres())
        self.servers = [server]
        return server.url

    def _make_contender(self) -> Contender:
        proxies = [self.stack.enter_context(Proxy(s.port, records=False)) for s in self.servers]
        url = self.dlock.url
        for proxy in proxies:
            url = proxy.in_front_of(url)
        return Contender(self.scene, url, proxies, self.random.random())

    def start(self) -> None:
        for contender in self.contenders:
            contender.start()

    def holders(self) -> list[Contender]:
        """Those whose jobs gave the latest signs of life."""
        with open(self.log, "rb") as log:
            log.seek(max(self.log.stat().st_size - 1000, 0))
            labels = re.findall(r"\n(\d+) ", log.read().decode())
        return [contender for contender in self.contenders if contender.label in labels]

    def is_stuck(self) -> bool:
        return time.time() - self.log.stat().st_mtime > LONGEST_SILENCE

    def tally(self) -> Counter[str]:
        """The faults that have been applied."""
        early_kills = sum(contender.early_kills for contender in self.contenders)
        late = Counter(list(self.revoker.applied)) + Counter(
            {"kill front at start": early_kills, "freeze": len(self.freezer.completed)}
        )
        return self.faults + late

    def reckon(self) -> checker.Findings:
        """To be called with every fault healed."""
        problems = self.scene.problems
        problems += ["stuck: no job has run for a long time"] * self.is_stuck()
        self.scene.is_over = True
        self.revoker.join()
        self.freezer.join()
        for contender in self.contenders:
            contender.join(2 * attempt.PATIENCE)
            problems += [f"stuck: job {contender.label} never ended"] * contender.is_alive()
        if not self.scene.repertoire.is_naive:
            self._check_leavings()
        with open(self.log) as log:
            checker.read_signs(self.scene.jobs, log)
        findings = checker.check(
            self.scene.jobs,
            self.revoker.completed,
            self.revoker.resets,
            self.freezer.completed,
            self.revoker.restarts,
        )
        findings.problems += problems + self.revoker.problems + self.freezer.problems
        return findings

    def _check_leavings(self) -> None:
        problems = self.scene.problems
        wait = ["-w", f"{self.scene.repertoire.lease_ms + 10000}ms", "--connect-timeout", "10s"]
        every_lock = [f"--name={key}" for key in [*KEYS, SCHEDULED]]
        every_permit = [f"--name={SEMAPHORE}", "--permits", str(PERMITS), *wait]
        # The inner run is made a stranger, so that it needs a second permit.
        every_permit += ["env", "DLOCK_HOLDS=", "dlock", *every_permit]
        for words in (
            every_lock + wait,
            every_permit,
            [f"--name={DEPLOY}", "--supersede=running", *wait],
        ):
            if (result := self.dlock(*words, "true")).status != 0:
                problems.append(f"stuck: {result.err.strip()}")
        # A helper may end a moment after its run.
        with contextlib.suppress(TimeoutError):
            until(lambda: not self.dlock.processes(), patience=5)
        problems += [f"survivor: {processes.name(pid)}[{pid}]" for pid in self.dlock.processes()]
        primaries = [self.deployment.primary()] if isinstance(self.deployment, Deployment) else []
        for server in [*self.servers, *primaries]:
            if isinstance(server, Redis):
                problems += [f"leak: {key} never expires" for key in server.lasting_keys()]

    def close(self) -> None:
        self.scene.is_over = True
        self.stack.close()
