"""The measures that have a target."""

import functools
import os
import shutil
import signal
import socket
import statistics
import subprocess
import time
from pathlib import Path

from bench.harness import Contention, Harness, Words
from support import processes
from support.certificates import Authority
from support.proxy import Proxy
from support.redis import Redis
from support.server import free_port
from support.waiting import until

TRUE = "/bin/true"
PATIENT = ["--strategy", "keep-trying"]
EXCLUSIVE = ["reentrant", "fair", "write", "fenced"]


def wrapping(bench: Harness) -> None:
    measure = "wrap /bin/true"
    quick: dict[str, Words] = {
        "no wrapper": [],
        "flock": bench.flock,
        "dlock": bench.wrap(),
        "dlock, static": bench.wrap_static(),
        "dlock local:, static": bench.wrap_static("-u", f"local:{bench.dlock.folder}/locks"),
    }
    near = bench.medians(measure, {name: [*words, TRUE] for name, words in quick.items()}, 2000)
    ours = "dlock, static, among the peers"
    slow = {ours: bench.wrap_static(), **bench.peers}
    far = bench.medians(measure, {name: [*words, TRUE] for name, words in slow.items()}, 100)
    for name, most in {"dlock": 1.3, "dlock, static": 1.1, "dlock local:, static": 1.0}.items():
        bench.judge(measure, f"{name} / flock", near[name] / near["flock"], "x", at_most=most)
    best = min(far[name] for name in bench.peers)
    bench.judge(measure, "best peer / dlock", best / far[ours], "x", at_least=2)


def refusing(bench: Harness) -> None:
    measure = "refuse a busy lock"
    holders = [
        bench.dlock.hold(),
        bench.dlock.spawn(*bench.flock, "sh", "-c", "echo 1; cat").await_start(),
    ]
    commands: dict[str, Words] = {
        "flock -n": [bench.flock[0], "-n", bench.flock[1], TRUE],
        "dlock": [*bench.wrap("--strategy", "fail-fast"), TRUE],
        "dlock, static": [*bench.wrap_static("--strategy", "fail-fast"), TRUE],
    }
    times = bench.medians(measure, commands, 2000, fails=True)
    ratio = times["dlock, static"] / times["flock -n"]
    bench.judge(measure, "static / flock -n", ratio, "x", at_most=1.25)
    for holder in holders:
        holder.finish()


def contending(bench: Harness) -> None:
    ours = {f"dlock {kind}": bench.wrap_static("-t", kind, *PATIENT) for kind in EXCLUSIVE}
    local = bench.wrap_static("-u", f"local:{bench.dlock.folder}/locks", *PATIENT)
    tools: dict[str, Words] = {"flock": bench.flock, **ours, "dlock local:": local}
    for loops in (8, 64):
        rounds: dict[str, list[Contention]] = {name: [] for name in tools}
        for _ in range(3):
            for name, wrapper in tools.items():
                rounds[name].append(bench.contend(wrapper, loops, 1.5))
        rounds |= {name: [bench.contend(peer, loops, 4)] for name, peer in bench.peers.items()}
        rates = {
            name: statistics.median(r.jobs_per_second for r in rs) for name, rs in rounds.items()
        }
        gaps = {name: statistics.median(r.gap_ms for r in rs) for name, rs in rounds.items()}
        slowest = min(rates[name] for name in ours)
        best_peer = max(rates[name] for name in bench.peers)

        measure = f"1 ms jobs, {loops} loops, static"
        for name, rate in rates.items():
            bench.record(measure, name, rate, "jobs/s")
        bench.judge(measure, "slowest type / flock", slowest / rates["flock"], "x", at_least=0.95)
        bench.judge(measure, "slowest type / best peer", slowest / best_peer, "x", at_least=2)
        ratio = rates["dlock local:"] / rates["flock"]
        bench.judge(measure, "local: / flock", ratio, "x", at_least=0.9)
        measure = f"gap between jobs, {loops} loops, static"
        for name, gap in gaps.items():
            bench.record(measure, name, gap, "ms")
        ratio = max(gaps[name] for name in ours) / gaps["flock"]
        bench.judge(measure, "slowest type / flock", ratio, "x", at_most=1.0)


def handing_over(bench: Harness) -> None:
    measure = "gap between jobs, 20 ms away"
    with Proxy(bench.redis.port, records=False) as proxy:
        proxy.delay = 0.02
        far = bench.wrap_static("-u", proxy.in_front_of(bench.redis.url), *PATIENT)
        gap = bench.contend(far, 8, 4).gap_ms
        trips = []
        with socket.create_connection(("127.0.0.1", proxy.port)) as connection:
            for _ in range(21):
                began = time.monotonic()
                connection.sendall(b"PING\r\n")
                connection.recv(100)
                trips.append((time.monotonic() - began) * 1000)
    bench.record(measure, "a PING", statistics.median(trips), "ms")
    bench.record(measure, "dlock, static", gap, "ms")
    bench.judge(measure, "round trips", gap / statistics.median(trips), "x", at_most=1.25)


