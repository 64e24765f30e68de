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
DIST = ROOT / "build" / "dist"
DEFAULT_DLOCK = BUILD / "dlock"
# A self-contained dlock, to be tested in the other's place.
IS_STATIC = bool(os.environ.get("DLOCK_TEST_STATIC"))
DLOCK = Path(os.environ["DLOCK_TEST_STATIC"]) if IS_STATIC else DEFAULT_DLOCK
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
        shutil.copy(DLOCK, f"{folder}/dlock")
        shutil.copy(LIFE, folder)
        yield Path(folder)
