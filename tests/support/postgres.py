"""PostgreSQL and PgBouncer."""

import glob
import itertools
import signal
import subprocess

from support import processes
from support.server import Server
from support.waiting import until


def program(name: str) -> str:
    found = sorted(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))
    return found[-1] if found else name


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # as a crash, but without leaving shared memory behind
    refuses_root = True

    def __init__(self, *settings: str) -> None:
        super().__init__()
        self.settings = settings
        self.serials = itertools.count()
        initdb = [program("initdb"), "-D", "data", "-U", "admin", "--no-sync", "--locale=C"]
        subprocess.run(
            [*self.user_prefix(), *initdb], cwd=self.folder, check=True, capture_output=True
        )
        (self.folder / "data/pg_hba.conf").write_text(
            "host all,replication admin 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        )
        self.start()

    def command(self) -> list[str]:
        own = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=200"]
        settings = [f"--{setting}" for setting in (*own, *self.settings)]
        return [program("postgres"), "-D", "data", "-p", str(self.port), *settings]

    def is_ready(self) -> bool:
        return subprocess.run([program("pg_isready"), "-q", "-d", self.url]).returncode == 0

    def kill(self) -> None:
        workers = processes.children(self.pid) if self.is_running() else []
        super().kill()
        until(lambda: not any(map(processes.is_alive, workers)), "PostgreSQL to end")

    @property
    def url(self) -> str:
        return f"postgres://admin@127.0.0.1:{self.port}/postgres"

    def fresh_url(self) -> str:
        return f"{self.url}?schema=test{next(self.serials)}"

    def fresh_database(self) -> str:
        name = f"test{next(self.serials)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    def sql(self, text: str, url: str = "") -> str:
        url = (url or self.url).replace("?schema=", "?options=-csearch_path%3D")
        words = [program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", text, url]
        return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Standby(Postgres):
    """A hot standby that streams from the primary."""

    def __init__(self, primary: Postgres) -> None:
        Server.__init__(self)
        self.settings = primary.settings
        copy = [program("pg_basebackup"), "-D", "data", "-R", "-N", "-c", "fast", "-d", primary.url]
        subprocess.run(
            [*self.user_prefix(), *copy], cwd=self.folder, check=True, capture_output=True
        )
        self.start()


class PgBouncer(Server):
    refuses_root = True

    def __init__(self, postgres: Postgres) -> None:
        super().__init__()
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={postgres.port} user=admin\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nunix_socket_dir =\n"
        )
        self.start()

    def command(self) -> list[str]:
        return ["/usr/sbin/pgbouncer", "pgbouncer.ini"]

    @property
    def url(self) -> str:
        return f"postgres://admin@127.0.0.1:{self.port}/postgres"
