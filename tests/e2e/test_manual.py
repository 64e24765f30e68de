"""The manual says what the program does, and its recipes work."""

import gzip
import json
import os
import re
import shlex
import signal
import subprocess
import textwrap
import time

import pytest

from support import build
from support.clock import clock_off_by
from support.waiting import throughout, until

pytestmark = pytest.mark.plain

COOKBOOK = (build.ROOT / "man/dlock-cookbook.7.md").read_text()


def test_help_and_the_man_page_have_the_same_options_and_subcommands(dlock):
    page = (build.ROOT / "man/dlock.1.md").read_text()
    overview = dlock("--help").succeeds()
    subcommands = re.findall(r"^  ([a-z-]+)  ", overview.partition("\nSubcommands:")[2], re.M)
    assert set(subcommands) - {"run"} == set(re.findall(r"^## ([a-z-]+)\b", page, re.M))
    helps = "".join(dlock(subcommand, "--help").succeeds() for subcommand in subcommands)
    offered = set(re.findall(r"^ {2,6}((?:-\w, )?--[a-z-]+(?: [A-Z]+\b| auto\|N)?)", helps, re.M))
    assert offered == set(re.findall(r"^`(-.*)`\n: ", page, re.M)) and len(offered) > 40
    assert max(map(len, helps.splitlines())) <= 80
    assert (
        "\nstores: redis, local, postgres, zookeeper, etcd, kubernetes\n"
        in dlock("--version").succeeds()
    )


def test_installing_delivers_everything_and_the_pages_are_clean(dlock):
    prefix = dlock.folder / "prefix"
    subprocess.run(["cmake", "--install", build.BUILD, "--prefix", prefix], check=True)
    pages = [f"{page.stem}.gz" for page in (build.ROOT / "man").glob("*.md")]
    installed = {path.name: path for path in prefix.rglob("*") if path.is_file()}
    assert installed.keys() >= {"dlock", "_dlock", "dlock.fish", "config.toml", *pages}
    for page in pages:
        text = gzip.decompress(installed[page].read_bytes())
        subprocess.run(["mandoc", "-T", "lint", "-W", "error"], input=text, check=True)


def test_the_sample_configuration_has_every_key_and_the_true_defaults(dlock):
    sample = re.sub(r"^#(?=\w)", "", (build.ROOT / "man/config.toml").read_text(), flags=re.M)
    dlock.write("wrong", "x = 1")
    keys = dlock("list", "--config", "wrong").err.partition("the keys are ")[2].strip().split(", ")
    assert sorted(re.findall(r"^([a-z-]+) =", sample, re.M)) == sorted(keys)
    dlock.write("sample", sample)
    dry_run = ["-n", "job", "--dry-run"]
    assert dlock(*dry_run, "--config", "sample").succeeds() == dlock(*dry_run).succeeds()


def recipes(title):
    section = COOKBOOK.partition(f"# {title}\n")[2].partition("\n# ")[0]
    return [textwrap.dedent(block) for block in re.findall(r"(?:^    .*\n)+", section, re.M)]


@pytest.fixture
def host(dlock):
    """Has the recipes' programs, which log how they were called."""
    for program in ["sync-feeds", "make-report", "deploy", "scheduler", "train", "job", "migrate"]:
        dlock.write(f"bin/{program}", f'#!/bin/sh\necho {program} "$@" >>log\n', 0o755)
    dlock.env["PATH"] += f":{dlock.folder}/bin"
    return dlock


def test_the_crontab_lines_run_once_for_two_hosts(host):
    lines = [line for recipe in recipes("CRONTAB") for line in recipe.splitlines()[-1:]]
    noon = clock_off_by("@2026-06-01 12:01:00")  # so that no tick comes meanwhile
    for line in lines[:-1] * 2:
        *fields, command = line.split(maxsplit=5)
        assert "%" not in command and f"--schedule '{' '.join(fields)}'" in command
        host.shell(command, env=noon).succeeds()
    assert host.lines() == ["sync-feeds", "make-report"]
    mail = host.shell(lines[-1].split(maxsplit=5)[5]).out.splitlines()
    assert [line.partition(" for ")[0] for line in mail] == [
        "report: no run started",
        "sync: no run started",
    ]


def test_the_systemd_and_kubernetes_commands_run_once_for_two_hosts(host):
    unit = re.search("ExecStart=(.*)", recipes("SYSTEMD TIMER")[0])[1]
    pod = json.loads(re.search("command: (.*)", recipes("KUBERNETES CRONJOB")[0])[1])
    for day, words in enumerate([shlex.split(unit), pod], 1):
        for start in (f"{day} 23:55", f"{day + 1} 00:01"):
            host.spawn(*words, env=clock_off_by(f"@2026-06-0{start}:00")).finish().succeeds()
    assert host.lines() == ["make-report"] * 2


SLOW_DEPLOY = "#!/bin/sh\ntrap '' INT TERM\necho 1\ncat\necho ended >>log\n"


