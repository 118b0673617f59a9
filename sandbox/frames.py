"""The wire between the parent and a child: a nine-byte header, then JSON or packed numbers."""

import struct
from enum import IntEnum

HEADER = struct.Struct("<BQ")
# In lock-step the target stands where other frames have their length, so a reply is one read.
TARGET = struct.Struct("<Bd")

# Batch mode sends bars unframed, this many at a time: few enough for memory to be reused.
BLOCK_BARS = 8192

# What the parent asks of the zygote, and its answer: a pid, or a wait status.
REQUEST = struct.Struct("<cq")
ANSWER = struct.Struct("<q")
FORK, KILL, REAP = b"F", b"K", b"R"


class Kind(IntEnum):
    # From the parent
    INSPECT = 1
    LOAD = 2
    BATCH = 3
    LOCK_STEP = 6
    PROBE = 7
    DISSECT = 8
    LOCATE = 9
    # From the child
    INSPECTED = 11
    LOADED = 12
    CHANGES = 13
    PRINTED = 14
    TARGET = 15
    BUSY = 16
    FAULT = 17
    PROBED = 18
    DISSECTED = 19


def frame(kind: Kind, payload: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(payload)) + payload
