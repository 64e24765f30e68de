"""A real pseudo-terminal."""

import fcntl
import os
import re
import select
import struct
import termios
from typing import Any

from support.runner import Dlock
from support.server import Resource
from support.waiting import until


class Terminal(Resource):
    """Runs a command as the leader of a session, on a terminal 80 columns wide."""

    def __init__(self, dlock: Dlock, *words: object, env: Any = None) -> None:
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 80, 0, 0))
        os.fchmod(slave, 0o666)
        streams = {"stdin": slave, "stdout": slave, "stderr": slave, "start_new_session": False}
        env = {"TERM": "xterm", "PS1": "prompt> "} | (env or {})
        self.run = dlock.spawn("setsid", "--ctty", *words, env=env, **streams)
        os.close(slave)
        self.unread = ""
        self.is_over = False

    def type(self, text: str) -> None:
        os.write(self.master, text.encode())

    def _poll(self) -> None:
        while not self.is_over and select.select([self.master], [], [], 0)[0]:
            try:
                self.unread += os.fsdecode(os.read(self.master, 65536))
            except OSError:
                self.is_over = True

    def expect(self, pattern: str) -> str:
        """Waits for the pattern. Returns all that was shown up to its end."""

        def found() -> re.Match[str] | None:
            self._poll()
            return re.search(pattern, self.unread)

        try:
            end = until(found).end()
        except TimeoutError:
            raise AssertionError(f"{pattern!r} is not in {self.unread!r}") from None
        seen, self.unread = self.unread[:end], self.unread[end:]
        return seen

    def rest(self) -> str:
        def over() -> bool:
            self._poll()
            return self.is_over

        until(over, "the terminal's last user to end")
        return self.unread.replace("\r\n", "\n")

    def close(self) -> None:
        if self.master >= 0:
            os.close(self.master)
            self.master = -1
