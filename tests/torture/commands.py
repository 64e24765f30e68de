"""The command line that carries out a plan, with the bystanders around it."""

import os
import shlex
import subprocess
import time

from support.server import NOBODY, as_user
from torture.plan import ATTEMPTS, PERMITS, Form, Plan

# What the checker must be able to catch: a lease that nobody renews or enforces.
SET_NX = """
url=$DLOCK_URL key=$1 lease=$2; shift 2
until [ "$(timeout 1 redis-cli -u "$url" SET "$key" $$ NX PX "$lease" 2>&1)" = OK ]; do sleep 0.02; done
"$@"
timeout 1 redis-cli -u "$url" DEL "$key" >/dev/null 2>&1
"""

# The mount is private, so the machine's /proc stays as it is. Root would see through it.
HIDEPID = [
    *("unshare", "--mount", "--propagation", "private"),
    *("sh", "-c", 'mount -n -t proc -o hidepid=2 proc /proc && exec "$@"', "sh"),
    *as_user(NOBODY),
]

# A child and an orphan, in the job's process group and session, that are older than the lock. Each
# says its name once its input ends, which it cannot do if it was killed, terminated or stopped.
BYSTANDERS = """
stand_by() { read -r _; echo "$1"; }
{ stand_by elder <&3 & (stand_by neighbour <&3 &); } 3<&0 2>/dev/null
"""
CALLER = "status=$?; echo caller; exit $status"

# Each tick is a minute of the past, which is the latest of a yearly schedule.
FIRST_TICK = time.time() - 100 * 86400


def can_hide_pids() -> bool:
    probe = [*HIDEPID, "test", "!", "-e", f"/proc/{os.getpid()}"]
    return os.geteuid() == 0 and subprocess.run(probe, capture_output=True).returncode == 0


def bystanders(plan: Plan) -> list[str]:
    """The names that the command prints if none of them is harmed."""
    if plan.form in (Form.NAIVE, Form.RUN):
        return []
    return ["elder", "neighbour"] + ["caller"] * plan.form.guards_shell


def command(plan: Plan, label: str) -> list[str]:
    """The store is the one in DLOCK_URL."""
    job = ["life", "log", label, str(plan.span_ms), *plan.manner]
    if plan.form is Form.NAIVE:
        return ["sh", "-c", SET_NX, "sh", plan.keys[0], str(plan.lease_ms), *job]
    options = _options(plan)
    if plan.form is Form.RUN:
        words = [*_dlock(plan), *options, *job]
    else:
        words = [plan.shell, "-c", BYSTANDERS + _script(plan, shlex.join(options), shlex.join(job))]
    return HIDEPID * plan.hides_pids + words


def _dlock(plan: Plan) -> list[str]:
    limit = plan.descriptor_limit
    return ["prlimit", f"--nofile={limit}", "dlock"] if limit else ["dlock"]


def _options(plan: Plan) -> list[str]:
    words = ["-t", plan.kind, *(f"--name={key}" for key in plan.keys)]
    words += ["-l", f"{plan.lease_ms}ms", "-w", f"{plan.wait_ms}ms"]
    words += ["--connect-timeout", f"{2 * plan.lease_ms}ms", "--grace", f"{plan.grace_ms}ms"]
    words += [f"--permits={PERMITS}"] * (plan.kind == "semaphore")
    words += [f"--on-lost={plan.on_lost}"] * (plan.on_lost != "kill")
    words += [f"--stop-signal={plan.stop_signal}"] * (plan.stop_signal != "TERM")
    words += ["--any"] * plan.is_pool
    words += [f"--supersede={plan.supersede}", "--verbose"] * bool(plan.supersede)
    words += ["--dedupe=1h", f"--dedupe-key={plan.dedupe_key}"] * bool(plan.dedupe_key)
    if plan.tick is not None:
        yearly = time.strftime("%M %H %d %m *", time.gmtime(FIRST_TICK + 60 * plan.tick))
        words += [f"--schedule={yearly}", "--tz=UTC", f"--attempts={ATTEMPTS}"]
    return words + ["--leftovers=kill"] * plan.stops_leftovers


def _script(plan: Plan, options: str, job: str) -> str:
    dlock = shlex.join(_dlock(plan))
    if plan.form is Form.RUN_BY_EXEC:
        return f"exec {dlock} {options} {job}"
    if plan.form is Form.LOCKED:
        limit = f"ulimit -n {plan.descriptor_limit}; " if plan.descriptor_limit else ""
        prelude = f'eval "$(dlock shell-init {plan.shell})"; work() {{ {job}; }}; '
        return f"{prelude}{limit}locked {options} -- work; {CALLER}"
    acquire = f"{dlock} acquire {options}"
    # The job may have failed because it is being stopped, and then its children may still run.
    work = f"{job} || exit"
    if plan.releases:
        work += '; dlock release "$DLOCK_HANDLE"'
    if plan.form is Form.ACQUIRE:
        script = f'text=$({acquire} --shell) || exit; eval "$text"; {work}'
        return f"{plan.shell} -c {shlex.quote(script)}; {CALLER}"
    if plan.form is Form.ACQUIRE_IN_WORKER:
        return f"(DLOCK_HANDLE=$({acquire}) || exit; {work}) & wait $!; {CALLER}"
    acquire += " >/dev/null" * (plan.form is Form.ACQUIRE_DISCARDING)
    return f"({acquire} || exit; {work}) & wait $!; {CALLER}"
