"""dlock as a guest in a PostgreSQL database."""

import re
import textwrap
import urllib.parse
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import build
from support.postgres import TABLES_1, PgBouncer, Postgres, Standby, program
from support.proxy import Proxy
from support.server import free_port
from support.waiting import throughout, until

SCHEMAS = "SELECT DISTINCT schemaname FROM pg_tables WHERE tablename LIKE 'dlock%' ORDER BY 1"
CLIENTS = "FROM pg_stat_activity WHERE application_name = 'dlock'"


@pytest.fixture
def guest(client, postgres_server):
    return client(postgres_server.fresh_database())


def test_no_variable_of_the_jobs_moves_the_lock(guest, postgres_server):
    postgres_server.sql("CREATE SCHEMA t", guest.url)
    guest.write("services", "[other]\nhostaddr=127.0.0.2\n")
    guest.hold()
    for variables in (
        {"PGOPTIONS": "-c search_path=t -c default_transaction_read_only=on"},
        {"PGDATABASE": "postgres", "PGHOST": "/nowhere", "PGPORT": str(free_port())},
        {"PGHOSTADDR": "127.0.0.2"},
        {"PGSERVICE": "other", "PGSERVICEFILE": "services"},
        {"PGTARGETSESSIONATTRS": "standby", "PGCLIENTENCODING": "none", "PGTZ": "nowhere"},
    ):
        guest.attempt(env=variables).fails(75)
        shown = guest("-n", "other", "printenv", *variables, env=variables).succeeds()
        assert shown.splitlines() == list(variables.values())
    assert postgres_server.sql(SCHEMAS, guest.url) == "dlock"


def test_the_environment_still_gives_credentials_and_tls_settings(guest, postgres_server):
    postgres_server.sql(
        "CREATE ROLE owner SUPERUSER LOGIN PASSWORD 'pw'; CREATE SCHEMA owner", guest.url
    )
    guest.hold()
    anonymous = ["-u", guest.url.replace("admin@", "")]
    login = {"PGUSER": "owner", "PGPASSWORD": "pw"}
    guest.attempt(*anonymous, env=login).fails(75)
    guest.attempt(*anonymous, env=login | {"PGSSLMODE": "require"}).fails(69, "SSL")


@pytest.mark.parametrize(
    "url, cause",
    [
        ("postgres://127.0.0.1", "the database"),
        ("postgres://u@127.0.0.1:1/", "the database"),
        ("postgres:///d", "the host"),
        ("postgres://127.0.0.1:1,:2/d", "the host"),
        ("postgres://127.0.0.1/d", "PGPORT"),
        ("postgres://127.0.0.1:1/d?service=s", "service"),
        ("postgres://127.0.0.1:1/d?schema=", "schema="),
        ("postgres://127.0.0.1:1/d?schema=" + "x" * 64, "63"),
    ],
)
def test_a_url_that_leaves_the_place_open_is_refused(client, url, cause):
    variables = {"PGHOST": "127.0.0.1", "PGPORT": "1", "PGDATABASE": "d"}
    client(url).attempt(env=variables).fails(64, cause)


def test_the_job_may_drop_the_public_schema_and_finds_it_empty(guest, postgres_server):
    holder = guest.hold("-l", "2s")
    in_public = "SELECT count(*) FROM pg_class WHERE relnamespace = 'public'::regnamespace"
    assert postgres_server.sql(in_public, guest.url) == "0"
    postgres_server.sql("DROP SCHEMA public CASCADE", guest.url)
    guest.attempt().fails(75)
    holder.finish().succeeds()


def test_the_tables_of_0_1_are_used_where_they_are(guest, postgres_server):
    sql = lambda text: postgres_server.sql(text, guest.url)
    sql(f'CREATE SCHEMA "Old one"; SET search_path = "Old one"; {TABLES_1}')
    holder = guest.hold()
    assert sql('SELECT count(*) FROM "Old one".dlock_tickets') == "1" and sql(SCHEMAS) == "Old one"

    sql(TABLES_1)
    guest.attempt().fails(69, "'Old one', 'public'", "?schema=")
    guest.attempt("-u", guest.url + "?schema=Old%20one").fails(75)
    guest.attempt("-u", guest.url + "?options=-csearch_path%3D%22Old%5C%20one%22,public").fails(75)
    guest.attempt("-u", guest.url + "?options=-csearch_path%3Dpublic").succeeds()
    holder.finish().succeeds()


def test_a_schemas_name_stays_text(guest, postgres_server):
    name = "a\"; $$ @ \\ '--é"
    url = f"{guest.url}?application_name=x&Schema={urllib.parse.quote(name)}&sslmode=disable"
    guest.attempt("-u", url).succeeds()
    assert postgres_server.sql(SCHEMAS, guest.url) == name


@pytest.fixture
def pair(own):
    primary = own(Postgres("fsync=off", "synchronous_commit=local"))
    standby = own(Standby(primary))
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.sql("SELECT pg_reload_conf()")
    until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == "sync")
    return primary, standby


