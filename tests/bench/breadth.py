"""Every other feature and store, on usual inputs and on ones ten times the size or more."""

import functools
import json
import signal
import subprocess
import time
from typing import Any

from bench.harness import Harness, Words
from bench.targets import PATIENT, TRUE
from support import processes
from support.waiting import until


def names(count: int) -> list[str]:
    """All but the one that Harness.wrap gives."""
    return [f"-nname{number}" for number in range(count - 1)]


def document(items: int) -> str:
    return json.dumps({"items": [{"id": number, "note": "x" * 20} for number in range(items)]})


def scheduling(bench: Harness) -> None:
    """The job fails, so that each run has an attempt left and gets the tick."""
    stores = {"Redis": bench.redis.url} | {name: url for name, (url, _) in bench.stores.items()}
    for store, url in stores.items():
        plain = [bench.dlock.path, "-u", url, "-n"]
        often = ["--attempts", 1000, "--schedule"]
        runs: dict[str, Words] = {
            "plain": [*plain, "plain"],
            "daily": [*plain, "daily", *often, "0 3 * * *"],
            "each minute, with --tz": [*plain, "often", *often, "* * * * *", "--tz=Europe/London"],
            "on leap days, with --tz": [*plain, "seldom", *often, "0 0 29 2 *", "--tz=Asia/Tokyo"],
        }
        measure = f"--schedule on {store}"
        commands: dict[str, Words] = {name: [*words, "/bin/false"] for name, words in runs.items()}
        times = bench.medians(measure, commands, min(400, int(900 / bench.scale)), fails=True)
        bench.judge(
            measure, "the slowest / plain", max(times.values()) / times["plain"], "x", at_most=1.1
        )
        bench.medians(measure, {"check": bench.call(url, "check", "--late", "3650d")}, 100)


def deploys(bench: Harness) -> None:
    stores = {"Redis": bench.redis.url} | {name: url for name, (url, _) in bench.stores.items()}
    for store, url in stores.items():
        measure, wrap = f"deploys on {store}", functools.partial(bench.wrap, "-u", url)
        runs = {
            "plain": wrap(),
            "--note of 1,000 bytes": [bench.dlock.path, "-u", url, "-nnoted", "--note", "é" * 500],
            "--supersede running": wrap("--supersede", "running"),
            "--dedupe-key, running": wrap("--dedupe", "1h", "--dedupe-key", "A"),
            "--any of 64": wrap("--any", *names(64)),
        }
        commands: dict[str, Words] = {name: [*words, TRUE] for name, words in runs.items()}
        commands |= {verb: bench.call(url, verb, "other") for verb in ("freeze", "thaw")}
        bench.medians(measure, commands, 100)

        log = bench.dlock.write("stamps", "")
        pool = [*wrap("--any", *names(4), *PATIENT), "life", log, "job", 500, "quiet"]
        for run in [bench.dlock.spawn(*pool) for _ in range(40)]:
            run.finish().succeeds()
        times: dict[str, list[int]] = {}
        for sign in map(str.split, bench.dlock.lines("stamps")):
            times.setdefault(sign[5], []).append(int(sign[3]))
        gaps = [b - a for signs in times.values() for a, b in zip(signs[1::2], signs[2::2])]
        bench.record(measure, "40 runs on a pool, members used", len(times), "")
        bench.record(measure, "a member's longest idle time", max(gaps) / 1e6, "ms")


def features(bench: Harness) -> None:
    dlock = bench.dlock.path
    bench.dlock.write("config.toml", 'lease = "1m"\nprefix = "lock:"\n')
    init = bench.dlock("shell-init", "sh").succeeds()
    runs: dict[str, Words] = {
        "plain": bench.wrap(),
        "read": bench.wrap("-t", "read"),
        "--permits 4": bench.wrap("--permits", 4),
        "--permits 65535": bench.wrap("--permits", 65535),
        "--report": bench.wrap("--report", "report"),
        "--config": bench.wrap("--config", "config.toml"),
        "a host name": bench.wrap("-u", f"localhost:{bench.redis.port}"),
        "<@|hash>": [dlock, "-n", "<@|hash>"],
        "3 names": bench.wrap(*names(3)),
        "64 names": bench.wrap(*names(64)),
        "nested 2 deep": [*bench.wrap()] * 2,
        "nested 20 deep": [*bench.wrap()] * 20,
    }
    commands: dict[str, Words] = {name: [*words, TRUE] for name, words in runs.items()}
    commands |= {
        "JSON path in 1 KB": [dlock, "-n", "<1.items.7.id>", TRUE, document(25)],
        "JSON path in 100 KB": [dlock, "-n", "<1.items.7.id>", TRUE, document(2400)],
        "10,000 arguments": [*bench.wrap(), TRUE, *range(10000)],
        "10,000 arguments, flock": [*bench.flock, TRUE, *range(10000)],
        "sh alone": ["/bin/sh", "-c", TRUE],
        "sh, acquire and release": [
            "/bin/sh",
            "-c",
            f"h=$(dlock acquire -n job) && {TRUE} && dlock release $h",
        ],
        "sh, locked": ["/bin/sh", "-c", f"{init}locked -n job -- {TRUE}"],
    }
    for words in (
        "status job",
        "list",
        "history job",
        "stats",
        "release --force job",
        "doctor",
        "completion zsh",
        "--help",
    ):
        commands[words] = [dlock, *words.split()]
    bench.redis("FLUSHALL")
    bench.medians("features on Redis", commands, 100)


