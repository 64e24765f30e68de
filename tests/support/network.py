"""Partitions between processes that reach each other only through proxies."""

import socket
import struct
from collections.abc import Callable, Iterable

from support import processes
from support.proxy import Link, Proxy
from support.server import Resource, Server

NETLINK_SOCK_DIAG = 4
SOCK_DIAG_BY_FAMILY = 20


def socket_inode(from_port: int, to_port: int) -> int:
    """Of the client's end of a loopback connection; 0 once it is closed. See sock_diag(7)."""
    loopback = socket.inet_aton("127.0.0.1").ljust(16, b"\0")
    identity = (
        struct.pack("!HH", from_port, to_port) + loopback * 2 + struct.pack("=Iii", 0, -1, -1)
    )
    request = struct.pack("=BBxxi", socket.AF_INET, socket.IPPROTO_TCP, -1) + identity
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_SOCK_DIAG) as kernel:
        kernel.send(
            struct.pack("=IHHII", 16 + len(request), SOCK_DIAG_BY_FAMILY, 1, 0, 0) + request
        )
        reply = kernel.recv(4096)
    found = struct.unpack_from("=H", reply, 4)[0] == SOCK_DIAG_BY_FAMILY
    return int(struct.unpack_from("=I", reply, 16 + 68)[0]) if found else 0


class Network(Resource):
    def __init__(self) -> None:
        self.proxies: list[Proxy] = []
        self.heal()

    def expose(self, server: Server, offset: int = 0, port: int = 0) -> int:
        """Returns the port on which the others reach the server."""
        proxy = Proxy(server.port + offset, port, records=False)
        proxy.is_blocked = lambda link: self._separates(link, proxy, server)
        self.proxies.append(proxy)
        return proxy.port

    def isolate(self, servers: list[Server], clients: Callable[[], Iterable[int]] = list) -> None:
        """Cuts these servers, and these processes and their children, off from all the others."""
        self._clients = clients
        self._island = servers

    def heal(self) -> None:
        self._island = []
        self._sides: dict[Link, bool] = {}

    def _separates(self, link: Link, proxy: Proxy, server: Server) -> bool:
        island, sides = self._island, self._sides
        if island and link not in sides:
            roots = [*self._clients(), *(member.pid for member in island)]
            pids = roots + [child for pid in roots for child in processes.children(pid)]
            inode = socket_inode(link.client_port, proxy.port)
            inside = any(f"socket:[{inode}]" in processes.descriptors(p).values() for p in pids)
            sides[link] = inode == 0 or inside != (server in island)
        return bool(island) and sides[link]

    def close(self) -> None:
        for proxy in self.proxies:
            proxy.close()
