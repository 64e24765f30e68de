"""What scripts/release hands out."""

import re
import shutil
import subprocess
import tarfile

import pytest

from support import build
from support.namespace import CONTAINER, INIT
from support.waiting import until

PROGRAMS = sorted(build.DIST.glob("dlock-linux-*"))


def test_the_programs_are_static_stripped_and_small():
    subprocess.run(["sha256sum", "--check", "--strict", "SHA256SUMS"], cwd=build.DIST, check=True)
    assert PROGRAMS
    for program in PROGRAMS:
        kind = subprocess.check_output(["file", "--brief", program], text=True)
        assert "statically linked" in kind and ", stripped" in kind
        content = program.read_bytes()
        assert len(content) <= 8 * 2**20 and bytes(build.ROOT) + b"/" not in content


def test_the_version_names_what_needs_a_rebuild(dlock):
    text = dlock("--version").succeeds()
    assert re.match(
        r"dlock [\d.]+ \(commit \S+\)\nstores: redis, local, postgres, zookeeper, etcd, kubernetes\n",
        text,
    )
    libraries = set(re.findall(r"^  (\S+) \d", text, re.M))
    assert libraries >= {"openssl", "glibc", "libpq", "hiredis", "zookeeper"}


def test_cron_finds_a_dlock_that_was_installed_as_the_readme_says(dlock):
    line = re.search(r"sudo (install .*?)(  |$)", (build.ROOT / "README.md").read_text(), re.M)[1]
    shutil.copy(dlock.path, dlock.folder / "dlock-linux-amd64")
    log = dlock.write("log", "", mode=0o666)
    dlock.write("jobs", f"@reboot nobody dlock -u {dlock.url} -n job echo ran >>{log} 2>&1\n")
    script = f"""
        for folder in /etc/cron.d /var/spool/cron /run /mnt; do mount -n -t tmpfs -o mode=755 none $folder; done
        mkdir /mnt/upper /mnt/work
        mount -n -t overlay -o lowerdir=/usr,upperdir=/mnt/upper,workdir=/mnt/work none /usr
        mount -n --bind /dev/null /etc/crontab
        {line}
        install -m 644 jobs /etc/cron.d
        exec env -i /usr/sbin/cron -f
    """
    cron = dlock.spawn(*CONTAINER, *INIT, "sh", "-ec", script)
    until(lambda: dlock.lines() or not cron.is_running())
    assert dlock.lines() == ["ran"]
    cron.process.kill()


@pytest.mark.release
def test_the_packages_have_the_program_the_manual_and_the_completions():
    [deb] = build.DIST.glob("*.deb")
    assert "./usr/bin/dlock\n" in subprocess.check_output(["dpkg", "--contents", deb], text=True)
    with tarfile.open(build.DIST / "dlock-manual.tar.gz") as archive:
        names = set(archive.getnames())
    assert names >= {"share/man/man1/dlock.1.gz", "share/bash-completion/completions/dlock"}


@pytest.mark.release
def test_arm64_runs_the_main_job_a_counter_and_a_lost_lock(anywhere):
    arm = ["qemu-aarch64", build.DIST / "dlock-linux-arm64"]
    main = [*arm, "--name", "job:<1>", "--strategy", "fail-fast", "--", "echo", "1"]
    assert anywhere.spawn(*main).finish().succeeds() == "1\n"
    anywhere.hold(name="job:1")
    anywhere.spawn(*main).finish().fails(75, "is held by")

    anywhere.write("counter", "0")
    add = [
        *arm,
        "-n",
        "<@|hash>",
        "-w1m",
        "-c",
        "n=$(cat counter); sleep 0.01; echo $((n + 1)) >counter",
        "a",
    ]
    for run in [anywhere.spawn(*add) for _ in range(12)]:
        run.finish().succeeds()
    assert anywhere.lines("counter") == ["12"]

    run = anywhere.spawn(*arm, "-njob", "life", "log", "A", 600000, "tree")
    until(anywhere.lines)
    anywhere("release", "--force", "--now", "job").succeeds()
    run.ends().fails(76, "revoked")
    assert not anywhere.processes("life")


@pytest.mark.release
def test_arm64_stops_its_job_when_the_key_is_deleted(dlock, redis):
    arm = ["qemu-aarch64", build.DIST / "dlock-linux-arm64"]
    run = dlock.spawn(*arm, "-njob", "life", "log", "A", 600000, "tree")
    until(dlock.lines)
    redis("DEL", "lock:job")
    run.ends().fails(76, "was lost")
    assert not dlock.processes("life")
