"""Listing and clearing out, among very many names."""

import pytest

from support.many_names import fill
from support.redis import Redis

COUNT = 25_000  # several pages on every store


@pytest.fixture(params=["redis", "local", "postgres"])
def crowded(request, client, fresh_url, own):
    """A Dlock, and a function that adds names and returns one that counts the stored ones."""
    store = request.param
    server = own(Redis()) if store == "redis" else None
    if store == "postgres":
        server = request.getfixturevalue("postgres_server")
    dlock = client(server.url if store == "redis" else fresh_url(store))
    dlock.hold(name="held")
    return dlock, lambda *words: fill(dlock.url, server, *words)


@pytest.mark.plain
def test_a_listing_is_whole(crowded):
    dlock, add = crowded
    add("live", COUNT, True)
    add("old", 1000, False)
    assert [lock["key"] for lock in dlock.json("list")] == ["lock:held"]
    keys = [row["key"] for row in dlock.json("stats")]
    assert keys == sorted(["lock:held", *(f"lock:live{number}" for number in range(COUNT))])
    assert len(dlock.json("stats", "live1999?")) == 10


@pytest.mark.plain
@pytest.mark.wide
@pytest.mark.parametrize("crowded", ["local", "postgres"], indirect=True)
def test_old_names_go_faster_than_new_ones_come(crowded):
    dlock, add = crowded
    stored = add("old", COUNT, False)
    add("live", 200, True)
    before = stored()
    # One new name in 32 clears out, so none of these doing it has odds of one in a million.
    script = "for i in $(seq 440); do dlock -n new$i true || exit; done"
    dlock.spawn("sh", "-c", script).finish(patience=120).succeeds()
    assert stored() < before
    assert len(dlock.json("stats", "live*")) == 200
