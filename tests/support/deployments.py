"""Redis with replicas, behind Sentinel, and as a cluster. Their nodes talk through a Network."""

import contextlib

from support.network import Network
from support.redis import BINARY, Redis, RedisError, pairs
from support.server import CLUSTER_BUS_OFFSET, Resource
from support.waiting import until

QUICK_SYNC = ("--repl-diskless-sync", "no")


class Node(Redis):
    def __init__(self, network: Network, *options: object, password: str = "") -> None:
        super().__init__(*QUICK_SYNC, *options, password=password, start=False)
        self.public_port = network.expose(self)
        self.options += ["--replica-announce-port", str(self.public_port), "--masterauth", password]
        self.options += ["--repl-ping-replica-period", "1"]

    def is_primary(self) -> bool:
        return self.is_running() and self("ROLE")[0] == "master"

    def replicas_in_step(self) -> int:
        lines = self.info("replication").values()
        return sum("state=online" in line and ",offset=0," not in line for line in lines)


class Sentinel(Redis):
    def __init__(self, network: Network, primary: Node, password: str, silence_ms: int) -> None:
        super().__init__(password=password, start=False)
        self.public_port = network.expose(self)
        lines = [
            f"port {self.port}",
            "bind 127.0.0.1",
            f"sentinel announce-port {self.public_port}",
        ]
        lines += [f"sentinel monitor main 127.0.0.1 {primary.public_port} 2"]
        lines += [f"sentinel down-after-milliseconds main {silence_ms}"]
        lines += ["sentinel failover-timeout main 2000", "sentinel parallel-syncs main 2"]
        lines += [f"sentinel auth-pass main {primary.password}"] * bool(primary.password)
        lines += [f"requirepass {password}"] * bool(password)
        (self.folder / "sentinel.conf").write_text("\n".join(lines) + "\n")

    def command(self) -> list[str]:
        return [BINARY, "sentinel.conf", "--sentinel"]

    def primary_port(self) -> int:
        return int(self("SENTINEL", "get-master-addr-by-name", "main")[1])


class Deployment(Resource):
    """`nodes` are the primary of the lock under test and its replicas."""

    network: Network
    nodes: list[Node]
    others: list[Redis]
    url: str

    def primary(self) -> Node:
        raise NotImplementedError

    def is_settled(self) -> bool:
        raise NotImplementedError

    def replicas(self) -> list[Node]:
        primary = self.primary()
        return [node for node in self.nodes if node is not primary]

    def settle(self) -> None:
        """Heals everything, and waits until the next failover could succeed."""
        self.network.heal()
        for server in self.nodes:
            if not server.is_running():
                self.revive(server)

        def settled() -> bool:
            with contextlib.suppress(OSError, RedisError):
                return (
                    [node for node in self.nodes if node.is_primary()] == [self.primary()]
                    and self.primary().replicas_in_step() == len(self.nodes) - 1
                    and self.is_settled()
                )
            return False

        until(settled, "the deployment to settle", patience=90)

    def revive(self, node: Node) -> None:
        node.start()

    def close(self) -> None:
        for server in [*self.nodes, *self.others]:
            server.close()
        self.network.close()