def crowds(bench: Harness) -> None:
    for size in (30, 300):
        readers = [bench.dlock.request("-t", "read", name="r") for _ in range(size)]
        permits = [bench.dlock.request("--permits", 1000, name="s") for _ in range(size)]
        for run in readers + permits:
            run.await_start()
        commands: dict[str, Words] = {
            "one more reader": [bench.dlock.path, "-n", "r", "-t", "read", TRUE],
            "one more permit": [bench.dlock.path, "-n", "s", "--permits", 1000, TRUE],
            "status": [bench.dlock.path, "status", "s"],
        }
        bench.medians(f"beside {size} holders", commands, 100)
        for run in readers + permits:
            run.finish().succeeds()


def stores(bench: Harness) -> None:
    # The most for wrapping, and the least for jobs a second with 8 and 64 loops, against the peer.
    targets: dict[str, tuple[float, float, float | None]] = {"PostgreSQL": (1.0, 0.8, 0.8)}
    targets |= {"etcd": (0.5, 2, None), "Kubernetes": (0.5, 2, None)}
    for store, (url, peer) in bench.stores.items():
        own = {"local": "flock", "etcd": "etcdctl", "Kubernetes": "klock"}.get(store, "its client")
        most, *least = targets.get(store, (None, None, None))
        call = functools.partial(bench.call, url)
        commands: dict[str, Words] = {
            "dlock, wrapping": [*bench.wrap("-u", url), TRUE],
            "dlock, static, wrapping": [*bench.wrap_static("-u", url), TRUE],
            "dlock, 10 names": [*bench.wrap("-u", url, *names(10)), TRUE],
            "dlock status": call("status", "job"),
        }
        if store == "ZooKeeper":  # that many JVMs would measure only the machine
            bench.medians(store, {f"{own}, wrapping": [*peer, TRUE]}, 5)
            peer = []
        elif peer:
            commands[f"{own}, wrapping"] = [*peer, TRUE]
        times = bench.medians(store, commands, 60 if store == "Kubernetes" else 200)
        if peer:
            ratio = times["dlock, static, wrapping"] / times[f"{own}, wrapping"]
            bench.judge(store, f"wrapping, static / {own}", ratio, "x", at_most=most)
        for loops, wanted in zip((8, 64), least):
            rate = bench.contend(bench.wrap_static("-u", url, *PATIENT), loops, 3).jobs_per_second
            bench.record(store, f"dlock, static, {loops} loops", rate, "jobs/s")
            # klock's waiters come every 2 s, so 64 of them would take minutes to drain.
            if peer and (own, loops) != ("klock", 64):
                theirs = bench.contend(peer, loops, 3).jobs_per_second
                bench.record(store, f"{own}, {loops} loops", theirs, "jobs/s")
                bench.judge(
                    store, f"{loops} loops, static / {own}", rate / theirs, "x", at_least=wanted
                )
        bench.fill(url, 1000)
        bench.medians(store, {"dlock list, 1,000 locks": call("list")}, 5)


def killing(bench: Harness) -> None:
    """Kills each tool under a running job, and sees whether the next job runs beside that one."""
    tools = {"flock": bench.flock, "dlock": bench.wrap(*PATIENT), **bench.peers}
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    successors = {}
    for name, wrapper in tools.items():
        first = bench.dlock.spawn(*wrapper, "life", name, "A", 75000, "tree", **quiet)
        until(functools.partial(bench.dlock.lines, name))
        processes.send(first.pid, signal.SIGKILL)
        successors[name] = (time.monotonic_ns(), bench.dlock.spawn(*wrapper, "life", name, "B", 50))
    measure, end = "wrapper killed under a 75 s job", time.monotonic() + 90
    for name, (killed, successor) in successors.items():
        try:
            successor.finish(patience=max(end - time.monotonic(), 1))
        except subprocess.TimeoutExpired:
            successor.process.kill()
            bench.record(measure, f"{name}, still locked after", 90, "s")
            continue
        signs = [line.split() for line in bench.dlock.lines(name)]
        start = min(int(sign[3]) for sign in signs if sign[0] == "B")
        overlapped = any(sign[0] == "A" and int(sign[3]) > start for sign in signs)
        bench.record(measure, f"{name}, next job starts after", (start - killed) / 1e9, "s")
        bench.record(measure, f"{name}, overlaps", overlapped, "")
    until(lambda: not bench.dlock.processes("life"), patience=120)
