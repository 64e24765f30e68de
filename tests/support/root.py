"""A root folder of its own, as a container has. Only root can enter one."""

import os
import shutil
from pathlib import Path

from support import build
from support.namespace import OUTER_PROC
from support.runner import Dlock, Result, Run

ARBITRARY_USER = 1000710000

# Read-only but for /out. What follows becomes PID 1.
ENTER = """
root=$1 user=$2; shift 2
mount -n --bind "$root" "$root"
mount -n -o remount,bind,ro "$root"
[ ! -d "$root/out" ] || mount -n --bind "$HOME" "$root/out"
[ ! -d "$root/proc" ] || mount -n -t proc proc "$root/proc"
exec /usr/sbin/chroot --userspec="$user:0" "$root" "$@"
"""


class Root:
    """It starts with /dlock alone. /out, if it is made, shows the folder of `dlock`."""

    def __init__(self, dlock: Dlock) -> None:
        self.dlock, self.folder = dlock, dlock.folder / "root"
        self.copy(Path(dlock.path), "dlock")

    def write(self, name: str, content: str | bytes, mode: int = 0o644) -> None:
        self.dlock.write(f"root/{name}", content, mode)

    def copy(self, source: Path, name: str) -> None:
        self.write(name, source.read_bytes(), source.stat().st_mode | 0o444)

    def make(self, *folders: str) -> Root:
        for name in folders:
            (self.folder / name).mkdir()
        return self

    def add_job(self) -> Root:
        self.copy(build.LIFE.with_name("life-static"), "job")
        return self

    def add_busybox(self) -> Root:
        """With the few libraries that Debian's needs."""
        busybox = shutil.which("busybox") or "busybox"
        for word in [busybox, *self.dlock.spawn("ldd", busybox).finish().out.split()]:
            if word.startswith("/"):
                self.copy(Path(word), word)
        (self.folder / "bin").mkdir(exist_ok=True)
        for name in ("sh", "cat", "sleep", "setsid"):
            os.symlink(busybox, self.folder / "bin" / name)
        return self

    def start(self, *words: object, user: int = ARBITRARY_USER, **variables: str) -> Run:
        enter = [*OUTER_PROC, "--mount", "sh", "-ec", ENTER, "sh", self.folder, user]
        env: dict[str, str | None] = {"DLOCK_CONFIG": None, **variables}
        return self.dlock.spawn(*enter, "/dlock", *words, env=env)

    def __call__(self, *words: object, user: int = ARBITRARY_USER, **variables: str) -> Result:
        return self.start(*words, user=user, **variables).finish()
