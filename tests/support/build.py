"""Where the programs under test are."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("DLOCK_BUILD", ROOT / "build")).resolve()
DLOCK = BUILD / "dlock"
LIFE = BUILD / "tests" / "life"
STOPWATCH = BUILD / "tests" / "stopwatch"


def stores() -> list[str]:
    """The rows of dlock's registry."""
    version = subprocess.check_output([DLOCK, "--version"], text=True)
    return version.partition("stores: ")[2].splitlines()[0].split(", ")


@contextlib.contextmanager
def programs() -> Iterator[Path]:
    """A folder with copies of dlock and life that any user can run, wherever the checkout is."""
    with tempfile.TemporaryDirectory(prefix="dlock-test-") as folder:
        os.chmod(folder, 0o755)
        for program in (DLOCK, LIFE):
            shutil.copy(program, folder)
        yield Path(folder)
