"""Hosts whose wall clock is wrong."""

import glob
import unittest

from support import build


def faked(offset: str) -> dict[str, str]:
    """The variables for an offset in libfaketime's syntax, such as +1h."""
    library = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")[0]
    return {"LD_PRELOAD": library, "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


def clock_off_by(offset: str) -> dict[str, str]:
    """The same for dlock."""
    if build.IS_STATIC:
        raise unittest.SkipTest("a static program preloads no library")
    return faked(offset)


def clock_at(seconds: float) -> dict[str, str]:
    """The variables for a clock that stands still."""
    return clock_off_by(str(int(seconds))) | {"FAKETIME_FMT": "%s"}
