"""Running dlock as a user would."""

import json
import os
import select
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import processes
from support.certificates import trust_for
from support.server import Resource, as_user, open_folder
from support.waiting import PATIENCE, until

# Says that it has started, then runs until its input ends.
HOLDING_JOB = 'echo "$DLOCK_TOKEN $DLOCK_SLOT"; cat >/dev/null'


@dataclass
class Result:
    status: int  # negative for death by a signal
    out: str
    err: str

    def fails(self, status: int, *causes: str) -> None:
        """Asserts one line on stderr that has all of `causes`, and nothing on stdout."""
        assert (self.status, self.out, self.err.count("\n")) == (status, "", 1), self
        assert all(cause in self.err for cause in causes), self

    def succeeds(self) -> str:
        assert (self.status, self.err) == (0, ""), self
        return self.out


class Run:
    def __init__(self, words: list[str], **options: Any) -> None:
        pipe = subprocess.PIPE
        defaults: dict[str, Any] = {
            "stdin": pipe,
            "stdout": pipe,
            "stderr": pipe,
            "start_new_session": True,
        }
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            words, bufsize=0, **(defaults | options)
        )
        self.pid = self.process.pid
        self.token = 0
        self.slot = ""

    def line(self) -> str:
        assert self.process.stdout
        assert self.has_output(PATIENCE), "no output in time"
        return os.fsdecode(self.process.stdout.readline()).rstrip("\n")

    def tell(self, text: str = "") -> None:
        assert self.process.stdin
        self.process.stdin.write(os.fsencode(text + "\n"))

    def await_start(self) -> Run:
        """For a run of HOLDING_JOB."""
        line = self.line()
        assert line, self.finish()
        token, _, self.slot = line.partition(" ")
        self.token = int(token)
        return self

    def has_output(self, patience: float = 0) -> bool:
        assert self.process.stdout
        watched = select.poll()
        watched.register(self.process.stdout, select.POLLIN)
        return bool(watched.poll(patience * 1000))

    def is_running(self) -> bool:
        return self.process.poll() is None

    @property
    def guardian(self) -> int:
        def guardians() -> list[int]:
            return [p for p in processes.children(self.pid) if processes.name(p) == "lock-guardian"]

        return until(guardians, "the guardian")[0]

    def vanish(self) -> None:
        """As if its machine had died: nothing gets to clean up."""
        guardian = self.guardian
        os.kill(self.pid, signal.SIGSTOP)
        os.kill(guardian, signal.SIGKILL)
        os.kill(self.pid, signal.SIGKILL)

    def finish(self, data: bytes = b"", patience: float = PATIENCE) -> Result:
        """Ends its input, and waits for it and for the end of its output."""
        out, err = self.process.communicate(data, timeout=patience)
        return Result(self.process.returncode, os.fsdecode(out or b""), os.fsdecode(err or b""))

    def ends(self) -> Result:
        """Waits for it to end although its input stays open."""
        self.process.wait(PATIENCE)
        return self.finish()


class Dlock(Resource):
    """A scratch folder and an environment. Closing it ends whatever was started there."""

    def __init__(self, url: str, programs: Path, user: int | None = None) -> None:
        self.folder = open_folder()
        self.prefix = [] if user is None else as_user(user)
        self.path = str(programs / "dlock")
        self.runs: list[Run] = []
        sanitizer = f"log_path={self.folder}/sanitizer"
        self.env = {
            "PATH": f"{programs}:/usr/bin:/bin",
            "HOME": str(self.folder),
            "DLOCK_URL": url,
            "DLOCK_CONFIG": os.devnull,
            # The leak check stops the process with ptrace, which tests of signals would notice.
            "ASAN_OPTIONS": f"{sanitizer}:detect_leaks=0:verify_asan_link_order=0",
            "UBSAN_OPTIONS": sanitizer,
            "TSAN_OPTIONS": f"{sanitizer}:atexit_sleep_ms=0",
        } | trust_for(url)

    @property
    def url(self) -> str:
        return self.env["DLOCK_URL"]

    def spawn(
        self, *words: object, env: dict[str, str | None] | None = None, **options: Any
    ) -> Run:
        merged = {k: v for k, v in (self.env | (env or {})).items() if v is not None}
        self.runs.append(
            Run([*self.prefix, *map(str, words)], env=merged, cwd=self.folder, **options)
        )
        return self.runs[-1]

    def start(self, *words: object, **options: Any) -> Run:
        return self.spawn(self.path, *words, **options)

    def __call__(self, *words: object, **options: Any) -> Result:
        return self.start(*words, **options).finish()

    def shell(self, script: str, shell: str = "sh", **options: Any) -> Result:
        return self.spawn(shell, "-c", script, **options).finish()

    def request(self, *words: object, name: str = "job", **options: Any) -> Run:
        """Starts a run that waits for the lock, and then holds it until finish()."""
        words = ("-n", name, "--strategy", "keep-trying", *words, "-c", HOLDING_JOB)
        return self.start(*words, **options)

    def hold(self, *words: object, name: str = "job", **options: Any) -> Run:
        return self.request(*words, name=name, **options).await_start()

    def queue(self, *words: object, name: str = "job", **options: Any) -> Run:
        """Like request(), but returns once the run stands in the queue."""
        run = self.request(*words, name=name, **options)
        self.await_queued(run, name)
        return run

    def await_refusal(self, run: Run) -> Run:
        """For a run with -v: until it has heard from the store that the lock is busy."""
        until(lambda: run.process.stderr and b"waiting for" in run.process.stderr.readline())
        return run

    def await_queued(self, run: Run, name: str = "job") -> None:
        def is_queued() -> bool:
            assert run.is_running(), run.finish()
            return run.pid in [waiter["pid"] for waiter in self.status(name)["waiters"]]

        until(is_queued, "a place in the queue")

    def attempt(self, *words: object, name: str = "job", **options: Any) -> Result:
        return self("-n", name, "--strategy", "fail-fast", *words, "echo", "ran", **options)

    def json(self, *words: object) -> Any:
        return json.loads(self(*words, "--json").succeeds())

    def status(self, name: str = "job") -> Any:
        return self.json("status", name)

    def is_held(self, name: str = "job") -> bool:
        return bool(self.status(name)["held"])

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))
        path.chmod(mode)
        return path

    def lines(self, name: str = "log") -> list[str]:
        path = self.folder / name
        return path.read_text().splitlines() if path.exists() else []

    def processes(self, name: str = "") -> list[int]:
        found = processes.marked(f"HOME={self.folder}\0")
        return [pid for pid in found if not name or processes.name(pid) == name]

    def close(self) -> None:
        until(lambda: not [pid for pid in self.processes() if processes.send(pid, signal.SIGKILL)])
        for run in self.runs:
            with run.process:
                run.process.kill()
        reports = [path.read_text() for path in self.folder.glob("sanitizer*")]
        shutil.rmtree(self.folder, ignore_errors=True)
        assert not reports, reports[0]
