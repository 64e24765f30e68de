"""One Redis server, and just enough of a client to look inside it."""

import os
import re
import socket
from typing import Any, BinaryIO

from support.server import Server
from support.waiting import until

BINARY = os.environ.get("DLOCK_TEST_REDIS_SERVER", "redis-server")

# The channel and the message by which a release hands the lock to a waiter.
OFFER = re.compile(rb"\r\nmessage\r\n\$\d+\r\n(\S+)\r\n\$\d+\r\n(\d+ \d+ \d+ \d+)\r\n")


class RedisError(Exception):
    pass


def encode(*words: object) -> bytes:
    parts = [os.fsencode(str(word)) for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%s\r\n" % (len(p), p) for p in parts)


def decode(stream: BinaryIO) -> Any:
    line = stream.readline()
    kind, rest = line[:1], os.fsdecode(line[1:-2])
    if not line:
        raise ConnectionError("the server hung up")
    if kind == b"-":
        raise RedisError(rest)
    if kind == b"+":
        return rest
    if kind == b":":
        return int(rest)
    if int(rest) < 0:
        return None
    if kind == b"$":
        return os.fsdecode(stream.read(int(rest) + 2)[:-2])
    return [decode(stream) for _ in range(int(rest))]


def pairs(items: list[Any]) -> dict[str, Any]:
    return dict(zip(items[::2], items[1::2]))


class Redis(Server):
    def __init__(self, *options: object, password: str = "", start: bool = True) -> None:
        super().__init__()
        self.password = password
        self.options = [str(option) for option in options]
        if start:
            self.start()

    def command(self) -> list[str]:
        secret = ["--requirepass", self.password] if self.password else []
        listen = ["--port", str(self.port), "--bind", "127.0.0.1"]
        return [BINARY, *listen, "--save", "", *secret, *self.options]

    def is_ready(self) -> bool:
        try:
            return bool(self("PING") == "PONG")
        except OSError, RedisError:
            return False

    def __call__(self, *words: object, db: int = 0) -> Any:
        commands: list[tuple[object, ...]] = [("AUTH", self.password)] if self.password else []
        commands += [("SELECT", db), words] if db else [words]
        with socket.create_connection(("127.0.0.1", self.port), timeout=60) as connection:
            connection.sendall(b"".join(encode(*command) for command in commands))
            stream = connection.makefile("rb")
            return [decode(stream) for _ in commands][-1]

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"

    def fresh_url(self) -> str:
        self("FLUSHALL")
        return self.url

    def info(self, section: str = "all") -> dict[str, str]:
        return dict(
            line.split(":", 1) for line in self("INFO", section).splitlines() if ":" in line
        )

    def calls(self, command: str) -> int:
        counts = self.info("commandstats").get(f"cmdstat_{command}", "calls=0,")
        return int(counts.split(",")[0].removeprefix("calls="))

    def follow(self, primary: Redis) -> None:
        """Becomes its replica, and returns once that is online."""
        before = int(primary.info("replication")["connected_slaves"])
        self("REPLICAOF", "127.0.0.1", primary.port)
        until(lambda: int(primary("WAIT", before + 1, 100)) > before, "the replica")
        until(lambda: self.info("replication")["master_link_status"] == "up", "its first copy")

    def await_maturity(self) -> None:
        """Until dlock no longer takes the server for one that has just restarted."""
        until(lambda: int(self.info("server")["uptime_in_seconds"]) > 2, "an uptime of 3 s")

    def lasting_keys(self) -> list[str]:
        """The keys without an expiry, fencing counters aside."""
        keys = (key for key in self("KEYS", "*") if not key.startswith("redisson_lock_token:"))
        return [key for key in keys if self("PTTL", key) == -1]