def queueing(bench: Harness) -> None:
    measure = "long queue"
    rates, commands = {}, {}
    for loops in (64, 1000):
        bench.redis("CONFIG", "RESETSTAT")
        result = bench.contend(bench.wrap(*PATIENT, "--connect-timeout", "30s"), loops, 12)
        rates[loops] = result.jobs_per_second
        commands[loops] = int(bench.redis.info("stats")["total_commands_processed"]) / result.jobs
        bench.record(measure, f"{loops} waiters", rates[loops], "jobs/s")
        bench.record(
            measure, f"{loops} waiters, scripts' included", commands[loops], "commands/job"
        )
    bench.judge(measure, "jobs/s, 1000 / 64", rates[1000] / rates[64], "x", at_least=0.8)
    bench.judge(
        measure, "commands/job, 1000 / 64", commands[1000] / commands[64], "x", at_most=1.05
    )


def holding(bench: Harness) -> None:
    measure, count, seconds = "1000 holders for a minute", 1000, 60 * bench.scale
    quiet = {"stdin": subprocess.DEVNULL, "stdout": None, "stderr": None}
    stop = bench.dlock.folder / "stop"
    os.mkfifo(stop)
    runs = [
        bench.dlock.start(
            "-n", f"many:{n}", "--connect-timeout", "30s", "cat", stop, env=None, **quiet
        )
        for n in range(count)
    ]
    until(
        lambda: len(bench.redis("KEYS", "lock:many:*[0-9]")) == count, "the holders", patience=120
    )
    pids = [[run.pid, run.guardian] for run in runs]

    def cpu_seconds() -> list[float]:
        threads = (
            [t for pid in pair for t in Path(f"/proc/{pid}/task").glob("*/schedstat")]
            for pair in pids
        )
        return [
            sum(int(thread.read_text().split()[0]) for thread in group) / 1e9 for group in threads
        ]

    before = cpu_seconds()
    time.sleep(seconds)
    busiest = max(after - start for start, after in zip(before, cpu_seconds()))
    stop.write_text("")
    bench.judge(
        measure, "leases lost", sum(run.finish().status != 0 for run in runs), "", at_most=0
    )
    bench.judge(measure, "busiest holder", busiest / seconds * 100, "% of a core", at_most=0.1)


def memory(bench: Harness) -> None:
    jobs: dict[str, Words] = {
        "/bin/true": [TRUE],
        "6 s": ["sleep", 6],
        "1 GB of output": ["head", "-c", "1G", "/dev/zero"],
    }
    for build, wrapper in {"default": bench.wrap(), "static": bench.wrap_static()}.items():
        for name, job in jobs.items():
            words = ["/usr/bin/time", "-f", "%M", *wrapper, *job]
            size = int(bench.dlock.spawn(*words, stdout=subprocess.DEVNULL).finish().err) / 1024
            bench.judge(f"peak RSS of the largest process, {build}", name, size, "MiB", at_most=3)


