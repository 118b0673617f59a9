"""The service's log: a JSON object a line, in files that never outgrow their room."""

import json
import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from logging.handlers import RotatingFileHandler
from pathlib import Path

from assay.sandbox.bars import iso

_FILE_BYTES, _OLD_FILES = 10 * 2**20, 5


class _AsJson(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": iso(int(record.created)), "level": record.levelname.lower()}
        return json.dumps(line | {"event": record.msg} | getattr(record, "fields", {}))


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    logger = logging.getLogger(__package__)
    handler = RotatingFileHandler(folder / "trader.jsonl", "a", _FILE_BYTES, _OLD_FILES, "utf-8")
    handler.setFormatter(_AsJson())
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    with closing(handler):
        try:
            yield
        finally:
            logger.removeHandler(handler)


# A thread that outlasts the service must not print in its place.
logging.getLogger(__package__).addHandler(logging.NullHandler())
