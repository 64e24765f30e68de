"""ZooKeeper, alone or as an ensemble."""

import itertools
import socket
import subprocess

from support.server import JAVA, Resource, Server, free_port
from support.waiting import until

JAR = "/usr/share/java/zookeeper.jar"


class ZooKeeper(Server):
    def __init__(self, *settings: str, start: bool = True) -> None:
        super().__init__()
        self.settings = list(settings)
        self.roots = itertools.count()
        if start:
            self.start()

    def command(self) -> list[str]:
        own = [f"dataDir={self.folder}", f"clientPort={self.port}", "clientPortAddress=127.0.0.1"]
        own += ["tickTime=100", "maxSessionTimeout=120000", "maxClientCnxns=0", "preAllocSize=1024"]
        own += ["admin.enableServer=false", "4lw.commands.whitelist=*"]
        (self.folder / "zoo.cfg").write_text("\n".join(own + self.settings))
        main = "org.apache.zookeeper.server.quorum.QuorumPeerMain"
        return [*JAVA, "-cp", JAR, main, "zoo.cfg"]

    def ask(self, word: str) -> str:
        try:
            with socket.create_connection(("127.0.0.1", self.port), timeout=1) as connection:
                connection.sendall(word.encode())
                return connection.makefile().read()
        except OSError:
            return ""

    def client(self, *command: str) -> str:
        words = [
            "java",
            "-cp",
            JAR,
            "org.apache.zookeeper.ZooKeeperMain",
            "-server",
            f"127.0.0.1:{self.port}",
        ]
        return subprocess.run([*words, *command], capture_output=True, text=True, check=True).stdout

    def is_ready(self) -> bool:
        return "Mode:" in self.ask("srvr")

    @property
    def url(self) -> str:
        return f"zk://127.0.0.1:{self.port}"

    def fresh_url(self) -> str:
        return f"{self.url}/tests/{next(self.roots)}"


class Ensemble(Resource):
    def __init__(self) -> None:
        peers = [f"server.{n}=127.0.0.1:{free_port()}:{free_port()}" for n in (1, 2, 3)]
        self.nodes = [ZooKeeper("initLimit=50", "syncLimit=10", *peers, start=False) for _ in peers]
        for number, node in enumerate(self.nodes, 1):
            (node.folder / "myid").write_text(str(number))
            node.launch()
        self.await_ready()

    def await_ready(self) -> None:
        for node in self.nodes:
            node.await_ready()

    def leader(self) -> ZooKeeper:
        leaders = lambda: [node for node in self.nodes if "Mode: leader" in node.ask("srvr")]
        return until(leaders, "a leader")[0]

    @property
    def url(self) -> str:
        return "zk://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes) + "/locks"

    def close(self) -> None:
        for node in self.nodes:
            node.close()
