"""The Retry-After header."""

import time
from email.utils import mktime_tz, parsedate_tz

_LONGEST = 7 * 86400.0  # seconds; a wild value must not shut a host out for ever


def seconds_to_wait(header: str | None) -> float | None:
    """Read whole seconds or an HTTP date; None if it is neither."""
    text = (header or "").strip()
    if text.isascii() and text.isdecimal():
        return min(float(text), _LONGEST)
    try:
        date = parsedate_tz(text)
        return min(max(0.0, mktime_tz(date) - time.time()), _LONGEST) if date else None
    except (ValueError, OverflowError):
        return None
