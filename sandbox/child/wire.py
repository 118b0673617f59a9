"""The child's end of the socket. It trusts the parent, and leaves when the parent does."""

import json
import os
from typing import Any

from assay.sandbox.frames import HEADER, Kind, frame


def read_exactly(fd: int, size: int) -> bytes:
    parts = []
    while size:
        if not (part := os.read(fd, size)):
            os._exit(0)
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def receive(fd: int) -> tuple[int, bytes]:
    kind, size = HEADER.unpack(read_exactly(fd, HEADER.size))
    return kind, read_exactly(fd, size)


def send(fd: int, kind: Kind, payload: bytes = b"") -> None:
    rest = memoryview(frame(kind, payload))
    while rest:
        rest = rest[os.write(fd, rest) :]


def send_json(fd: int, kind: Kind, value: Any) -> None:
    send(fd, kind, json.dumps(value, ensure_ascii=False).encode(errors="replace"))
