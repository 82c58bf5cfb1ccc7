"""Lengths of time as users type them."""

import re

_NS_PER_UNIT = {
    "ns": 1,
    "us": 10**3,
    "µs": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_DURATION = re.compile(r"(\d{1,12}\.?\d*|\.\d+) ?([a-zµ]+)")


def parse_duration_ns(text: str) -> int | None:
    """The nanoseconds in "500us" or "1.5 s"; None for anything but a number and a unit."""
    match = _DURATION.fullmatch(text.strip().lower())
    if match is None or match[2] not in _NS_PER_UNIT:
        return None
    return round(float(match[1]) * _NS_PER_UNIT[match[2]])
