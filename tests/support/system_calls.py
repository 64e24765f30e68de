"""Holding each system call of a process tree, to let it pass or fail. See seccomp_unotify(2).

strace's injection counts for each process apart, so it would fail the nth call of all of dlock's
processes at once, and an early failure in the first would hide the others.
"""

import contextlib
import ctypes
import fcntl
import functools
import mmap
import os
import select
import socket
import struct
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from support import processes

ALLOW, NOTIFY = 0x7FFF0000, 0x7FC00000
RECEIVE, ANSWER, CONTINUE = 0xC0502100, 0xC0182101, 1
EQUALS = 4
NOTIFICATION = struct.Struct("=QI4xi4xQ6Q")
RESPONSE = struct.Struct("=QqiI")

libseccomp = ctypes.CDLL("libseccomp.so.2")
libseccomp.seccomp_init.restype = ctypes.c_void_p
libseccomp.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p


@functools.cache
def name_of(number: int) -> str:
    name: bytes | None = libseccomp.seccomp_syscall_resolve_num_arch(0, number)
    return name.decode() if name else str(number)


@dataclass
class Call:
    """Its thread waits for answer()."""

    listener: int
    identity: int
    thread: int
    name: str
    address: int
    arguments: list[int]

    def answer(self, error: int = 0) -> None:
        """Makes the call, or fails it with that errno without making it."""
        response = RESPONSE.pack(self.identity, 0, -error, 0 if error else CONTINUE)
        with contextlib.suppress(FileNotFoundError):  # the thread was killed meanwhile
            fcntl.ioctl(self.listener, ANSWER, response)

    def link(self, name: str) -> str:
        """Where an entry of the thread's folder in /proc points."""
        try:
            return os.readlink(f"/proc/{self.thread}/{name}")
        except OSError:
            return ""

    def is_the_loaders(self) -> bool:
        # A static program protects its relocations by itself, before main.
        if self.name == "mprotect" and self.arguments[2] == mmap.PROT_READ:
            return True
        for mapping in processes.read(self.thread, "maps").splitlines():
            if "/ld-linux" in mapping:
                first, end = (int(bound, 16) for bound in mapping.split()[0].split("-"))
                if first <= self.address < end:
                    return True
        return False


class Interceptor:
    """Hands `on_call` the calls, but for the ignored ones, of a child and all its descendants.

    A signal handler without SA_RESTART, as dash has, makes a call that is held fail with EINTR.
    """

    def __init__(self, on_call: Callable[[Call], None], ignored: Iterable[str]) -> None:
        self._on_call = on_call
        self._ours, self._theirs = socket.socketpair()
        self._filter = ctypes.c_void_p(libseccomp.seccomp_init(NOTIFY))
        for name in ignored:
            self._allow(name)
        # The call that hands over the listener cannot wait for an answer.
        self._allow("sendmsg", struct.pack("=IIQQ", 0, EQUALS, self._theirs.fileno(), 0))
        self._server = threading.Thread(target=self._serve, daemon=True)
        self._server.start()

    def _allow(self, name: str, *conditions: bytes) -> None:
        number = libseccomp.seccomp_syscall_resolve_name(name.encode())
        failure = libseccomp.seccomp_rule_add_array(
            self._filter, ALLOW, number, len(conditions), b"".join(conditions)
        )
        assert not failure, name

    def install(self) -> None:
        """For the child, as Popen's preexec_fn."""
        assert libseccomp.seccomp_load(self._filter) == 0
        socket.send_fds(self._theirs, [b"-"], [libseccomp.seccomp_notify_fd(self._filter)])

    def has_processes(self) -> bool:
        return self._server.is_alive()

    def _serve(self) -> None:
        with self._ours, self._theirs:
            [listener] = socket.recv_fds(self._ours, 1, 1)[1]
        libseccomp.seccomp_release(self._filter)
        watched = select.poll()
        watched.register(listener, select.POLLIN)
        while not watched.poll()[0][1] & select.POLLHUP:
            notification = bytearray(NOTIFICATION.size)
            try:
                fcntl.ioctl(listener, RECEIVE, notification)
            except FileNotFoundError:
                continue
            identity, thread, number, address, *arguments = NOTIFICATION.unpack(notification)
            self._on_call(Call(listener, identity, thread, name_of(number), address, arguments))
        os.close(listener)
