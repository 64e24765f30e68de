"""A PostgreSQL primary with a synchronous standby, which can be promoted again and again."""

import itertools
import time

from support.postgres import Postgres, Standby
from support.proxy import Proxy
from support.server import Resource, free_port
from support.waiting import until


class PostgresPair(Resource):
    """Sessions do not wait for the standby unless they ask to."""

    def __init__(self) -> None:
        self.primary = Postgres(
            "fsync=off", "synchronous_commit=local", "synchronous_standby_names=*"
        )
        # The third is for the new standby, while the old primary may still be up.
        ports = [free_port(), free_port(), self.primary.port]
        self.url = (
            "postgres://admin@" + ",".join(f"127.0.0.1:{port}" for port in ports) + "/postgres"
        )
        self.ports = itertools.cycle(ports)
        self.retired: Postgres | None = None
        self._add_standby()

    def _add_standby(self) -> None:
        self.link = Proxy(self.primary.port, records=False)
        self.standby = Standby(
            self.primary, self.link.in_front_of(self.primary.url), next(self.ports)
        )
        until(lambda: self.primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")

    def fail_over(self, lag: float, kills: bool) -> None:
        """The standby misses the last `lag` seconds. A primary that is not killed stays writable."""
        self.link.dropping = True
        time.sleep(lag)
        if kills:
            self.primary.kill()
        self.link.close()
        self.link.refusing = True
        self.standby.sql("SELECT pg_promote()")
        self.retired, self.primary = self.primary, self.standby
        self._add_standby()

    def settle(self) -> None:
        if self.retired:
            self.retired.close()

    def close(self) -> None:
        self.settle()
        for resource in (self.standby, self.link, self.primary):
            resource.close()