class SentinelGroup(Deployment):
    def __init__(
        self,
        replicas: int = 2,
        password: str = "",
        sentinel_password: str = "",
        silence_ms: int = 1000,
    ) -> None:
        self.network = Network()
        self.nodes = [Node(self.network, password=password) for _ in range(replicas + 1)]
        first = self.nodes[0]
        first.start()
        for node in self.nodes[1:]:
            node.start()
            node("REPLICAOF", "127.0.0.1", first.public_port)
        until(lambda: first.info("replication")["connected_slaves"] == str(replicas))
        self.sentinels = [
            Sentinel(self.network, first, sentinel_password, silence_ms) for _ in range(3)
        ]
        self.others = list(self.sentinels)
        for sentinel in self.sentinels:
            sentinel.start()
        hosts = ",".join(f"127.0.0.1:{sentinel.public_port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{hosts}/main"
        self.settle()

    def primary(self) -> Node:
        port = self.sentinels[-1].primary_port()
        return next(node for node in self.nodes if node.public_port == port)

    def revive(self, node: Node) -> None:
        # As the configuration that Sentinel rewrites would have it.
        options = node.options
        node.options = [*options, "--replicaof", "127.0.0.1", str(self.primary().public_port)]
        node.start()
        node.options = options

    def is_settled(self) -> bool:
        def content(sentinel: Sentinel) -> bool:
            master = pairs(sentinel("SENTINEL", "master", "main"))
            replicas = [pairs(replica) for replica in sentinel("SENTINEL", "replicas", "main")]
            return (
                (master["flags"], master["num-other-sentinels"]) == ("master", "2")
                and int(master["port"]) == self.primary().public_port
                and [replica["flags"] for replica in replicas] == ["slave"] * (len(self.nodes) - 1)
            )

        return all(map(content, self.sentinels))

    def settle(self) -> None:
        self.network.heal()
        # Sentinel does the same, but only after ten seconds or more.
        for node in self.replicas():
            if node.is_running():
                node("REPLICAOF", "127.0.0.1", self.primary().public_port)
        super().settle()


class Cluster(Deployment):
    """Three primaries. The one that serves `key` has the replicas."""

    def __init__(self, replicas: int = 0, key: str = "lock:job", silence_ms: int = 1000) -> None:
        self.network = Network()
        self.members = [self._start_member(silence_ms) for _ in range(3 + replicas)]
        self.slot = self.members[0]("CLUSTER", "KEYSLOT", key)
        for index, node in enumerate(self.members[:3]):
            node(
                "CLUSTER",
                "ADDSLOTS",
                *(slot for slot in range(16384) if slot * 3 // 16384 == index),
            )
            node("CLUSTER", "SET-CONFIG-EPOCH", index + 1)
        for index, node in enumerate(self.members):
            for other in self.members[:index]:
                node("CLUSTER", "MEET", "127.0.0.1", other.public_port)
        owner = self.members[self.slot * 3 // 16384]
        self.nodes = [owner, *self.members[3:]]
        self.others = [node for node in self.members[:3] if node is not owner]
        until(self.is_settled, "the cluster to meet")
        for node in self.nodes[1:]:
            node("CLUSTER", "REPLICATE", owner("CLUSTER", "MYID"))
        self.url = "redis://" + ",".join(
            f"127.0.0.1:{node.public_port}" for node in self.members[:3]
        )
        self.settle()

    def _start_member(self, silence_ms: int) -> Node:
        node = Node(self.network, "--cluster-enabled", "yes", "--cluster-node-timeout", silence_ms)
        bus = self.network.expose(node, CLUSTER_BUS_OFFSET, node.public_port + CLUSTER_BUS_OFFSET)
        node.options += [
            "--cluster-announce-ip",
            "127.0.0.1",
            "--cluster-announce-bus-port",
            str(bus),
        ]
        node.options += ["--cluster-announce-port", str(node.public_port)]
        node.options += [
            "--cluster-replica-validity-factor",
            "0",
            "--cluster-allow-replica-migration",
            "no",
        ]
        node.start()
        return node

    def primary(self) -> Node:
        def owners() -> list[int]:  # none for a moment, while one hands over to the next
            ranges = self.others[0]("CLUSTER", "SLOTS")
            return [entry[2][1] for entry in ranges if entry[0] <= self.slot <= entry[1]]

        [port] = until(owners, "the slot to have an owner")
        return next(node for node in self.members if node.public_port == port)

    def is_settled(self) -> bool:
        def view(node: Node) -> list[tuple[str, str]]:
            lines = [line.split() for line in node("CLUSTER", "NODES").splitlines()]
            healthy = (w for w in lines if w[2].removeprefix("myself,") in ("master", "slave"))
            return sorted((words[0], words[3]) for words in healthy)

        views = [view(node) for node in self.members]
        return all(len(v) == len(views) and v == views[0] for v in views) and all(
            "cluster_state:ok" in node("CLUSTER", "INFO") for node in self.members
        )

    def migrate(self, target: Node) -> None:
        """Moves the lock's slot, a key at a time."""
        source = self.primary()
        target("CLUSTER", "SETSLOT", self.slot, "IMPORTING", source("CLUSTER", "MYID"))
        source("CLUSTER", "SETSLOT", self.slot, "MIGRATING", target("CLUSTER", "MYID"))
        while keys := source("CLUSTER", "GETKEYSINSLOT", self.slot, 1):
            source("MIGRATE", "127.0.0.1", target.port, keys[0], 0, 5000)
        for node in [target, *self.members[:3]]:
            node("CLUSTER", "SETSLOT", self.slot, "NODE", target("CLUSTER", "MYID"))
