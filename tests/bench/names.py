"""Listings among 100,000 names, and how fast old ones are cleared out."""

import functools

from bench.harness import Harness
from support.many_names import fill
from support.postgres import Postgres
from support.redis import Redis

COUNT = 100_000
NEW_NAMES = 1000


def names(bench: Harness) -> None:
    with Redis() as redis, Postgres() as postgres:
        redis.await_maturity()
        for age in ("live", "expired"):
            stores: dict[str, tuple[str, Redis | Postgres | None]] = {
                "Redis": (redis.fresh_url(), redis),
                "local": (f"local:{bench.dlock.folder}/{age}", None),
                "PostgreSQL": (postgres.fresh_url(), postgres),
            }
            for store, (url, server) in stores.items():
                measure = f"{COUNT:,} {age} names on {store}"
                bench.dlock("-n", "first", "-u", url, "--history", 0, "true").succeeds()
                stored = fill(url, server, age, COUNT, age == "live")
                assert len(bench.dlock.json("stats", "-u", url)) == COUNT * (age == "live")
                call = functools.partial(bench.call, url)
                times = bench.medians(measure, {word: call(word) for word in ("list", "stats")}, 3)
                bench.judge(measure, "the slower", max(times.values()) / 1000, "s", at_most=3)
                if age == "expired" and server is not redis:
                    before = stored()
                    script = f'for i in $(seq {NEW_NAMES}); do dlock -n new$i -u "$0" true; done'
                    bench.dlock.spawn("sh", "-c", script, url).finish(patience=300).succeeds()
                    removed = (before + NEW_NAMES - stored()) / NEW_NAMES
                    bench.judge(measure, "removed for each new name", removed, "x", at_least=1)
