"""PID namespaces, in which a dlock that kills the wrong process can do no harm."""

import os

OUTER_PROC = ["unshare", *["--map-root-user"] * (os.geteuid() != 0), "--pid", "--kill-child"]
# What follows is PID 1 there.
CONTAINER = [*OUTER_PROC, "--mount-proc"]
# What follows is the child of a PID 1 that only waits for it.
INIT = ["sh", "-c", '"$@"; exit', "init"]
