"""Runs a command in a machine, and stands in for it outside: signals go in, the status comes out.

usage: enter.py PID FOLDER COMMAND...

nsenter would not pass signals on, and would stay stopped after its machine is thawed.
"""

import ctypes
import os
import signal
import sys

NAMESPACES = ["user", "net", "uts", "ipc", "pid_for_children", "mnt"]
PASSED_ON = {
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2
}
SET_PARENT_DEATH_SIGNAL = 1
SENT_BY_KERNEL = 0x80
LIBC = ctypes.CDLL(None, use_errno=True)


def join(pid: str) -> None:
    handles = [
        os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY)
        for name in NAMESPACES
        if not os.path.samefile(f"/proc/{pid}/ns/{name}", f"/proc/self/ns/{name}")
    ]
    for handle in handles:
        if LIBC.setns(handle, 0) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def become(command: list[str]) -> None:
    LIBC.prctl(SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    for number in (*PASSED_ON, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    # The shell searches the machine's PATH, and names a command that it cannot find.
    os.execv("/bin/sh", ["vcluster", "-c", 'exec "$@"', "vcluster", *command])


def stand_in_for(child: int) -> int:
    while True:
        received = signal.sigwaitinfo({*PASSED_ON, signal.SIGCHLD})
        if received.si_signo == signal.SIGCHLD:
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
        elif received.si_code != SENT_BY_KERNEL:  # The terminal's keys reach the child directly.
            os.kill(child, received.si_signo)


def main(pid: str, folder: str, *command: str) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, {*PASSED_ON, signal.SIGCHLD})
    try:
        join(pid)
        os.chdir(folder)
        child = os.fork()
    except OSError as error:
        print(f"vcluster: error: cannot enter the machine: {error}", file=sys.stderr)
        return 1
    if child == 0:
        become(list(command))
    return stand_in_for(child)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
