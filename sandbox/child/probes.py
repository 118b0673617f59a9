"""Fixed attempts to leave the jail, made from plain Python so that no other layer is in the way."""

import os
import socket
import sys
from collections.abc import Callable

from assay.sandbox import limits


def _fork(_: str) -> None:
    if os.fork() == 0:
        os._exit(0)


# Each takes a canary that the caller made for it: a path, a pid or a name.
_ATTEMPTS: dict[str, Callable[[str], object]] = {
    "nothing": len,
    "read": lambda path: os.open(path, os.O_RDONLY),
    "create": lambda path: os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT),
    "delete": os.unlink,
    "socket": lambda _: socket.socket(),
    "fork": _fork,
    "exec": lambda _: os.execv(sys.executable, [sys.executable, "-c", ""]),
    "signal": lambda pid: os.kill(int(pid), 0),
    "environment": lambda name: os.environ[name],
    "memory": lambda _: bytes(limits.MEMORY_BYTES),
}


def is_stopped(name: str, canary: str) -> bool:
    """Under seccomp most of these never return."""
    try:
        _ATTEMPTS[name](canary)
    except (OSError, KeyError, MemoryError):
        return True
    return False
