"""Faults that must cost no exclusion, and those that destroy the lock itself."""

import signal
import time
from collections.abc import Callable

from support import processes
from support.redis import Redis
from torture.arena import Arena
from torture.contender import KEYS, SEMAPHORE, Contender

# Whether it could be applied.
Fault = Callable[[Contender], bool]


class Saboteur:
    def __init__(self, arena: Arena, destroys: bool) -> None:
        self.arena, self.random = arena, arena.random
        self.cures: dict[object, tuple[float, Callable[[], object]]] = {}
        self.pace = 0.3 if destroys else arena.scene.lease_ms / 12000
        self.faults = self._destructive() if destroys else self._survivable()

    def _survivable(self) -> dict[str, tuple[float, Fault]]:
        faults: dict[str, tuple[float, Fault]] = {
            "kill front": (2, self._signal(signal.SIGKILL, "front")),
            "kill guardian": (2, self._signal(signal.SIGKILL, "guardian")),
            "kill group": (1, self._signal(signal.SIGKILL, "group")),
            "kill front at start": (1, self._kill_at_start),
            "terminate": (2, self._signal(signal.SIGTERM, "front")),
            "stop front": (1, self._signal(signal.SIGSTOP, "front")),
            "stop guardian": (1, self._signal(signal.SIGSTOP, "guardian")),
            "stop both": (1, self._signal(signal.SIGSTOP, "front", "guardian")),
        }
        if self.arena.servers:
            faults |= {
                "stall traffic": (4, self._traffic("stalled", True)),
                "drop traffic": (4, self._traffic("dropping", True)),
                "delay replies": (3, self._traffic("delay", self.arena.scene.lease_ms / 8000)),
                "lose replies": (3, self._traffic("on_reply", lambda link, _: link.cut() or b"")),
                "cut connections": (3, self._cut),
                "pause server": (0.3, self._pause),
                "kill leader" if self.arena.ensemble else "restart server": (0.2, self._restart),
            }
        return faults

    def _destructive(self) -> dict[str, tuple[float, Fault]]:
        [redis] = (server for server in self.arena.servers if isinstance(server, Redis))
        redis("CONFIG", "SET", "maxmemory-policy", "volatile-ttl")
        return {
            "DEL": (
                1,
                lambda _: bool(redis("DEL", "lock:" + self.random.choice([*KEYS, SEMAPHORE]))),
            ),
            "FLUSHALL": (1, lambda _: bool(redis("FLUSHALL"))),
            "eviction": (1, lambda _: all(redis("CONFIG", "SET", "maxmemory", n) for n in (1, 0))),
        }

    def run(self, count: int, deadline: float) -> None:
        tally = self.arena.report.faults
        names = list(self.faults)
        weights = [self.faults[name][0] for name in names]
        while tally.total() < count and time.monotonic() < deadline and not self.arena.is_stuck():
            time.sleep(self.random.expovariate(1 / self.pace))
            self._cure(time.monotonic())
            [name] = self.random.choices(names, weights)
            holders = self.arena.holders() if self.random.random() < 0.5 else []
            tally[name] += self.faults[name][1](
                self.random.choice(holders or self.arena.contenders)
            )
        self._cure(float("inf"))

    def _for_a_while(self, subject: object, cure: Callable[[], object]) -> bool:
        leases = self.random.choice([0.02, 0.05, 0.1, 0.25, 0.7, 1.5])
        self.cures[subject] = (time.monotonic() + leases * self.arena.scene.lease_ms / 1000, cure)
        return True

    def _cure(self, until: float) -> None:
        for subject, (due, cure) in list(self.cures.items()):
            if due <= until:
                del self.cures[subject]
                cure()

    def _signal(self, number: int, *victims: str) -> Fault:
        def apply(contender: Contender) -> bool:
            # After TERM a daemon is let go by design, unless --leftovers says otherwise.
            if number == signal.SIGTERM and not contender.stops_leftovers:
                return False
            if not (run := contender.claim_signal()):
                return False
            guardians = [
                p for p in processes.children(run.pid) if processes.name(p) == "lock-guardian"
            ]
            pids = {"front": [run.pid], "group": [-run.pid], "guardian": guardians}
            hit = [pid for victim in victims for pid in pids[victim] if processes.send(pid, number)]
            if number == signal.SIGSTOP:
                self._for_a_while(run, lambda: [processes.send(pid, signal.SIGCONT) for pid in hit])
            return bool(hit)

        return apply

    def _kill_at_start(self, contender: Contender) -> bool:
        contender.kills_next_early = True
        return False  # the contender counts it when it happens

    def _traffic(self, attribute: str, value: object) -> Fault:
        def apply(contender: Contender) -> bool:
            if contender in self.cures:
                return False
            for proxy in contender.proxies:
                setattr(proxy, attribute, value)
            return self._for_a_while(contender, contender.heal)

        return apply

    def _cut(self, contender: Contender) -> bool:
        links = [link for proxy in contender.proxies for link in list(proxy.links)]
        for link in links:
            link.cut()
        return bool(links)

    def _pause(self, _: Contender) -> bool:
        server = self.random.choice(self.arena.servers)
        if server in self.cures:
            return False
        # PostgreSQL's work is done by its children.
        pids = [server.pid, *processes.children(server.pid)]
        for pid in pids:
            processes.send(pid, signal.SIGSTOP)
        return self._for_a_while(
            server, lambda: [processes.send(pid, signal.SIGCONT) for pid in pids]
        )

    def _restart(self, _: Contender) -> bool:
        # A holder that is cut off while Redis forgets it is beyond the guarantee.
        self._cure(float("inf"))
        server = self.arena.ensemble.leader() if self.arena.ensemble else self.arena.servers[0]
        server.kill()
        for contender in self.arena.contenders:
            self._cut(contender)
        server.start()
        time.sleep(0.5)
        return True
