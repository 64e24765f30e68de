"""etcd, alone or as a cluster of three."""

import base64
import json
import os
import secrets
import subprocess
import urllib.request
from typing import Any

from support.server import Resource, Server, free_port
from support.waiting import until

PROGRAM = os.environ.get("DLOCK_TEST_ETCD", "etcd")
UNSYNCED = "--unsafe-no-fsync"


def encoded(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


class Etcd(Server):
    def __init__(self, *options: object, scheme: str = "http", start: bool = True) -> None:
        super().__init__()
        self.options = list(map(str, options))
        self.endpoint = f"{scheme}://127.0.0.1:{self.port}"
        self.peer = f"http://127.0.0.1:{free_port()}"
        self.members = [self]
        if start:
            self.start()

    def command(self) -> list[str]:
        members = ",".join(f"{member.port}={member.peer}" for member in self.members)
        words = [PROGRAM, f"--name={self.port}", f"--initial-cluster={members}"]
        words += ["--listen-client-urls", self.endpoint, "--advertise-client-urls", self.endpoint]
        words += ["--listen-peer-urls", self.peer, "--initial-advertise-peer-urls", self.peer]
        return words + self.options

    def ask(self, method: str, **request: Any) -> Any:
        """Through the gateway. An empty answer if there is none."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(
                f"{self.endpoint}/v3/{method}", json.dumps(request).encode(), 2
            ) as got:
                return json.load(got)
        except OSError:
            return {}

    def is_ready(self) -> bool:
        if self.endpoint.startswith("https"):
            return b"serving client" in (self.folder / "log").read_bytes()
        return "leader" in self.ask("maintenance/status")

    def leads(self) -> bool:
        status = self.ask("maintenance/status")
        return "leader" in status and status["leader"] == status["header"]["member_id"]

    @property
    def etcdctl(self) -> list[str]:
        return ["etcdctl", f"--endpoints={self.endpoint}"]

    def __call__(self, *words: object) -> str:
        return subprocess.check_output([*self.etcdctl, *map(str, words)], text=True)

    def keys(self, prefix: str) -> list[str]:
        return self("get", "--prefix", "--keys-only", prefix).split()

    @property
    def url(self) -> str:
        return self.endpoint.replace("http", "etcd")

    def fresh_url(self) -> str:
        return f"{self.url}/tests/{secrets.token_hex(6)}"


class EtcdCluster(Resource):
    def __init__(self, *options: object) -> None:
        self.nodes = [Etcd(*options, start=False) for _ in range(3)]
        for node in self.nodes:
            node.members = self.nodes
            node.launch()
        for node in self.nodes:
            node.await_ready()

    def leader(self) -> Etcd:
        return until(lambda: [node for node in self.nodes if node.leads()], "a leader")[0]

    @property
    def url(self) -> str:
        return "etcd://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes) + "/locks"

    def close(self) -> None:
        for node in self.nodes:
            node.close()
