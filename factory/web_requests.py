"""What the clients of outside services share."""

import re
import time
from email.utils import parsedate_to_datetime


def retry_after(header: str) -> float | None:
    """The seconds to wait, from a count of them or from an HTTP date."""
    if re.fullmatch(r"\d{1,9}(\.\d+)?", header):
        return float(header)
    try:
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0.0)
    except (ValueError, OverflowError):
        return None
