"""The Java peer, with the real Redisson and Curator."""

import fcntl
import itertools
import queue
import shutil
import subprocess
import threading
from collections import defaultdict

from support import build
from support.server import JAVA, Resource
from support.waiting import PATIENCE

REDISSON_VERSIONS = ["3.52.0", "4.8.0"]
SOURCE = build.ROOT / "tests/interop/peer"


def class_path(version: str) -> str:
    """Fetches the libraries and compiles the peer, unless that is done."""
    folder = build.ROOT / "build/peer" / version
    folder.mkdir(parents=True, exist_ok=True)
    path, done = f"{folder}:{folder}/lib/*", folder / "done"
    with open(folder.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        newest = max(source.stat().st_mtime for source in SOURCE.iterdir())
        if not done.exists() or done.stat().st_mtime < newest:
            shutil.rmtree(folder / "lib", ignore_errors=True)
            shutil.copy(SOURCE / "pom.xml", folder)
            goals = ["enforcer:enforce", "dependency:copy-dependencies"]
            options = [f"-Dredisson.version={version}", "-DoutputDirectory=lib"]
            subprocess.run(["mvn", "-B", "-q", *options, *goals], cwd=folder, check=True)
            javac = ["javac", "--release=25", "-proc:none", "-Werror"]
            javac += ["-Xlint:all,-classfile,-path,-deprecation"]
            subprocess.run([*javac, "-cp", path, "-d", folder, SOURCE / "Peer.java"], check=True)
            done.touch()
    return path


class Peer(Resource):
    def __init__(self, version: str, mode: str, address: str, watchdog_ms: int = 30000) -> None:
        words = [*JAVA, "-cp", class_path(version), "Peer", mode, address, str(watchdog_ms)]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(words, stdin=pipe, stdout=pipe, encoding="utf-8", bufsize=1)
        self.answers: dict[str, queue.Queue[str]] = defaultdict(queue.Queue)
        self.numbers = itertools.count()
        assert self.process.stdout and self.process.stdout.readline() == "ready\n"
        threading.Thread(target=self._sort_answers, daemon=True).start()

    def _sort_answers(self) -> None:
        for line in self.process.stdout or []:
            thread, _, answer = line.rstrip().partition(" ")
            self.answers[thread].put(answer)

    def thread(self, kind: str, name: str) -> JavaThread:
        return JavaThread(self, str(next(self.numbers)), kind, name)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()


class JavaThread:
    """One Java thread, with one lock."""

    def __init__(self, peer: Peer, number: str, kind: str, name: str) -> None:
        self.input = peer.process.stdin
        self.answers = peer.answers[number]
        self.line = f"{number} {{}} {kind} {name}"

    def begin(self, verb: str, *arguments: object) -> JavaThread:
        print(self.line.replace("{}", verb, 1), *arguments, file=self.input)
        return self

    def answer(self, patience: float = PATIENCE) -> str:
        answer = self.answers.get(timeout=patience)
        assert not answer.startswith("error"), answer
        return answer

    def __call__(self, verb: str, *arguments: object) -> str:
        return self.begin(verb, *arguments).answer()

    def takes(self) -> bool:
        return self("try") != "-1"

    def is_waiting(self) -> bool:
        return self.answers.empty()
