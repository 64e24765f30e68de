"""Faults that must cost no exclusion, and those that destroy the lock itself."""

import signal
import sys
import threading
import time
from collections.abc import Callable

from support import processes
from support.proxy import Link
from support.redis import OFFER, Redis
from torture.arena import Arena
from torture.attempt import DEPUTY, GUARDIAN, WITNESS, Attempt
from torture.contender import Contender
from torture.plan import KEYS, SEMAPHORE, Plan

# Whether it was applied. One that takes effect later says no, and is counted when it does.
Fault = Callable[[Contender], bool]


def lets_daemon_go(plan: Plan, number: int, role: str) -> bool:
    """Whether the signal would end the job in a way that leaves its daemon free, by design."""
    if role in ("group", "shell") and plan.form.guards_shell:
        return plan.has_daemon
    return plan.has_daemon and number == signal.SIGTERM and not plan.stops_leftovers


class Saboteur:
    def __init__(self, arena: Arena, destroys: bool) -> None:
        self.arena, self.random = arena, arena.random
        self.lease = arena.scene.repertoire.lease_ms / 1000
        self.cures: dict[object, tuple[float, Callable[[], object]]] = {}
        self.pace = 0.3 if destroys else self.lease / 20
        self.faults = self._destructive() if destroys else self._survivable()
        self.turn = threading.Lock()  # ambushes are sprung on the proxies' thread
        if arena.scene.repertoire.favours_offers:
            self.faults |= self._ambushes()

    def _ambushes(self) -> dict[str, tuple[float, Fault]]:
        """Faults that hit a waiter while a release's offer is on its way to it."""
        names = ["kill front", "kill guardian", "kill group", "terminate front", "stop guardian"]
        names += ["stop front and guardian", "drop traffic", "stall traffic", "cut connections"]
        return {f"await an offer to {name}": (12, self._ambush(name)) for name in names}

    def _ambush(self, name: str) -> Fault:
        def apply(contender: Contender) -> bool:
            def spring(_: Link, data: bytes) -> bytes:
                if OFFER.search(data) and self.turn.acquire(blocking=False):
                    if self.faults[name][1](contender):
                        self.arena.faults[f"{name}, at an offer"] += 1
                    self.turn.release()
                    contender.proxies[0].on_reply = lambda _, data: data
                return data

            if contender not in self.cures:
                contender.proxies[0].on_reply = spring
            return False

        return apply

    def _survivable(self) -> dict[str, tuple[float, Fault]]:
        faults: dict[str, tuple[float, Fault]] = {
            "kill front": (1.5, self._blow("kill front", signal.SIGKILL, "front")),
            "kill guardian": (1.5, self._blow("kill guardian", signal.SIGKILL, GUARDIAN)),
            "kill deputy": (3, self._blow("kill deputy", signal.SIGKILL, DEPUTY)),
            "kill group": (1, self._blow("kill group", signal.SIGKILL, "group")),
            "kill shell": (1, self._blow("kill shell", signal.SIGKILL, "shell")),
            "kill front at start": (0.5, self._kill_at_start),
            "kill witness": (3, self._kill_witness),
            "terminate front": (1.5, self._blow("terminate front", signal.SIGTERM, "front")),
            "terminate shell": (1, self._blow("terminate shell", signal.SIGTERM, "shell")),
            "stop front": (1, self._stop("front")),
            "stop guardian": (1, self._stop(GUARDIAN)),
            "stop deputy": (2, self._stop(DEPUTY)),
            "stop front and guardian": (1, self._stop("front", GUARDIAN)),
            "stop deputy and guardian": (2, self._stop(DEPUTY, GUARDIAN)),
        }
        if not self.arena.scene.repertoire.is_naive:
            faults |= {"revoke": (2, self._revoke(False)), "revoke now": (1, self._revoke(True))}
            faults |= {"freeze": (2, self._freeze)}
        if self.arena.servers:
            faults |= {
                "stall traffic": (4, self._traffic("stalled", True)),
                "drop traffic": (4, self._traffic("dropping", True)),
                "delay replies": (3, self._traffic("delay", self.lease / 8)),
                "lose replies": (3, self._traffic("on_reply", lambda link, _: link.cut() or b"")),
                "cut connections": (3, self._cut),
                "pause server": (0.3, self._pause),
                "kill leader" if self.arena.ensemble else "restart server": (0.5, self._restart),
            }
        return faults

    def _destructive(self) -> dict[str, tuple[float, Fault]]:
        [redis] = (server for server in self.arena.servers if isinstance(server, Redis))
        self.arena.revoker.resets.append((0, sys.maxsize))
        self.arena.revoker.restarts.append((0, sys.maxsize))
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
        arena = self.arena
        names = list(self.faults)
        weights = [self.faults[name][0] for name in names]
        while self._applied() < count and time.monotonic() < deadline:
            if arena.is_stuck():
                break
            time.sleep(self.random.expovariate(1 / self.pace))
            [name] = self.random.choices(names, weights)
            holders = arena.holders() if self.random.random() < 0.5 else []
            with self.turn:
                self._cure(time.monotonic())
                if self.faults[name][1](self.random.choice(holders or arena.contenders)):
                    arena.faults[name] += 1
        self.turn.acquire()  # for good
        self._cure(float("inf"))

    def _applied(self) -> int:
        with self.turn:
            return self.arena.tally().total()

    def _for_a_while(self, subject: object, cure: Callable[[], object]) -> bool:
        leases = self.random.choice([0.02, 0.05, 0.1, 0.25, 0.7, 1.5])
        self.cures[subject] = (time.monotonic() + leases * self.lease, cure)
        return True

    def _cure(self, until: float) -> None:
        for subject, (due, cure) in list(self.cures.items()):
            if due <= until:
                del self.cures[subject]
                cure()

    def _intact(self, contender: Contender) -> Attempt | None:
        """A wrapper that dies while the other is dead or stopped is beyond the guarantee."""
        attempt = contender.attempt
        return None if not attempt or attempt.blow or attempt in self.cures else attempt

    def _blow(self, name: str, number: int, role: str) -> Fault:
        def apply(contender: Contender) -> bool:
            attempt = self._intact(contender)
            if not attempt or lets_daemon_go(attempt.plan, number, role):
                return False
            return attempt.strike(name, number, role)

        return apply

    def _kill_at_start(self, contender: Contender) -> bool:
        contender.kills_next_early = True
        return False

    def _kill_witness(self, contender: Contender) -> bool:
        """No blow: the run must go on as if nothing had happened."""
        attempt = contender.attempt
        if not attempt or not (witness := attempt.roles().get(WITNESS)):
            return False
        attempt.nuisances.append("kill witness")
        return processes.send(witness, signal.SIGKILL)

    def _stop(self, *victims: str) -> Fault:
        def apply(contender: Contender) -> bool:
            if not (attempt := self._intact(contender)):
                return False
            roles = attempt.roles()
            pids = [roles[victim] for victim in victims] if roles.keys() >= set(victims) else []
            hit = [pid for pid in pids if processes.send(pid, signal.SIGSTOP)]
            attempt.nuisances += ["stop " + " and ".join(victims)] * bool(hit)
            return bool(hit) and self._for_a_while(
                attempt, lambda: [processes.send(pid, signal.SIGCONT) for pid in hit]
            )

        return apply

    def _revoke(self, skips_grace: bool) -> Fault:
        def apply(contender: Contender) -> bool:
            if plan := contender.plan:
                self.arena.revoker.start(self.random.choice(plan.keys), skips_grace)
            return False

        return apply

    def _freeze(self, contender: Contender) -> bool:
        if plan := contender.plan:
            span = self.lease * self.random.choice([0.1, 0.3, 1.2])
            self.arena.freezer.start(self.random.choice(plan.keys), span)
        return False

    def _traffic(self, attribute: str, value: object) -> Fault:
        def apply(contender: Contender) -> bool:
            if contender in self.cures or not any(proxy.links for proxy in contender.proxies):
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
        arena, scene = self.arena, self.arena.scene
        server = arena.ensemble.leader() if arena.ensemble else arena.servers[0]
        if isinstance(server, Redis):
            with scene.planning:
                plans = [contender.plan for contender in arena.contenders]
                if any(plan and plan.on_lost != "kill" for plan in plans):
                    return False
                scene.store_may_forget = True
            arena.revoker.distrust_store(for_seconds=2 * self.lease)
        # A holder that is cut off or stopped while Redis forgets it is beyond the guarantee.
        self._cure(float("inf"))
        server.kill()
        for contender in arena.contenders:
            self._cut(contender)
        server.start()
        scene.store_may_forget = False
        time.sleep(0.5)
        return True
