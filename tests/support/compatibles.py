"""Servers and proxies that speak Redis's protocol."""

from support.redis import Redis
from support.server import Server, free_port


class Kvrocks(Redis):
    """It lets a script touch only the keys that were declared."""

    def command(self) -> list[str]:
        listen = ["--port", str(self.port), "--bind", "127.0.0.1", "--dir", str(self.folder)]
        strict = ["--lua-strict-key-accessing", "yes", "--workers", "2"]
        return ["kvrocks", *listen, *strict, *self.options]


class Twemproxy(Server):
    def __init__(self, redis: Redis) -> None:
        super().__init__()
        (self.folder / "pool.yml").write_text(
            f"pool:\n  listen: 127.0.0.1:{self.port}\n  redis: true\n"
            f"  servers:\n   - 127.0.0.1:{redis.port}:1\n"
        )
        self.start()

    def command(self) -> list[str]:
        statistics = ["-a", "127.0.0.1", "-s", str(free_port())]
        return ["/usr/sbin/nutcracker", "-c", "pool.yml", *statistics]

    @property
    def url(self) -> str:
        return f"redis://127.0.0.1:{self.port}"


class HaProxy(Server):
    """Gives each connection to the next of the servers, whatever its role."""

    def __init__(self, *servers: Server) -> None:
        super().__init__()
        lines = ["global", "maxconn 200", "listen all", f"bind 127.0.0.1:{self.port}", "mode tcp"]
        lines += ["balance roundrobin", "timeout connect 5s", "timeout client 1h"]
        lines += ["timeout server 1h", *(f"server s{s.port} 127.0.0.1:{s.port}" for s in servers)]
        (self.folder / "haproxy.cfg").write_text("\n".join(lines) + "\n")
        self.start()

    def command(self) -> list[str]:
        return ["/usr/sbin/haproxy", "-db", "-f", "haproxy.cfg"]
