"""A record is what one JSON object of an answer holds."""

from typing import Any

Record = dict[str, Any]