def test_a_grant_is_on_the_standby_whatever_the_sessions_default(client, pair):
    primary, standby = pair
    dlock = client(primary.url)
    dlock.hold("-l", "1h")
    until(lambda: dlock("status", "-q", "job", "-u", standby.url).status == 0)
    assert "lock:job" in dlock("list", "--json", "-u", standby.url).succeeds()
    standby.kill()
    for _ in range(3):
        dlock.attempt("--connect-timeout", "1s", name="other").fails(69, "no answer")
    # Only the holder's is left.
    until(lambda: primary.sql(f"SELECT count(*) {CLIENTS}") == "1")


def test_a_cancelled_wait_for_the_standby_grants_nothing(client, pair):
    primary, standby = pair
    dlock = client(primary.url)
    dlock.attempt().succeeds()
    standby.kill()
    waiter = dlock.request("--connect-timeout", "1m")
    cancel = f"SELECT pg_cancel_backend(pid) {CLIENTS} AND wait_event = 'SyncRep'"
    for _ in range(3):
        until(lambda: primary.sql(cancel) or waiter.has_output())
        assert not waiter.has_output()
    standby.start()
    waiter.await_start()


def test_first_runs_may_race_to_create_the_tables(client, postgres_server):
    dlock = client(postgres_server.fresh_database())
    for run in [dlock.start("-n", n, "--connect-timeout", "30s", "true") for n in range(16)]:
        run.finish().succeeds()


def test_a_run_may_lose_the_race_to_create_the_schema(guest, postgres_server):
    rival = """DO $$ BEGIN CREATE SCHEMA dlock;
    FOR i IN 1..3000 LOOP
      EXIT WHEN EXISTS (SELECT FROM pg_locks WHERE NOT granted); PERFORM pg_sleep(0.01);
    END LOOP; END $$"""
    asleep = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    with ThreadPoolExecutor() as pool:
        pool.submit(postgres_server.sql, rival, guest.url)
        until(lambda: postgres_server.sql(asleep), "the rival to have made the schema")
        guest.attempt().succeeds()


def test_a_role_that_may_not_create_tables_works_after_the_manuals_sql(client, postgres_server):
    page = (build.ROOT / "man/dlock-stores.7.md").read_text()
    setup = textwrap.dedent(
        re.search(r"    CREATE SCHEMA dlock.*?dlock_tickets TO cron;", page, re.S)[0]
    )
    url = postgres_server.fresh_database()
    postgres_server.sql("CREATE ROLE cron LOGIN PASSWORD 's3cret'")
    dlock = client(url.replace("admin", "cron"))
    wrong = dlock.attempt("-u", url.replace("admin", "cron:s3cret-not"))
    wrong.fails(77, "password authentication failed")
    assert "s3cret" not in wrong.err
    dlock.env["DLOCK_PASSWORD"] = "s3cret"
    dlock.attempt().fails(77, "permission denied", "?schema=", "dlock-stores(7)")
    postgres_server.sql(setup, url)
    holder = dlock.hold(name="'; DROP TABLE dlock_records; --")
    waiter = dlock.queue(name="'; DROP TABLE dlock_records; --")
    holder.finish().succeeds()
    waiter.await_start().finish().succeeds()
    assert dlock("doctor").status == 0


def test_a_postgres_waiter_listens_for_its_turn(client, postgres_server, own):
    dlock, proxy = client(postgres_server.fresh_url()), own(Proxy(postgres_server.port))
    holder = dlock.hold()
    waiter = dlock.queue("-u", proxy.in_front_of(dlock.url))
    owner = dlock.status()["waiters"][0]["owner"].encode()
    until(lambda: b"LISTEN\0" in proxy.links[-1].received)
    holder.finish()
    waiter.await_start()
    until(lambda: re.search(b"A.{8}" + owner + b"\0\0", proxy.links[-1].received, re.S))


def test_behind_pgbouncer_it_polls(client, own, postgres_server):
    dlock = client(own(PgBouncer(postgres_server)).url + "?schema=pooled")
    holder = dlock.hold("--lease", "1500ms")
    waiters = [dlock.queue() for _ in range(3)]
    throughout(2, lambda: not waiters[0].has_output())
    for leaving, arriving in zip([holder, *waiters], waiters):
        leaving.finish().succeeds()
        arriving.await_start()
    assert "by polling" in dlock("doctor").out


def test_libpq_does_not_write_to_the_jobs_stderr(client, fresh_url):
    dlock = client(fresh_url("postgres"))
    dlock.write(".pgpass", "*:*:*:*:readable\n")
    dlock.attempt().succeeds()


