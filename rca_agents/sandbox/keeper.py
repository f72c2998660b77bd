"""The process between host and kernel, which sees to it that neither leaves anything behind.

    python -I -S keeper.py HOST_PID FOLDER COMMAND...

It runs the command. When that ends, or the host dies, or SIGTERM comes, it kills every process
under it and removes the folder. Linux's own signal on a parent's death will not do for the host:
it follows the thread that started a process, and reaches no grandchild.

Each kernel waits for this program to start, so it imports little, and nothing from the package.
"""

import ctypes
import os
import signal
import sys
from contextlib import suppress

_HOST_CHECK_SECONDS = 0.1
_SIGNAL_ON_PARENTS_DEATH, _ADOPT_ORPHANS = 1, 36
_WAKING = {signal.SIGTERM, signal.SIGHUP, signal.SIGCHLD, signal.SIGALRM}


def remove(folder: str) -> None:
    """Unlike shutil's, this copes with any depth and with folders made without permissions."""
    for command in (["rm", "-rf"], ["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        if os.path.lexists(folder):
            quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
            with suppress(OSError):
                child = os.posix_spawnp(command[0], [*command, folder], {}, file_actions=quiet)
                os.waitpid(child, 0)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_long(value), 0, 0, 0)


def _start(command: list[str]) -> int:
    if child := os.fork():
        with suppress(OSError):
            os.setpgid(child, child)  # on both sides, since either may run first
        return child
    try:
        os.setpgid(0, 0)
        _prctl(_SIGNAL_ON_PARENTS_DEATH, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())
        with suppress(OSError):  # should memory run out after all, Linux picks the kernel
            os.write(os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
        os.execv(command[0], command)
    except OSError as error:
        print(f"{command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(127)


def _wait(child: int, host: int) -> int:
    """The child's exit code as a shell gives it, or 0 if the wait ended for another reason."""
    signal.setitimer(signal.ITIMER_REAL, _HOST_CHECK_SECONDS, _HOST_CHECK_SECONDS)
    while os.getppid() == host and signal.sigwait(_WAKING) in (signal.SIGCHLD, signal.SIGALRM):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
    return 0


def _kill_all(group: int) -> None:
    with suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    with suppress(ChildProcessError):
        while True:  # the children of each one killed become ours
            with suppress(OSError), open(f"/proc/self/task/{os.getpid()}/children") as children:  # noqa: PTH123
                for child in children.read().split():
                    os.kill(int(child), signal.SIGKILL)
            os.wait()


def _keep(host: int, folder: str, command: list[str]) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, _WAKING)
    signal.signal(signal.SIGCHLD, lambda *_: None)  # some systems drop a signal with no handler
    _prctl(_ADOPT_ORPHANS, 1)
    child = _start(command)
    try:
        return _wait(child, host)
    finally:
        _kill_all(child)
        remove(folder)


if __name__ == "__main__":
    os._exit(_keep(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
