"""Writes names straight into a store, far faster than runs could."""

import os
import time
from collections.abc import Callable
from pathlib import Path

from support.postgres import Postgres
from support.redis import Redis

ON_REDIS = """
for number = tonumber(ARGV[2]), tonumber(ARGV[3]) - 1 do
  local key = 'lock:' .. ARGV[1] .. number
  local state, history = key .. ':dlock:state:{' .. key .. '}', key .. ':dlock:history:{' .. key .. '}'
  redis.call('hset', state, 'token', 1, 'acquired', 1, 'finished', 1, 'held', 70)
  redis.call('rpush', history, '{"started":1,"outcome":"ran"}')
  redis.call('pexpireat', state, ARGV[4])
  redis.call('pexpireat', history, ARGV[4])
end"""


def write_lock_file(folder: Path, key: str, record: str) -> None:
    name = key.replace(":", "%3a")
    text = f"page key={name} version=3 last=1\n\n{record}".encode()
    checksum = 0xCBF29CE484222325
    for byte in text:
        checksum = (checksum ^ byte) * 0x100000001B3 & 2**64 - 1
    header = f"dlock-file-1 at=192 size={len(text)} sum={checksum >> 12}".ljust(191) + "\n"
    (folder / f"{name}.lock").write_bytes(header.encode() + text)


def fill(
    url: str, server: Redis | Postgres | None, stem: str, count: int, is_live: bool
) -> Callable[[], int]:
    """Each name has had one run. Returns a function that counts what the store has."""
    until = int(time.time() + (86400 if is_live else -60)) * 1000
    record = (
        f"dlock-1 token=1 history_until={until} acquired=1 finished=1 held=70\n"
        f"run started={until - 1000} host=web1 command=job.sh held=70 outcome=ran status=0 token=1"
    )
    if isinstance(server, Redis):
        redis = server
        for start in range(0, count, 10000):
            redis("EVAL", ON_REDIS, 0, stem, start, min(start + 10000, count), until)
        return lambda: int(redis("DBSIZE"))
    if isinstance(server, Postgres):
        sql = server.sql
        rows = f"('lock:{stem}' || n)::bytea, 3, '{record}' FROM generate_series(0, {count - 1}) n"
        sql(f"INSERT INTO dlock_records SELECT {rows}", url)
        return lambda: int(sql("SELECT count(*) FROM dlock_records", url))
    folder = Path(url.removeprefix("local:"))
    for number in range(count):
        write_lock_file(folder, f"lock:{stem}{number}", record)
    return lambda: len(os.listdir(folder))
