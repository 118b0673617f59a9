"""The two ways in which bars reach the loop and targets leave it."""

import os
import struct
from array import array
from collections.abc import Iterator
from itertools import repeat
from operator import length_hint
from typing import Any

from assay.sandbox.catalogue import CLOCK_FIELDS
from assay.sandbox.child import wire
from assay.sandbox.child.loop import Rows, Targets
from assay.sandbox.frames import BLOCK_BARS, TARGET, Kind


def _type_codes(columns: list[str]) -> str:
    return "".join("q" if name in CLOCK_FIELDS else "d" for name in columns)


class Batch:
    """Bars come in blocks, column by column. The changes of target go back after each block."""

    def __init__(self, fd: int, columns: list[str], bars: range, targets: Targets) -> None:
        self._fd, self._codes, self._bars, self._targets = fd, _type_codes(columns), bars, targets
        self._stop = bars.start
        self._left: Iterator[None] = repeat(None, 0)

    def current_bar(self) -> int:
        return self._stop - 1 - length_hint(self._left)

    def blocks(self) -> Iterator[Rows]:
        while count := min(BLOCK_BARS, self._bars.stop - self._stop):
            columns: list[array[Any]] = [
                array(code, wire.read_exactly(self._fd, 8 * count)) for code in self._codes
            ]
            self._stop, self._left = self._stop + count, repeat(None, count)
            yield zip(self._left, *columns, strict=False)
            bars, values = self._targets.bars, self._targets.values
            wire.send(self._fd, Kind.CHANGES, bars.tobytes() + values.tobytes())
            del bars[:], values[:]


class LockStep:
    """One bar comes, and the next is not sent until its target has gone back."""

    def __init__(self, fd: int, columns: list[str], bars: range, targets: Targets) -> None:
        self._fd, self._targets = fd, targets
        self._row = struct.Struct("<q" + _type_codes(columns))
        self._bar = bars.start

    def current_bar(self) -> int:
        return self._bar

    def blocks(self) -> Iterator[Rows]:
        yield self._rows()

    def _rows(self) -> Rows:
        fd, size, unpack, targets = self._fd, self._row.size, self._row.unpack, self._targets
        said, reply = 0.0, TARGET.pack(Kind.TARGET, 0.0)
        while True:
            data = os.read(fd, size)
            if len(data) < size:
                data += wire.read_exactly(fd, size - len(data))
            row = unpack(data)
            self._bar = row[0]
            yield row
            if targets.latest != said:
                said = targets.latest
                reply = TARGET.pack(Kind.TARGET, said)
                del targets.bars[:], targets.values[:]
            os.write(fd, reply)
