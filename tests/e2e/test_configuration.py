"""Configuration files, and where passwords come from and go."""

import os

import pytest

from support import processes
from support.redis import Redis
from support.server import NOBODY

SECRET = "s3cr3t/p@ss#1"


@pytest.fixture(scope="module")
def guarded():
    with Redis(password=SECRET) as server:
        yield server


@pytest.fixture
def bare(client, guarded):
    """Knows nothing of its store but what the files say."""
    dlock = client(guarded.url)
    del dlock.env["DLOCK_URL"], dlock.env["DLOCK_CONFIG"]
    return dlock


def settings(dlock, *words, **options):
    shown = dlock("-n", "job", "--dry-run", *words, **options).succeeds()
    return dict(map(str.strip, line.split(":", 1)) for line in shown.splitlines())


def test_flag_beats_environment_beats_file(bare):
    bare.write(
        ".config/dlock/config.toml", 'url = "file:1"\nprefix = "p:"\nlease = 90\ngrace = 1.5\n'
    )
    assert settings(bare).items() >= {
        ("store", "file:1"),
        ("key", "p:job"),
        ("lease", "1m30s, renewed"),
        ("grace", "1s500ms"),
    }
    assert settings(bare, env={"DLOCK_URL": "env:1"})["store"] == "env:1"
    assert settings(bare, "-u", "flag:1", env={"DLOCK_URL": "env:1"})["store"] == "flag:1"
    bare.write("xdg/dlock/config.toml", 'url = "xdg:1"')
    assert settings(bare, env={"XDG_CONFIG_HOME": f"{bare.folder}/xdg"})["store"] == "xdg:1"
    assert settings(bare, env={"DLOCK_CONFIG": "xdg/dlock/config.toml"})["key"] == "lock:job"


def test_the_users_file_is_laid_over_the_systems(bare):
    bare.write("etc/dlock/config.toml", 'url = "system:1"\nprefix = "system:"\n')
    bare.write(".config/dlock/config.toml", 'prefix = "user:"\n')
    bare.prefix = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount --bind etc /etc && exec "$@"',
        "sh",
    ]
    assert settings(bare).items() >= {("store", "system:1"), ("key", "user:job")}


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffurl = "h:1"\r\nlease = "2m"\r\n',
        "# settings\n\n  URL\t= ' h:1 '   # the store\nLease='2M'",
        'url="h:1"\nlease=120\nconnect_timeout="5s"\nverbose=false\n',
    ],
)
def test_a_file_is_read_however_it_was_saved(bare, text):
    bare.write("config", text)
    assert settings(bare, "--config", "config").items() >= {
        ("store", "h:1"),
        ("lease", "2m, renewed"),
    }


@pytest.mark.parametrize(
    "content, cause",
    [
        ('\nstrategy = "skip-fast"', "line 2: unknown key 'strategy'"),
        ('[redis]\nurl = "h:1"', "unknown key 'redis'"),
        ('url = ""', "URL is empty"),
        (f"url = redis://:{SECRET}@h", "line 1"),
        (f'url = "redis://:{SECRET}@h', "line 1"),
        ('url = "a:1"\nURL = "b:1"', "set twice"),
        ('lease = "soon"', "lease in 'config'"),
        ('quiet = "yes"', "true or false"),
        ('url = "h:1"'.encode("utf-16"), "UTF-8"),
        ("[=", "line 1"),
        ("url = é", "line 1"),
        ("a." * 500000 + "a = 1", "limit of 2000"),
        ("#" * (2**20 + 1), "1 MiB"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_wrong_file_is_refused_with_its_cause(bare, content, cause):
    bare.write("config", content)
    result = bare("--config", "config", "-n", "job", "--dry-run")
    result.fails(64, cause)
    assert "s3cr3t" not in result.err


def test_a_file_that_cannot_be_read_is_an_error(client):
    dlock = client("h:1", NOBODY if os.geteuid() == 0 else None)
    dlock.write(".config/dlock/config.toml", "", 0o000)
    dlock("-n", "job", "--dry-run", env={"DLOCK_CONFIG": None}).fails(64, "Permission denied")
    dlock("-n", "job", "--dry-run", "--config", "missing").fails(64, "does not exist")
    dlock("-n", "job", "--dry-run", "--config", "/dev/zero").fails(64, "1 MiB")
    dlock.write("largest", "#" * 2**20)
    dlock("-n", "job", "--dry-run", "--config", "largest").succeeds()


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{} \r\n\r\n"])
def test_a_password_file_is_read_however_it_was_saved(bare, guarded, saved):
    bare.write("secret", saved.format(SECRET))
    bare.attempt("-u", guarded.url, "--password-file", "secret").succeeds()
    bare.attempt("-u", guarded.url, env={"DLOCK_PASSWORD_FILE": "secret"}).succeeds()


@pytest.mark.parametrize("content, cause", [("\n", "no text"), ("a\nb\n", "several lines")])
def test_an_ambiguous_password_file_is_refused(bare, guarded, content, cause):
    bare.write("secret", content)
    bare.attempt("-u", guarded.url, "--password-file", "secret").fails(64, cause)


def test_a_files_password_goes_only_to_that_files_url(bare, guarded, proxy):
    bare.write(".config/dlock/secret", SECRET)
    bare.write(".config/dlock/config.toml", f'url = "{guarded.url}"\npassword-file = "secret"\n')
    bare.attempt().succeeds()
    bare.attempt("-u", guarded.url).succeeds()
    bare.attempt("-u", f"127.0.0.1:{proxy.port}").succeeds()
    assert SECRET.encode() not in proxy.links[0].sent


def test_the_stronger_source_gives_the_password(bare, guarded):
    with_password = lambda password: guarded.url.replace("//", f"//:{password}@")
    bare.write("secret", SECRET)
    bare.attempt("-u", with_password(SECRET), env={"DLOCK_PASSWORD": "wrong"}).succeeds()
    bare.attempt("--password-file", "secret", env={"DLOCK_URL": with_password("wrong")}).succeeds()


@pytest.mark.parametrize("spelling", ["--url={}", "-u{}"])
def test_the_password_shows_nowhere(bare, guarded, spelling):
    url = guarded.url.replace("//", f"//default:{SECRET}@")
    holder = bare.hold(spelling.format(url), "-v", "--report", "report")
    shown = [
        processes.read(pid, "cmdline") + processes.read(pid, "environ") for pid in bare.processes()
    ]
    shown += [guarded("DUMP", key) or "" for key in guarded("KEYS", "*")]
    shown += [
        str(bare(word, *more, "-u", url))
        for word, *more in (["doctor"], ["status", "job", "--json"])
    ]
    shown += [
        str(holder.finish()),
        str(bare.attempt("-u", url.replace("default", "nobody"))),
        *bare.lines("report"),
    ]
    assert len(shown) > 8 and not [text for text in shown if "s3cr3t" in text]
