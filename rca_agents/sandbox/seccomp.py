"""A seccomp filter for what neither namespaces nor Landlock cover, as classic BPF."""

import errno
import os
import struct

# The audit code of each architecture, and its column in the tables below.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
_Numbers = tuple[int | None, int | None]

_REFUSED: dict[str, _Numbers] = {
    # Other processes, and the keys that a session inherits.
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "pidfd_getfd": (438, 438),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # New namespaces, and the parts of Linux that ordinary analysis never needs.
    "unshare": (272, 97),
    "setns": (308, 268),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "syslog": (103, 116),
    "io_uring_setup": (425, 425),
    "inotify_add_watch": (254, 27),
    "fanotify_init": (300, 262),
    # Memory that belongs to no process, and the host's own such objects.
    "shmget": (29, 194),
    "shmat": (30, 196),
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semctl": (66, 191),
    "semtimedop": (220, 192),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
}
# Landlock guards a file's content but not its attributes, and root owns bubblewrap's /dev/null.
_ATTRIBUTES: dict[str, _Numbers] = {
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
}
# Without namespaces, any address is the host's, and so is any process but one's own.
_ON_THE_HOST: dict[str, _Numbers] = {
    "connect": (42, 203),
    "bind": (49, 200),
    "listen": (50, 201),
    "sendmsg": (46, 211),
    "sendmmsg": (307, 269),
    "setpriority": (141, 140),
    "ioprio_set": (251, 30),
}
# These succeed and do nothing. So one signal to the group ends every process, and libraries can
# tune their threads, whose ids a filter cannot tell from those of the host's processes.
_IGNORED: dict[str, _Numbers] = {
    "setsid": (112, 157),
    "setpgid": (109, 154),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "sched_setaffinity": (203, 122),
    "sched_setattr": (314, 274),
}
_SIGNALS: dict[str, _Numbers] = {
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_send_signal": (424, 424),
}
_SOCKET, _SENDTO, _IOCTL, _FCNTL = (41, 198), (44, 206), (16, 29), (72, 25)
_CLONE, _CLONE3, _PRLIMIT, _FALLOCATE = (56, 220), (435, 435), (302, 261), (285, 47)
_PRCTL, _SET_DUMPABLE = (157, 167), 4  # which would hide a process's files from the watcher
_FIRST_UNKNOWN = 452
"""From fchmodat2 on, calls look absent, and libc falls back to the older ones judged here."""

_FAMILIES = (1, 2, 10)  # Unix, IPv4, IPv6. Others, such as vsock, cross network namespaces.
# TCGETS, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX, FIOCLEX
_IOCTLS = (0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451)
_SET_OWNER = (8, 15)  # F_SETOWN and F_SETOWN_EX name a process to signal
_NEW_USER_NAMESPACE = 0x10000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_Step = tuple[int, int, int, int]
"""Operation, steps to skip if true, steps to skip if false, operand."""
_ALLOW: _Step = (_RETURN, 0, 0, 0x7FFF0000)


def supported() -> bool:
    return os.uname().machine in _MACHINES and struct.calcsize("P") == 8


def program(*, namespaces: bool, signal_only: int | None = None) -> bytes:
    """The filter. `signal_only` is the one process, with its group, that may be signalled."""
    architecture, column = _MACHINES[os.uname().machine]
    refuse = _fail(errno.EPERM)
    rules = [(call, [refuse]) for call in (*_REFUSED.values(), *_ATTRIBUTES.values())]
    rules += [
        (_SOCKET, _allow_only(0, _FAMILIES, refuse)),
        (_IOCTL, _allow_only(1, _IOCTLS, _fail(errno.ENOTTY))),
        (_CLONE, [_argument(0), (_IF_ANY_BIT, 0, 1, _NEW_USER_NAMESPACE), refuse, _ALLOW]),
        (_PRCTL, [*_skip_one_if(0, (_SET_DUMPABLE,)), _ALLOW, refuse]),
        (_CLONE3, [_fail(errno.ENOSYS)]),  # its flags are out of a filter's sight
        (_FALLOCATE, [_fail(errno.EOPNOTSUPP)]),  # it fills a disk faster than the watcher looks
    ]
    if not namespaces:
        rules += [(call, [refuse]) for call in _ON_THE_HOST.values()]
        rules += [(call, [_fail(0)]) for call in _IGNORED.values()]
        rules += [(_PRLIMIT, _allow_only(0, (0,), refuse))]
        no_address = [_argument(4), (_IF_EQUAL, 0, 3, 0), _argument(4, high=True)]
        rules += [(_SENDTO, [*no_address, (_IF_EQUAL, 0, 1, 0), _ALLOW, refuse])]
        rules += [(_FCNTL, [*_skip_one_if(1, _SET_OWNER), _ALLOW, refuse])]
    if signal_only is not None:
        own = (signal_only, -signal_only & 0xFFFFFFFF)
        rules += [(call, _allow_only(0, own, refuse)) for call in _SIGNALS.values()]

    steps = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse]
    steps += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), _fail(errno.ENOSYS)]
    for call, verdict in rules:
        if (number := call[column]) is not None:
            steps += [(_IF_EQUAL, 0, len(verdict), number), *verdict]
    return b"".join(struct.pack("HBBI", *step) for step in (*steps, _ALLOW))


def _fail(code: int) -> _Step:
    return (_RETURN, 0, 0, 0x00050000 | code)


def _argument(index: int, *, high: bool = False) -> _Step:
    return (_LOAD, 0, 0, 16 + 8 * index + 4 * high)


def _skip_one_if(argument: int, values: tuple[int, ...]) -> list[_Step]:
    tests = [(_IF_EQUAL, len(values) - place, 0, value) for place, value in enumerate(values)]
    return [_argument(argument), *tests]


def _allow_only(argument: int, values: tuple[int, ...], otherwise: _Step) -> list[_Step]:
    return [*_skip_one_if(argument, values), otherwise, _ALLOW]
