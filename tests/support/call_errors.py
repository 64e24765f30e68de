"""How each system call can fail, under a lack of resources or a sandbox's policy."""

import errno
import fcntl

from support.system_calls import Call

# With valid arguments these always do their work, whatever they return.
CANNOT_FAIL = """
    exit exit_group rt_sigreturn restart_syscall sched_yield futex close munmap madvise umask uname
    getpid getppid gettid getpgrp getuid geteuid getgid getegid getrusage sysinfo
    clock_gettime clock_getres gettimeofday time timer_settime timer_delete timerfd_settime
    rt_sigaction rt_sigprocmask rt_sigpending sigaltstack
    arch_prctl set_tid_address set_robust_list rseq
    brk
""".split()  # brk has no errno: malloc falls back on mmap, which is failed in its turn

CALLS_BY_ERROR = {
    errno.EMFILE: """
        open openat socket socketpair accept accept4 pipe pipe2 dup dup2 dup3 fcntl pidfd_open
        eventfd2 signalfd4 timerfd_create epoll_create1 inotify_init1 memfd_create
    """,
    errno.EAGAIN: "fork vfork clone clone3 timer_create",
    errno.EPERM: """
        kill tgkill pidfd_send_signal rt_sigqueueinfo prlimit64 setsid setpgid getsid getpgid
    """,
    errno.EINVAL: "prctl",
    errno.ENOSYS: "close_range getrandom",
    errno.EINTR: "wait4 waitid rt_sigtimedwait rt_sigsuspend pause nanosleep clock_nanosleep",
    errno.EIO: "read pread64 getdents64 fsync fdatasync",
    errno.ENOSPC: """
        write pwrite64 writev ftruncate mkdir mkdirat rename renameat link linkat inotify_add_watch
    """,
    errno.ENOLCK: "flock",
    errno.ENOBUFS: "connect bind listen sendto sendmsg getsockopt setsockopt",
}
ERRORS = {call: error for error, calls in CALLS_BY_ERROR.items() for call in calls.split()}


def can_fail(call: Call) -> bool:
    """For calls outside CANNOT_FAIL. Unlocking needs nothing, and the loader is not ours."""
    is_unlocking = call.name == "flock" and call.arguments[1] & fcntl.LOCK_UN
    return not is_unlocking and not call.is_the_loaders()


def error_for(call: Call) -> int:
    """Any call that the table does not know can find the kernel short of memory."""
    return ERRORS.get(call.name, errno.ENOMEM)