@pytest.mark.plain
@pytest.mark.parametrize("limit, count", [("server", 200), ("role", 40)])
@pytest.mark.long
def test_waiters_on_20_connections_all_get_their_turn_and_starve_no_job(client, own, limit, count):
    server = own(Postgres("fsync=off", f"max_connections={20 if limit == 'server' else 100}"))
    server.sql("CREATE ROLE cron LOGIN PASSWORD 'pw' CONNECTION LIMIT 20")
    server.sql("GRANT CREATE ON DATABASE postgres TO cron")
    dlock = client(server.url.replace("admin", "cron:pw"))
    query = f'{program("psql")} -XAtc "SELECT 1" "$DLOCK_URL" >>log'
    holder = dlock.start("-n", "job", "-c", f"echo; until test -e go; do {query} || exit; done")
    holder.line()
    one = f"dlock -n job --strategy keep-trying -c '{query}; echo >>turns' || echo failed"
    crowd = dlock.spawn("sh", "-c", f"for i in $(seq {count}); do {one} & done; wait")
    waiting = "SELECT count(*) FROM dlock.dlock_tickets"
    until(lambda: server.sql(waiting) == str(count + 1) or not holder.is_running(), patience=120)
    dlock.write("go", "")
    holder.finish().succeeds()
    assert crowd.finish(patience=240).succeeds() == ""
    assert len(dlock.lines("turns")) == count
    until(lambda: server.sql(f"SELECT count(*) {CLIENTS}") == "0")


@pytest.mark.wide
def test_a_slow_server_gets_no_rush_of_one_hosts_waiters(guest, own, postgres_server):
    proxy = own(Proxy(postgres_server.port))
    proxy.stalled = True
    words = ["-u", proxy.in_front_of(guest.url), "-n", "job", "--strategy", "keep-trying"]
    runs = [guest.start(*words, "--connect-timeout", "2m", "true") for _ in range(8)]
    until(lambda: len(proxy.links) >= 4)
    throughout(16, lambda: len(proxy.links) == 4)
    proxy.heal()
    for run in runs:
        run.finish().succeeds()


def test_a_postgres_without_a_free_connection_has_been_reached(client, postgres_server):
    url = postgres_server.fresh_database()
    postgres_server.sql("CREATE ROLE lone LOGIN PASSWORD 'pw' CONNECTION LIMIT 1")
    postgres_server.sql(f"GRANT CREATE ON DATABASE {url.rpartition('/')[2]} TO lone")
    dlock = client(url.replace("admin", "lone:pw"))
    holder = dlock.hold(name="other")
    dlock.attempt("--connect-timeout", "500ms").fails(69, "too many connections", "--wait")
    waiter = dlock.request("--connect-timeout", "1s")
    throughout(2, waiter.is_running)
    holder.finish().succeeds()
    waiter.await_start()


def test_looking_makes_no_tables(guest, postgres_server):
    for words in (
        ["status", "job"],
        ["list"],
        ["stats"],
        ["history"],
        ["release", "--force", "job"],
    ):
        guest(*words).succeeds()
    assert postgres_server.sql(SCHEMAS, guest.url) == ""


def test_tables_that_were_dropped_come_back_in_one_place(guest, postgres_server):
    postgres_server.sql(TABLES_1, guest.url)
    holder, waiter = guest.hold(), guest.queue()
    assert "a migration may drop them" in guest("doctor").out
    postgres_server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public", guest.url)
    holder.ends().fails(76)
    waiter.await_start()
    guest.attempt().fails(75)
    assert postgres_server.sql(SCHEMAS, guest.url) == "dlock"


def test_0_1_cannot_make_a_second_set_of_tables_beside_a_holder(guest, postgres_server):
    may_create = lambda: postgres_server.sql(
        "SELECT pg_try_advisory_xact_lock(431349318507)", guest.url
    )
    holder = guest.hold()
    assert may_create() == "f"
    holder.finish()
    until(lambda: may_create() == "t")


def test_parameters_of_other_clients(guest, postgres_server):
    guest.attempt(
        "-u", guest.url + "?currentSchema=app&pgbouncer=true&connection_limit=1"
    ).succeeds()
    assert postgres_server.sql(SCHEMAS, guest.url) == "app"
    guest.attempt("-u", guest.url + "?search_path=x").fails(64, "'search_path'")
    guest.attempt("-u", guest.url + "?schema=a&schema=b").fails(64, "one name")
    guest.attempt("-u", guest.url + "?sslmode=prefer", "--tls-verify", "full").fails(69, "SSL")


def test_waiters_leave_a_pool_of_sessions_to_the_job(client, own, postgres_server):
    url = own(PgBouncer(postgres_server, "session")).url
    dlock = client(url + "?schema=sessions")
    holder = dlock.start(
        "-n", "job", "-c", f'echo; read x; {program("psql")} -XAtc "SELECT 7" {url}'
    )
    holder.line()
    for _ in range(3):
        dlock.queue()
    assert holder.finish(b"\n").succeeds() == "7\n"


def test_a_set_of_tables_that_is_made_later_stops_no_job(guest, postgres_server):
    holder = guest.hold("-l", "2s")
    guest.attempt("-u", guest.url + "?schema=staging").succeeds()
    postgres_server.sql(
        f"SELECT pg_terminate_backend(pid) {CLIENTS} AND datname = current_database()", guest.url
    )
    throughout(2.5, holder.is_running)
    holder.finish().succeeds()
