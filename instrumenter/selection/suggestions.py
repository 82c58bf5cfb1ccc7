"""Words for a pattern that matched nothing."""

import difflib
import re
from collections.abc import Iterable

from instrumenter.selection.patterns import FilePattern, FunctionPattern, Pattern

_SHOWN = 3
# Comparing is slow, so a cheap measure first narrows a large program's names down to this many.
_COMPARED = 300
_CLOSE_ENOUGH = 0.6


def describe_unmatched(pattern: Pattern, names: Iterable[str], among: str = "") -> str:
    is_function = isinstance(pattern, FunctionPattern)
    thing = "function" if is_function else "source file" if isinstance(pattern, FilePattern) else "module"
    message = f'no {thing}{among} matches "{pattern.text}" ({pattern.option})'
    nearest = nearest_names(pattern.text, names, r"::|\." if is_function else r"[/\\]")
    return f"{message}; did you mean {' or '.join(nearest)}?" if nearest else message


def nearest_names(typed: str, names: Iterable[str], separator: str) -> list[str]:
    """Each name is compared by as many of its last parts as were typed."""
    parts = [part for part in re.split(separator, typed.replace("*", "").lower()) if part]
    if not parts:
        return []
    is_path = "/" in separator
    wanted = " ".join(parts)
    shown_by_tail: dict[str, str] = {}
    for name in sorted(names, key=lambda name: (len(name), name)):
        tail = re.split(separator, name)[-len(parts) :]
        shown_by_tail.setdefault(" ".join(tail).lower(), "/".join(tail) if is_path else name)
    pairs = {wanted[index : index + 2] for index in range(len(wanted))}
    likely = sorted(shown_by_tail, key=lambda tail: -sum(pair in tail for pair in pairs))[:_COMPARED]
    scores = {tail: _similarity(wanted, tail) for tail in likely}
    floor = max(_CLOSE_ENOUGH, max(scores.values(), default=0) - 0.1)
    best = sorted(likely, key=lambda tail: -scores[tail])[:_SHOWN]
    return [shown_by_tail[tail] for tail in best if scores[tail] >= floor]


def _similarity(wanted: str, name: str) -> float:
    ratio = difflib.SequenceMatcher(None, wanted, name).ratio()
    last = difflib.SequenceMatcher(None, wanted.rpartition(" ")[2], name.rpartition(" ")[2]).ratio()
    return max(ratio, 0.9 * last, _CLOSE_ENOUGH + ratio / 4 if wanted in name else 0)
