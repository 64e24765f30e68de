"""Failovers of a Sentinel group, a cluster or PostgreSQL, under contention."""

import itertools
import time

from support.deployments import Deployment
from support.postgres_pair import PostgresPair
from support.waiting import until
from torture.arena import Arena

WAYS = [(how, replicas) for replicas in (0, 1) for how in ("cut off", "kill")]
BEARABLE_OUTAGE = 15  # seconds: half the default lease


def fail_redis_over(arena: Arena, deployment: Deployment, how: str, replicas: int) -> str:
    victims = [deployment.primary(), *arena.random.sample(deployment.replicas(), replicas)]
    if how == "kill":
        for node in victims:
            node.kill()
    else:
        stranded = [*arena.holders()[:2], arena.random.choice(arena.contenders)]
        deployment.network.isolate(
            list(victims), lambda: [pid for c in stranded for pid in c.helpers()]
        )
    until(lambda: deployment.primary() not in victims, "a failover", patience=90)
    return f"{how} primary" + " and a replica" * replicas


def run_failovers(
    arena: Arena, deployment: Deployment | PostgresPair, count: int, deadline: float
) -> None:
    arena.scene.repertoire.long_share = 0.6
    bystander = arena.dlock.hold(name="{job}bystander")
    for how, replicas in itertools.islice(itertools.cycle(WAYS), count):
        if time.monotonic() > deadline:
            break
        size = arena.log.stat().st_size
        until(lambda: arena.log.stat().st_size > size, "a job to run")
        time.sleep(arena.random.random())
        began = time.monotonic()
        if isinstance(deployment, PostgresPair):
            deployment.fail_over(arena.random.uniform(0, 2), kills=how == "kill")
            fault = f"{how} primary"
        else:
            fault = fail_redis_over(arena, deployment, how, replicas)
        outage = time.monotonic() - began
        # Long enough for the new primary to grant what the old one's holders still have.
        time.sleep(arena.scene.repertoire.lease_ms / 1000 * 1.3)
        arena.faults[fault] += 1
        # A second failover can follow the first, and leave the store without a primary again.
        began = time.monotonic()
        deployment.settle()
        outage += time.monotonic() - began
        if outage > BEARABLE_OUTAGE:  # the store's own delay, which rightly costs a job its lease
            print(f"the store took {outage:.0f} s to fail over, so the long job starts anew")
            bystander.finish()
            bystander = arena.dlock.hold(name="{job}bystander")
    if (result := bystander.finish()).status != 0:
        arena.scene.problems.append(
            f"bystander: a job with the default lease was stopped: {result}"
        )
