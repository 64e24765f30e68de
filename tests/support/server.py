"""Real servers on loopback, started by the tests and stopped by process id."""

import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path
from typing import Self

from support.waiting import until

NOBODY = 65534
JAVA = ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]
CLUSTER_BUS_OFFSET = 10000

_reservations: list[socket.socket] = []


def free_port() -> int:
    """Below the range of outgoing connections, and reserved against other test processes."""
    while True:
        port = random.SystemRandom().randrange(10000, 20000)
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0dlock-test-port-{port}")
            for candidate in (port, port + CLUSTER_BUS_OFFSET):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", candidate))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port


def open_folder() -> Path:
    """A scratch folder that every user may write."""
    folder = Path(tempfile.mkdtemp(prefix="dlock-test-"))
    folder.chmod(0o777)
    return folder


def as_user(uid: int) -> list[str]:
    """The words that make a command run as another user. Only root can."""
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]


class Resource:
    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Server(Resource):
    stop_signal = signal.SIGKILL
    refuses_root = False

    def __init__(self) -> None:
        self.port = free_port()
        self.folder = open_folder()
        self.process: subprocess.Popen[bytes] | None = None

    def __getstate__(self) -> dict[str, object]:
        """Another process can use it, but not stop it."""
        return self.__dict__ | {"process": None}

    def command(self) -> list[str]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def user_prefix(self) -> list[str]:
        return as_user(NOBODY) if self.refuses_root and os.geteuid() == 0 else []

    def launch(self) -> None:
        with open(self.folder / "log", "ab") as log:
            # It dies with the tests, however they end.
            words = [*self.user_prefix(), "setpriv", "--pdeathsig", "KILL", *self.command()]
            self.process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder
            )

    def await_ready(self) -> None:
        def ready() -> bool:
            if not self.is_running():
                raise RuntimeError(f"{self.command()} ended:\n{(self.folder / 'log').read_text()}")
            return self.is_ready()

        until(ready, f"{type(self).__name__} to start", patience=60)

    def start(self) -> None:
        self.launch()
        self.await_ready()

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def pause(self) -> None:
        os.kill(self.pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.kill(self.pid, signal.SIGCONT)

    def kill(self) -> None:
        if self.process and self.is_running():
            self.process.send_signal(self.stop_signal)
            self.resume()
            self.process.wait()

    def restart(self) -> None:
        self.kill()
        self.start()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)
