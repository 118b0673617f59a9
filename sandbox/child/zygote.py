"""Fork one child for each source. This process never sees a source, a price or a secret."""

import gc
import os
import signal
import socket
import unicodedata  # noqa: F401 - a child's parser needs it for names in other scripts
import warnings
from typing import Any

from assay.sandbox.child import confinement, watchdog, worker
from assay.sandbox.frames import ANSWER, FORK, REAP, REQUEST


def serve(control_fd: int) -> None:
    """Answer the parent until it goes away, then end every child that is left."""
    warnings.simplefilter("ignore")
    # Moved to the lowest free descriptor, so that a child knows how few it has to close.
    control = socket.socket(fileno=os.dup(control_fd))
    os.close(control_fd)
    rules = confinement.system_call_filter()
    if not confinement.kills_forbidden_calls(rules):
        rules = None
    gc.collect()
    gc.freeze()  # A collection in a child would otherwise copy every page that it touches.

    children: set[int] = set()
    try:
        control.sendall(ANSWER.pack(rules is not None))
        while True:
            request, fds, _, _ = socket.recv_fds(control, REQUEST.size, 1)
            if not request:
                break
            command, number = REQUEST.unpack(request)
            if command == FORK:
                pid = _fork(fds[0], number, rules)
                children.add(pid)
                control.sendall(ANSWER.pack(pid))
            else:
                children.remove(number)
                status = _end(number)
                if command == REAP:
                    control.sendall(ANSWER.pack(status))
    except ConnectionError:
        pass  # The parent was killed before it had read an answer.
    finally:
        for pid in children:
            _end(pid)


def _fork(fd: int, cpu_seconds: int, rules: Any) -> int:
    if (pid := os.fork()) == 0:
        try:
            guard = watchdog.Watchdog(fd)
            confinement.confine(fd, cpu_seconds, rules)
            worker.work(fd, guard)
        finally:
            os._exit(0)
    os.close(fd)
    return pid


def _end(pid: int) -> int:
    """A child is waited for here alone, so its pid cannot have passed to another process."""
    os.kill(pid, signal.SIGKILL)
    return os.waitpid(pid, 0)[1]
