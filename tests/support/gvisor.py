"""Running a command inside gVisor, and a pytest plugin for the tests that run there."""

import json
import os
import tempfile
from pathlib import Path

from support import processes
from support.runner import Dlock, Run


def start(dlock: Dlock, *words: object) -> Run:
    """Makes the command PID 1 of a sandbox that shares this machine's files and loopback servers.

    The sandbox ends with the returned process. Only root can make one.
    """
    bundle = Path(tempfile.mkdtemp(dir=dlock.folder))
    configuration = {
        "ociVersion": "1.0.0",
        "root": {"path": "/", "readonly": False},
        "process": {
            "user": {"uid": 0, "gid": 0},
            "args": [str(word) for word in words],
            "env": [f"{name}={value}" for name, value in dlock.env.items()],
            "cwd": str(dlock.folder),
        },
        "mounts": [{"destination": "/tmp", "type": "bind", "source": "/tmp"}],
        "linux": {"namespaces": [{"type": "pid"}, {"type": "mount"}]},
    }
    (bundle / "config.json").write_text(json.dumps(configuration))
    # `runsc do` needs no bundle, but changes the machine's network.
    runsc = ["runsc", "--root", bundle / "state", "--network=host", "--ignore-cgroups"]
    return dlock.spawn(*runsc, "run", "--bundle", bundle, f"{dlock.folder.name}-{bundle.name}")


def children_by_search(parent: int) -> list[int]:
    pids = (int(entry) for entry in os.listdir("/proc") if entry.isdigit())
    stats = {pid: processes.read(pid, "stat").rpartition(") ")[2].split() for pid in pids}
    return [pid for pid, fields in stats.items() if fields[1:2] == [str(parent)]]


def pytest_configure() -> None:
    # gVisor's /proc does not list a process's children.
    setattr(processes, "children", children_by_search)
