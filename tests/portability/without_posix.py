"""Runs footwork commands without what Windows lacks: python without_posix.py LINE...

It prints the exit status of each, as the last line.
"""

import importlib
import json
import sys
import warnings
from contextlib import suppress

MODULES = "fcntl termios tty pty resource pwd grp syslog readline curses"
FROM_ALL = {
    "os": "fork forkpty sched_getaffinity sched_setaffinity killpg setsid nice",
    "signal": "SIGHUP SIGALRM SIGKILL SIGQUIT SIGTSTP SIGTTIN SIGTTOU SIG_BLOCK pthread_sigmask alarm",
}
# Libraries may use these once they have found that this is Linux, as platformdirs does `os.getuid`.
FROM_FOOTWORK = {
    "os": """getuid geteuid getgid getegid getgroups chown fchown fchmod register_at_fork wait wait3 wait4
        waitid getsid setpgid getpgid getpgrp tcgetpgrp getpriority setpriority sched_yield uname sysconf
        confstr pathconf getloadavg statvfs mkfifo openpty ttyname pread pwrite lockf fdatasync sync
        posix_fallocate posix_fadvise memfd_create pipe2 get_blocking set_blocking O_NONBLOCK O_DIRECTORY
        O_NOFOLLOW O_CLOEXEC RTLD_DEEPBIND""",
    "signal": "SIGPIPE SIGCHLD SIGSTOP SIGCONT SIGUSR1 SIGUSR2 SIGWINCH pthread_kill pause sigwait setitimer",
    "select": "poll epoll",
    "socket": "AF_UNIX MSG_DONTWAIT MSG_NOSIGNAL",
    "time": "clock_gettime clock_gettime_ns tzset",
}


def remove(module, names):
    attributes = vars(importlib.import_module(module))
    return {name: attributes.pop(name) for name in names.split() if name in attributes}


def hide():
    with suppress(ImportError):
        importlib.import_module(
            "psutil"
        )  # for Rerun; its Linux backend needs `resource`, and Windows has another
    sys.modules.update(dict.fromkeys(MODULES.split()))
    for module, names in FROM_ALL.items():
        remove(module, names)
    for module, names in FROM_FOOTWORK.items():
        removed = remove(module, names)

        def for_libraries(name, removed=removed):
            if name not in removed or sys._getframe(1).f_globals.get("__name__", "").startswith("footwork"):
                raise AttributeError(f"{name} is hidden, or does not exist")
            return removed[name]

        sys.modules[module].__getattr__ = for_libraries


if __name__ == "__main__":
    hide()
    # With -X warn_default_encoding: Windows does not default to UTF-8.
    warnings.filterwarnings("error", category=EncodingWarning, module="footwork")
    from footwork.cli import main

    print(json.dumps([main(line.split()) for line in sys.argv[1:]]))
