"""A loopback TCP proxy that can stall, drop, delay, cut and watch traffic."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from support.server import Resource, free_port


@functools.cache
def _loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


@dataclass(eq=False)
class Link:
    """One client's connection."""

    client_port: int
    writers: list[asyncio.StreamWriter]
    sent: bytearray = field(default_factory=bytearray)
    received: bytearray = field(default_factory=bytearray)
    round_trips: int = 0
    awaits_reply: bool = False
    is_dead: bool = False  # silently, as after a firewall has forgotten it

    def cut(self) -> None:
        for writer in self.writers:
            _loop().call_soon_threadsafe(writer.transport.abort)

    def strand(self) -> None:
        """Cuts off only the client. Block the link first, or the server learns of it."""
        _loop().call_soon_threadsafe(self.writers[0].transport.abort)

    def deliver(self, request: bytes) -> None:
        _loop().call_soon_threadsafe(self.writers[1].write, request)


# Returns the bytes to pass on.
Filter = Callable[[Link, bytes], bytes]


class Proxy(Resource):
    def __init__(
        self, target: int, port: int = 0, records: bool = True, host: str = "127.0.0.1"
    ) -> None:
        self.target = target
        self.port = port or free_port()
        self.records = records
        self.links: list[Link] = []
        self.heal()
        self.is_blocked: Callable[[Link], bool] = lambda _: False
        start = asyncio.start_server(self._serve, host, self.port, backlog=512)
        self._server = asyncio.run_coroutine_threadsafe(start, _loop()).result()

    def heal(self) -> None:
        self.stalled = False  # traffic waits, and arrives late
        self.dropping = False  # traffic vanishes, and its connection never recovers
        self.refusing = False
        self.delay = 0.0  # added to each reply
        self.on_request: Filter = lambda _, data: data
        self.on_reply: Filter = lambda _, data: data

    def cut(self) -> None:
        for link in list(self.links):
            link.cut()

    def in_front_of(self, url: str) -> str:
        return url.replace(f":{self.target}", f":{self.port}")

    def close(self) -> None:
        _loop().call_soon_threadsafe(self._server.close)
        self.cut()
        self.heal()
        self.is_blocked = lambda _: False

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = Link((writer.get_extra_info("peername") or (0, 0))[1], [writer])
        self.links.append(link)
        with contextlib.suppress(OSError):
            if not self.refusing:
                upstream = await asyncio.open_connection("127.0.0.1", self.target)
                link.writers.append(upstream[1])
                await asyncio.gather(
                    self._pump(link, reader, upstream[1], is_request=True),
                    self._pump(link, upstream[0], writer, is_request=False),
                )
        link.cut()
        if not self.records:
            self.links.remove(link)

    async def _pump(
        self,
        link: Link,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        is_request: bool,
    ) -> None:
        data = b"-"
        while data:
            try:
                data = await reader.read(1 << 20)
            except OSError:
                data = b""
            while self.stalled or self.is_blocked(link):
                await asyncio.sleep(0.02)
            if self.delay and not is_request:
                await asyncio.sleep(self.delay)
                # What came meanwhile was on its way at the same time, and is not delayed again.
                with contextlib.suppress(OSError):
                    data += await asyncio.wait_for(reader.read(1 << 20), 0.0005)
            link.is_dead |= self.dropping
            if data and not link.is_dead:
                passed = (self.on_request if is_request else self.on_reply)(link, data)
                self._record(link, passed, is_request)
                if not writer.is_closing():
                    writer.write(passed)
        if is_request or not link.is_dead:
            writer.close()

    def _record(self, link: Link, data: bytes, is_request: bool) -> None:
        link.round_trips += link.awaits_reply and not is_request
        link.awaits_reply = is_request
        if self.records:
            (link.sent if is_request else link.received).extend(data)