class GitHubJob:
    """Runs the steps of a recipe as the runner does."""

    def __init__(self, host, recipe):
        self.host, self.status = host, "success"
        steps = re.findall(r"run: (?:\|\n((?: {6}.*\n)+)|(.*))", recipe)
        self.steps = [textwrap.dedent(block or line) for block, line in steps]
        host.env |= {"GITHUB_ENV": "variables", "GITHUB_REPOSITORY": "a/b", "GITHUB_RUN_ID": "7"}

    def start(self, number, **variables):
        outcome = "${{ job.status == 'success' && '0' || '1' }}"
        text = self.steps[number].replace(outcome, str(int(self.status != "success")))
        variables |= dict(line.split("=") for line in self.host.lines("variables"))
        return self.host.spawn("bash", "-e", self.host.write(f"step{number}", text), env=variables)

    def cancel(self, step, *signals):
        self.status = "cancelled"
        for number in signals:
            os.kill(step.pid, number)


def test_github_deploys_a_rollback_and_stops_a_cancelled_deploy(host):
    job = GitHubJob(host, recipes("GITHUB ACTIONS")[0])
    for commit in ["good", "good", "bad", "good"]:
        job.start(0, GITHUB_SHA=commit).finish().succeeds()
    assert host.lines() == ["deploy"] * 3

    host.write("bin/deploy", SLOW_DEPLOY, 0o755)
    running = job.start(0, GITHUB_SHA="slow").await_start()
    waiting = job.start(0, GITHUB_SHA="next")
    host.await_queued(waiting, "deploy")
    job.cancel(waiting, signal.SIGINT)
    assert waiting.ends().status == -signal.SIGINT
    job.cancel(running, signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
    until(lambda: not host.is_held("deploy"))
    assert not host.processes("cat") and host.lines() == ["deploy"] * 3


@pytest.mark.parametrize("signals", [[], [signal.SIGINT, signal.SIGTERM]])
def test_github_releases_a_lock_across_steps_only_after_the_work(host, signals):
    job = GitHubJob(host, recipes("GITHUB ACTIONS")[1])
    host.write("bin/deploy", SLOW_DEPLOY, 0o755)
    job.start(0).finish().succeeds()
    work = job.start(1).await_start()
    if signals:
        job.cancel(work, *signals)
    else:
        work.finish().succeeds()
        assert host.is_held("staging")
    job.start(2).finish().succeeds()
    assert host.is_held("staging") == bool(signals)
    if signals:
        work.finish()
    outcomes = {run["outcome"] for run in host.json("history", "staging")["runs"]}
    assert not host.is_held("staging") and ("failed" in outcomes) == bool(signals)


def test_github_does_not_go_on_after_a_revocation_between_steps(host):
    job = GitHubJob(host, recipes("GITHUB ACTIONS")[1])
    job.start(0).finish().succeeds()
    host("release", "--force", "staging").succeeds()
    assert (job.start(1).finish().status, job.start(2).finish().status) == (1, 76)
    assert not host.lines()


def test_github_leaves_no_lock_for_a_job_that_was_cancelled_while_it_waited(host):
    holder = host.hold(name="staging")
    job = GitHubJob(host, recipes("GITHUB ACTIONS")[1])
    step = job.start(0)
    until(lambda: host.status("staging")["waiters"])
    job.cancel(step, signal.SIGINT, signal.SIGTERM)
    step.process.wait()
    holder.finish()
    step.finish()
    assert not host.is_held("staging")


def test_gitlab_frees_the_lock_before_its_container_ends(host):
    host.env |= {"CI_ENVIRONMENT_NAME": "live", "CI_JOB_URL": "https://ci.example/7"}
    script = "\n".join(["set -eo pipefail", *re.findall("- (.*)", recipes("GITLAB CI")[0]), "exit"])
    container = ["unshare", "-Urpf", "--mount-proc", "--kill-child", "bash", "-c", script]
    for _ in range(5):
        host.spawn(*container).finish().succeeds()
        assert not host.is_held("deploy:live")
    host.write("bin/deploy", SLOW_DEPLOY, 0o755)
    cancelled = host.spawn(*container).await_start()
    for pid in host.processes("bash") + host.processes("dlock") + host.processes("deploy"):
        os.kill(pid, signal.SIGTERM)
    assert "ci.example/7" in host.attempt(name="deploy:live").err
    cancelled.finish()
    assert not host.is_held("deploy:live") and host.lines()[5:] == ["ended"]


@pytest.mark.parametrize("ending", ["told", "revoked", "by itself"])
def test_a_standby_waits_for_a_service_that_daemonises(host, ending):
    host.write("bin/scheduler", "#!/bin/sh\nexec setsid -f sh -c 'echo 1; exec cat'\n", 0o755)
    line = "exec " + recipes("HOT STANDBY")[0]
    leader = host.spawn("sh", "-c", line).await_start()
    standby = host.spawn("sh", "-c", line)
    host.await_queued(standby, "scheduler")
    throughout(0.5, lambda: leader.is_running() and not standby.has_output())
    [daemon] = host.processes("cat")
    until(lambda: host.status("scheduler")["holders"][0]["leftovers"] == f"cat[{daemon}]")
    if ending == "revoked":
        host("release", "--force", "scheduler").succeeds()
    else:
        os.kill(leader.pid if ending == "told" else daemon, signal.SIGTERM)
    standby.await_start()
    assert daemon not in host.processes("cat")
    assert leader.ends().status == (76 if ending == "revoked" else 0)


def test_the_pool_the_freeze_and_the_rate_limit(host):
    host.hold(name="staging-1")
    host("freeze", "staging-2").succeeds()
    host.shell(recipes("A POOL OF ENVIRONMENTS")[0]).succeeds()
    host("thaw", "staging-2").succeeds()

    holder = host.hold(name="db")
    by_hand, script = recipes("A MAINTENANCE FREEZE")
    drain = host.spawn("sh", "-c", by_hand)
    until(lambda: host.status("db")["frozen"])
    maintenance = host.spawn("sh", "-c", "exec " + script)
    host.await_queued(maintenance, "db")
    assert drain.is_running()
    holder.finish()
    drain.finish().succeeds()
    throughout(0.3, lambda: host.lines() == ["deploy --to staging-3"])
    host("thaw", "db").succeeds()
    maintenance.finish().succeeds()
    host.attempt(name="db").succeeds()

    line = recipes("A RATE LIMIT")[0]
    host.shell(line * 3).succeeds()
    host.await_queued(host.spawn("sh", "-c", "exec " + line), "api")
    assert host.lines()[1:] == ["migrate", "job", "job", "job"]


def test_the_example_of_acquire_keeps_a_failure(host):
    page = (build.ROOT / "man/dlock.1.md").read_text().partition("## acquire")[2]
    script = re.search(r"(?:^    .*\n)+", page, re.M)[0]
    host.write("migrate", "#!/bin/sh\nexit 3\n", 0o755)
    assert (
        host.shell(script).status == host.json("history", "deploy")["runs"][0]["exit_status"] == 3
    )


def test_the_shell_recipes(host):
    assert host.shell("".join(recipes("PIPELINE"))).succeeds().split() == [
        "a",
        "b",
        "1",
        "a",
        "1",
        "b",
    ]
    host.write("nightly.sh", recipes("A SCRIPT THAT LOCKS ITSELF")[0], 0o755)
    assert host.shell("./nightly.sh").succeeds() == "running under lock:nightly.sh\n"

    host.shell(recipes("A POOL OF SLOTS")[0]).succeeds()
    trainings = [line.split() for line in host.lines()]
    assert sorted(words[4] for words in trainings) == list("123456")
    assert {words[2] for words in trainings} <= {"0", "1"}


def alerts_for(host, export, rules, minutes_since_export=0):
    """Those that fire after 20 minutes of what the export gives now."""
    host.shell(export).succeeds()
    samples = [line.rsplit(" ", 1) for line in host.lines("dlock.prom") if line[0] != "#"]
    samples += [
        ['node_textfile_mtime_seconds{file="/x/dlock.prom"}', 60 * (20 - minutes_since_export)]
    ]
    series = [{"series": name, "values": f"{value}+0x20"} for name, value in samples]
    host.write("rules", rules)

    def fires(name):
        case = {"interval": "1m", "input_series": series}
        case["alert_rule_test"] = [{"eval_time": "20m", "alertname": name, "exp_alerts": []}]
        host.write("case", json.dumps({"rule_files": ["rules"], "tests": [case]}))
        result = host.spawn("promtool", "test", "rules", "case").finish()
        assert result.status == 0 or f"alertname: {name}" in result.out + result.err, result
        return result.status != 0

    return set(filter(fires, re.findall(r"alert: (\w+)", rules)))


def test_alerting(host):
    export, rules, at_night = recipes("ALERTING")
    alerts = lambda *words: alerts_for(host, export, rules, *words)
    sync = ["--schedule", time.strftime("0 0 %d %m *", time.gmtime(time.time() - 86400))]
    assert alerts() == {"SyncIsUnknown"}
    assert host("-n", "sync", *sync, "false").status == 1
    assert alerts() == {"ScheduleProblem"}  # though it has never succeeded
    host("-n", "sync", *sync, "--attempts", "2", "true").succeeds()
    assert (alerts(), alerts(11)) == (set(), {"ExportIsStale"})
    host.hold("-l", "500ms", name="new").vanish()
    until(lambda: not host.is_held("new"))
    assert alerts() == {"LockLost"}
    holder = host.hold(name="sync")
    host.shell(at_night).succeeds()
    holder.ends().fails(76)


def test_each_flock_line_has_its_twin(host):
    for flock, twin in re.findall(r"^\| `(.*)` \| `(.*)` \|$", COOKBOOK, re.M):
        assert host.shell(flock).succeeds() == host.shell(twin).succeeds()
    assert host.lines() == ["job"] * 12
