"""Has real cron start one scheduled job for three users each minute, and stops it for one tick."""

import os
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from support import build
from support.namespace import CONTAINER, INIT
from support.redis import Redis
from support.runner import Dlock

USERS = ["root", "daemon", "nobody"]
MINUTES, SILENT_MINUTE = 11, 5

# cron sees no crontab but ours, and nothing outside its container.
CRON = """
for folder in /etc/cron.d /var/spool/cron /run; do mount -t tmpfs -o mode=755 none $folder; done
mount --bind /dev/null /etc/crontab
install -m 644 crontab /etc/cron.d/jobs
exec /usr/sbin/cron -f
"""


def start_cron(folder: Path) -> subprocess.Popen[bytes]:
    return subprocess.Popen([*CONTAINER, *INIT, "sh", "-ec", CRON], cwd=folder)


def sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.time(), 0))


def main() -> int:
    if os.geteuid() != 0:
        sys.exit("cron needs root")
    with build.programs() as programs, Redis() as redis, Dlock(redis.url, programs) as dlock:
        log = dlock.write("log", "", mode=0o666)
        job = f"""-c 'echo "$DLOCK_TICK $LOGNAME" >>{log}' 2>>{log}"""
        lines = [f"PATH={dlock.env['PATH']}", f"DLOCK_URL={redis.url}"]
        lines += [f"* * * * * {user} dlock -n job --schedule '* * * * *' {job}" for user in USERS]
        dlock.write("crontab", "\n".join(lines) + "\n")
        first = (time.time() + 5) // 60 * 60 + 60
        ticks = [first + 60 * minute for minute in range(MINUTES)]
        sleep_until(first - 55)
        cron, alarms = start_cron(dlock.folder), []
        try:
            for minute, tick in enumerate(ticks):
                sleep_until(tick + 25)
                result = dlock("check", "-q", "--late", "20s")
                alarms += [minute] * result.status
                print(result.out, end="")
                if minute == SILENT_MINUTE - 1:
                    cron.kill()
                    cron.wait()
                elif minute == SILENT_MINUTE:
                    cron = start_cron(dlock.folder)
        finally:
            cron.kill()
            cron.wait()
        runs, [counters] = [line.split() for line in dlock.lines()], dlock.json("stats")
    del ticks[SILENT_MINUTE]
    stamps = [time.strftime("%H:%M", time.localtime(tick)) for tick in ticks]
    print(
        f"{len(runs)} runs for {len(ticks)} ticks, by {dict(Counter(run[1] for run in runs))};",
        f"{counters['deduplicated']} starts skipped; alarms in minutes {alarms}",
    )
    is_once_each = [run[0][11:16] for run in runs] == stamps
    all_came = counters["deduplicated"] == (len(USERS) - 1) * len(ticks)
    return int(not (is_once_each and all_came and alarms == [SILENT_MINUTE]))


if __name__ == "__main__":
    sys.exit(main())
