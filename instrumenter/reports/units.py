"""Figures as people read them."""

_NOT_MEASURED = "-"


def duration(ns: float | None) -> str:
    """Three significant digits, in the unit that suits."""
    if ns is None:
        return _NOT_MEASURED
    if ns == 0:
        return "0"
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        value = ns / size
        if abs(value) >= 0.9995:
            decimals = 2 if abs(value) < 9.995 else 1 if abs(value) < 99.95 else 0
            return f"{value:,.{decimals}f} {unit}"
    return f"{ns:.0f} ns"


def count(number: int | None) -> str:
    return _NOT_MEASURED if number is None else f"{number:,}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(part: int | None, whole: int) -> float:
    return min(1.0, max(0.0, (part or 0) / whole)) if whole > 0 else 0.0


def place(filename: str | None, line: int | None) -> str:
    return f"{filename}:{line}" if filename and line else filename or ""