def round_trips(bench: Harness) -> None:
    measure = "20 ms away, with password and database"
    bench.redis("ACL", "SETUSER", "far", "on", ">pw", "~*", "&*", "+@all")
    with Proxy(bench.redis.port) as proxy:
        proxy.delay = 0.02
        starts, totals = [], []
        for _ in range(15):
            log = bench.dlock.write("stamps", "")
            began = time.monotonic_ns()
            url = f"redis://far:pw@127.0.0.1:{proxy.port}/2"
            bench.dlock.spawn(*bench.wrap("-u", url), "life", log, "job", 0).finish().succeeds()
            starts.append((int(log.read_text().split()[3]) - began) / 1e6)
            totals.append(proxy.links[-1].round_trips)
    bench.record(measure, "until the job starts", statistics.median(starts), "ms")
    bench.judge(measure, "round trips before it", statistics.median(starts) // 20, "", at_most=1)
    bench.judge(measure, "round trips in all", statistics.median(totals), "", at_most=2)


def burden(bench: Harness) -> None:
    measure = "what a warm run costs Redis"
    tools = {"dlock": bench.wrap_static()}
    if released := shutil.which("dlock-0.1"):
        tools["dlock 0.1"] = [released, *bench.wrap()[1:]]
    cpu: dict[str, list[float]] = {name: [] for name in tools}
    scripts: dict[str, list[float]] = {name: [] for name in tools}

    def cpu_ms() -> float:
        return int(processes.read(bench.redis.pid, "schedstat").split()[0]) / 1e6

    for _ in range(7):
        for name, wrapper in reversed(tools.items()):
            bench.time_each([[*wrapper, TRUE]], 3)
            bench.redis("CONFIG", "RESETSTAT")
            before = cpu_ms()
            runs = len(bench.time_each([[*wrapper, TRUE]], 200)[0])
            cpu[name].append((cpu_ms() - before) / runs)
            info = bench.redis.info()
            lines = (line for key, line in info.items() if key.startswith("cmdstat_eval"))
            spent = sum(int(line.split(",")[1].removeprefix("usec=")) for line in lines)
            scripts[name].append(spent / 1000 / runs)
    sent = int(info["total_net_input_bytes"]) / runs
    bench.judge(measure, "sent", sent, "bytes", at_most=2048)
    bench.judge(measure, "error replies", int(info["total_error_replies"]), "", at_most=0)
    for name in tools:
        bench.record(measure, f"{name}, CPU", statistics.median(cpu[name]), "ms")
        bench.record(measure, f"{name}, in scripts", statistics.median(scripts[name]), "ms")
    if released:
        ratio = statistics.median(cpu["dlock"]) / statistics.median(cpu["dlock 0.1"])
        bench.judge(measure, "CPU / that of 0.1", ratio, "x", at_most=0.33)


def tls(bench: Harness) -> None:
    measure, port = "TLS, the system's trust store", free_port()
    # A copy of the system's store, plus the authority of the server.
    store = shutil.copytree(
        "/etc/ssl/certs", bench.dlock.folder / "certs", ignore=shutil.ignore_patterns("java")
    )
    authority = Authority(bench.dlock.folder)
    authority.add_to(store)
    with open(store / "ca-certificates.crt", "a") as bundle:
        bundle.write(authority.certificate.read_text())
    trust = ["/usr/bin/env", f"SSL_CERT_DIR={store}", f"SSL_CERT_FILE={store}/ca-certificates.crt"]
    with Redis("--tls-port", port, *authority.server_options("IP:127.0.0.1")) as server:
        server.await_maturity()
        commands: dict[str, Words] = {
            "redis-cli --tls PING": [*trust, "redis-cli", "--tls", "-p", port, "PING"],
            "dlock": [*trust, *bench.wrap("-u", f"rediss://127.0.0.1:{port}"), TRUE],
        }
        times = bench.medians(measure, commands, 100)
    bench.judge(
        measure,
        "dlock / redis-cli",
        times["dlock"] / times["redis-cli --tls PING"],
        "x",
        at_most=0.6,
    )


def listing(bench: Harness) -> None:
    measure = "10,000 locks among 1,000,000 keys"
    with Redis() as server:
        server("EVAL", "for i = 1, 1e6 do redis.call('set', 'data:' .. i, i) end", 0)
        server.await_maturity()
        bench.fill(server.url, 10000)
        assert len(bench.dlock.json("list", "-u", server.url)) == 10000
        call = functools.partial(bench.call, server.url)
        surveys = {
            "list": call("list"),
            "list --json": call("list", "--json"),
            "stats": call("stats"),
        }
        lists = bench.medians(measure, surveys | {"list --prefix ''": call("list", "--prefix=")}, 3)
        run = [*bench.wrap("-u", server.url), TRUE]
        times = bench.medians(
            measure, {"status": call("status", "held:7"), "a plain run": run}, 500
        )
    bench.judge(measure, "list", lists["list"] / 1000, "s", at_most=2)
    bench.judge(
        measure, "status / a plain run", times["status"] / times["a plain run"], "x", at_most=1
    )


def reacting(bench: Harness) -> None:
    delays: dict[str, list[float]] = {
        "key deleted, to the tree's end": [],
        "dlock killed, to the next job's start": [],
    }
    deleted, killed = delays.values()
    for _ in range(max(int(20 * bench.scale), 3)):
        for samples in (deleted, killed):
            log = bench.dlock.write("stamps", "")
            first = bench.dlock.spawn(*bench.wrap(), "life", log, "A", 60000, "tree", "stubborn")
            until(lambda: len(bench.dlock.lines("stamps")) > 20)
            if samples is killed:
                second = bench.dlock.spawn(*bench.wrap(*PATIENT), "life", log, "B", 0)
                bench.dlock.await_queued(second)
            began = time.monotonic_ns()
            if samples is killed:
                processes.send(first.pid, signal.SIGKILL)
                second.finish().succeeds()
            else:
                bench.redis("DEL", "lock:job")
            first.finish()
            # Every process of the tree signs every 4 ms, so its end is up to that much later.
            samples.append(
                (int(bench.dlock.lines("stamps")[-1].split()[3]) - began) / 1e6
                + 4 * (samples is deleted)
            )
    for name, samples in delays.items():
        bench.judge("reaction, worst of the runs", name, max(samples), "ms", at_most=50)
