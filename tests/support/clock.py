"""Hosts whose wall clock is wrong."""

import glob


def clock_off_by(offset: str) -> dict[str, str]:
    """The variables for an offset in libfaketime's syntax, such as +1h."""
    library = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")[0]
    return {"LD_PRELOAD": library, "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
