"""What a released dlock stored opens whole. A new format adds its sample here, and changes none."""

import hashlib
import json
from pathlib import Path

import pytest

from support.kubernetes import leases_at
from support.many_names import write_lock_file
from support.postgres import TABLES_1

OWNER = "dlock-" + "0123456789abcdef" * 2
THEN, FAR = 1798761600000, 4102444800000  # 2027 and 2100
TOKEN = FAR * 1000

RECORD_1 = (
    f"dlock-1 token={TOKEN} dedupe_until={FAR} history_until={FAR} acquired=2 busy=5 finished=1 held=70\n"
    f"hold owner={OWNER} type=write host=web1 pid=7 command=.%2fjob.sh since={THEN} position=1"
    f" root={OWNER} token={TOKEN} kept_until={FAR} history=1000 finished=1\n"
    f"run started={THEN} host=web1 command=.%2fjob.sh waited=3 held=70 outcome=ran status=0 token={TOKEN}"
)


def store_in_redis(redis, _):
    side = lambda purpose: f"lock:job:dlock:{purpose}:{{lock:job}}"
    who = {"host": "web1", "command": "./job.sh", "token": str(TOKEN)}
    hold = {
        "owner": OWNER,
        "type": "write",
        "layout": "exclusive",
        "field": f"{OWNER}:write",
        "pid": 7,
    }
    hold |= {
        "since": THEN,
        "expires": FAR,
        "kept_until": FAR,
        "leased_until": THEN,
        "history": 1000,
    }
    run = {"started": THEN, "waited": 3, "held": 70, "outcome": "ran", "status": 0}
    redis("HSET", "lock:job", "mode", "write", f"{OWNER}:write", 1)
    redis("HSET", side("holds"), OWNER, json.dumps(who | hold | {"finished": True}))
    redis("HSET", side("state"), "token", TOKEN, "dedupe_until", FAR, "acquired", 2, "busy", 5)
    redis("RPUSH", side("history"), json.dumps(who | run))
    for key in redis("KEYS", "*"):
        redis("PEXPIREAT", key, FAR)


def store_in_folder(_, url):
    write_lock_file(Path(url.removeprefix("local:")), "lock:job", RECORD_1)


def store_in_postgres(server, url, record=RECORD_1):
    server.sql(f"{TABLES_1} INSERT INTO dlock_records VALUES ('lock:job', 3, '{record}')", url)


def store_in_zookeeper(server, url):
    server.client("create", url.removeprefix(server.url) + "/.dlock/lock:job", RECORD_1)


def store_in_etcd(server, url):
    server("put", url.removeprefix(server.url) + "/.dlock/lock:job", RECORD_1)


def store_in_kubernetes(server, url):
    notes = {"dlock.key": "lock%3ajob", "dlock.queue": "dlock-1 serial=3 holder=dlock%3aweb1%3a7"}
    name = "lock-job-" + hashlib.sha256(b"lock:job").hexdigest()[:16]
    metadata = {"name": name, "annotations": notes | {"dlock.record": RECORD_1}}
    spec = {"holderIdentity": "dlock:web1:7"}
    server.ask("POST", leases_at(url), {"metadata": metadata, "spec": spec})


SAMPLES = {
    "redis": store_in_redis,
    "local": store_in_folder,
    "postgres": store_in_postgres,
    "zookeeper": store_in_zookeeper,
    "etcd": store_in_etcd,
    "kubernetes": store_in_kubernetes,
}


@pytest.mark.parametrize("store", SAMPLES)
def test_format_1(request, client, fresh_url, store):
    server = store != "local" and request.getfixturevalue(f"{store}_server")
    dlock = client(server.fresh_database() if store == "postgres" else fresh_url(store))
    assert store == "postgres" or not dlock.is_held()  # which makes ZooKeeper's folders
    SAMPLES[store](server, dlock.url)

    [holder] = dlock.status()["holders"]
    assert holder.items() >= {
        ("type", "write"),
        ("command", "./job.sh"),
        ("pid", 7),
        ("finished", True),
    }
    [run] = dlock.json("history", "job")["runs"]
    assert (run["started"], run["run_ms"], run["exit_status"]) == (
        "2027-01-01T00:00:00.000Z",
        70,
        0,
    )
    assert dlock.json("stats")[0]["busy"] == 5
    dlock.attempt().fails(75, "minimum hold")
    assert dlock.attempt("--dedupe", "1h").succeeds() == ""
    dlock("release", "--force", "job").succeeds()
    assert dlock.hold().token == TOKEN + 1


def test_a_later_format_is_refused_and_left_alone(client, postgres_server):
    dlock = client(postgres_server.fresh_database())
    store_in_postgres(postgres_server, dlock.url, "dlock-2 new=1")
    dlock.attempt().fails(69, "upgrade dlock")
    assert postgres_server.sql("SELECT record FROM dlock_records", dlock.url) == "dlock-2 new=1"
