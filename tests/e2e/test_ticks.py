"""Which tick a run belongs to, against two other implementations."""

import os
import random
from datetime import datetime, timedelta, UTC
from zoneinfo import ZoneInfo

import pytest
from croniter import croniter

from support.clock import clock_at

pytestmark = pytest.mark.plain

MINUTE = timedelta(minutes=1)
NEW_YEAR = datetime(2027, 1, 1, tzinfo=UTC)
MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()
FIELDS = [(0, 59), (0, 23), (1, 28), (1, 12), (0, 6)]
ZONES = (
    """Europe/London Europe/Berlin Europe/Dublin America/New_York America/St_Johns America/Havana
America/Santiago America/Nuuk Asia/Beirut Africa/Cairo Africa/Casablanca Australia/Lord_Howe
Australia/Adelaide Pacific/Chatham Antarctica/Troll""".split()
)


def dry_run(dlock, expression, moment, *words, **variables):
    env = clock_at(moment.timestamp()) | variables
    shown = dlock("-n", "job", "--dry-run", "--schedule", expression, *words, env=env).succeeds()
    return {
        name: value.strip() for name, value in (line.split(":", 1) for line in shown.splitlines())
    }


def ticks_at(dlock, expression, zone, moment):
    shown = dry_run(dlock, expression, moment, "--tz", zone)
    return [datetime.fromisoformat(shown[name]) for name in ("tick", "next tick")]


def draw_field(dice, first, last):
    def item():
        # Never the whole range, which croniter takes for a star and cron does not.
        low, high = sorted(dice.sample(range(first, last), 2))
        name = MONTHS[low - 1].title() if last == 12 else low
        return dice.choice(
            [f"{low}", f"{name}", f"{low}-{high}", f"{low}-{high}/{dice.randint(1, 5)}"]
        )

    items = ",".join(item() for _ in range(dice.choice([1, 1, 2, 3])))
    return dice.choice(["*", "*", f"*/{dice.randint(2, 9)}", items, items, items])


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_croniter(dlock, seed):
    dice = random.Random(seed)
    for _ in range(600):
        fields = [draw_field(dice, *limits) for limits in FIELDS]
        expression = " ".join(fields)
        either = not (fields[2].startswith("*") or fields[4].startswith("*"))
        moment = NEW_YEAR + dice.randrange(2_000_000) * MINUTE + timedelta(seconds=1)
        tick, following = ticks_at(dlock, expression, "UTC", moment)
        other = croniter(expression, tick - MINUTE, day_or=either)
        assert [other.get_next(datetime) for _ in range(2)] == [tick, following], expression
        assert tick - MINUTE < moment < following, expression


def starts_of_cron(expression, zone, start, minutes):
    """Steps through the minutes as cron(8) describes it."""
    minute, hour = croniter.expand(expression)[0][:2]
    is_wild = any(field.startswith("*") for field in expression.split()[:2])

    def matches(wall):
        return all(f == ["*"] or n in f for f, n in ((minute, wall.minute), (hour, wall.hour)))

    walls = [(start + n * MINUTE).astimezone(zone).replace(tzinfo=None) for n in range(minutes)]
    served = walls[0] - MINUTE
    for n, wall in enumerate(walls):
        unserved = [served + k * MINUTE for k in range(1, (wall - served) // MINUTE + 1)]
        if any(map(matches, [wall] if is_wild else unserved)):
            yield start + n * MINUTE
        served = max(served, wall)


@pytest.mark.parametrize("name", ZONES)
def test_the_clock_changes_are_those_of_cron(dlock, name):
    zone = ZoneInfo(name)
    hours = [NEW_YEAR - timedelta(days=730) + timedelta(hours=n) for n in range(365 * 24)]
    hours += [hour + timedelta(days=730) for hour in hours]
    offset = lambda moment: moment.astimezone(zone).utcoffset()
    changes = [hour for hour in hours if offset(hour) != offset(hour + 60 * MINUTE)]
    assert len(changes) >= 2
    for change in changes:
        around = [(change + n * 60 * MINUTE).astimezone(zone).hour for n in (0, 1)]
        hours = sorted({(hour + step) % 24 for hour in around for step in (-1, 0, 1)})
        listed = ",".join(map(str, hours))
        expressions = [f"{minute} {hour} * * *" for minute in (0, 45) for hour in hours]
        expressions += [f"15,30 {listed} * * *", f"*/40 {listed} * * *", "10 */2 * * *"]
        for expression in expressions:
            starts = list(starts_of_cron(expression, zone, change - 1620 * MINUTE, 3240))
            for pair in zip(starts, starts[1:]):
                if pair[0] < change + 180 * MINUTE and pair[1] > change - 60 * MINUTE:
                    late = pair[1] - 2 * MINUTE
                    assert ticks_at(dlock, expression, name, late) == list(pair), expression


def test_the_two_days_around_the_start_of_summer_time_are_two_ticks(dlock):
    starts = [datetime(2027, 3, day, 0, 30, tzinfo=ZoneInfo("Europe/London")) for day in (28, 29)]
    assert [dry_run(dlock, "30 0 * * *", s, "--tz", "europe/LONDON")["tick"] for s in starts] == [
        "2027-03-28T00:30:00Z",
        "2027-03-29T00:30:00+01:00",
    ]


def test_a_bad_zone_is_never_taken_for_utc(dlock):
    daily = ["--schedule", "@daily"]
    for zone in (
        "Europe/Londn",
        "Europe",
        "UTC+2",
        "../../../etc/localtime",
        "",
        "zone.tab",
        "right/UTC",
    ):
        dlock.attempt(*daily, "--tz", zone).fails(64, "--tz", "is not a zone")
    bare = {"TZDIR": str(dlock.folder)}
    dlock.attempt(*daily, "--tz", "Europe/London", env=bare).fails(64, "tzdata")
    dlock.attempt(*daily, "--tz", "UTC", env=bare).succeeds()
    dlock.attempt(*daily, env={"CRON_TZ": "Pacific/Chatham"}).fails(64, "CRON_TZ", "--tz")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs to mount over /etc")
@pytest.mark.parametrize(
    "setup, variables, tick",
    [
        ("ln -s $zones/Asia/Tokyo", {"TZ": "Europe/Berlin"}, "T00:00:00+09:00"),
        ("cp $zones/Asia/Kolkata", {}, "T00:00:00+05:30"),
        (":", {}, "T00:00:00Z"),
        (":", {"TZ": "Asia/Tokyo"}, None),
        ("ln -s $zones/Missing", {}, None),
    ],
)
def test_the_hosts_zone_is_that_of_its_cron(dlock, setup, variables, tick):
    host = f"mount -t tmpfs none /etc; zones=/usr/share/zoneinfo; {setup} /etc/localtime"
    job = "dlock -n job --schedule @daily -c 'echo $DLOCK_TICK ${TZ-unset}'"
    result = dlock.spawn("unshare", "--mount", "sh", "-c", f"{host}; {job}", env=variables).finish()
    if tick:
        assert result.succeeds()[10:].split() == [tick, variables.get("TZ", "unset")]
    else:
        result.fails(64, "--tz")
