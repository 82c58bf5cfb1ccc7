"""Cuts text that is too wide for its column."""

import re

from rich.cells import cell_len, set_cell_size

from instrumenter.profile.short_names import briefer, last_scope

# A tree's indent, the name, and what a report says behind it.
_PARTS = re.compile(r"( *(?:\[\d+\] )?)(.*?)((?: \((?:inlined|library|\+\d+)\))*)", re.DOTALL)


def cut_name(text: str, width: int, ellipsis: str) -> str:
    """A function's own name says most, and so does the end of a path."""
    parts = _PARTS.fullmatch(text)
    assert parts
    indent, name, remarks = parts.groups()
    remarks = remarks.replace("(inlined)", "(i)")
    room = width - len(indent) - len(remarks)
    if room < 4 * len(ellipsis):
        return cut(text.lstrip(), width, ellipsis, width // 2)
    name = next((each for each in (name, *briefer(name)) if cell_len(each) <= room), briefer(name)[-1])
    if cell_len(name) > room and (own := last_scope(name)):
        spare = room - cell_len(name[own:]) - len(f"{ellipsis}::")
        scope = set_cell_size(name, max(0, spare)).removesuffix(ellipsis)
        name = name[own:] if spare < 3 else f"{scope}{ellipsis}::{name[own:]}"
    is_path = "/" in name or "\\" in name
    return indent + cut(name, room, ellipsis, room * (2 if is_path else 1) // 3) + remarks


def first_part(code: str, width: int) -> str:
    """Of a line of source. It ends at a space or behind punctuation, unless that wastes half the row."""
    most = set_cell_size(code, width).rstrip(" ") or code[0]
    most = code[: len(most) + code.startswith(" ", len(most))]
    end = max(most.rfind(" "), *(most.rfind(each) + 1 for each in ",;(."))
    return (most[:end] if 2 * end > len(most) else most).rstrip(" ")


def cut(text: str, width: int, ellipsis: str, end: int = 0) -> str:
    """Keeps so many cells of its end."""
    if cell_len(text) <= width:
        return text
    end = max(0, min(end, width - len(ellipsis)))
    tail = set_cell_size(text[::-1], end)[::-1] if end else ""
    head = set_cell_size(text, width - len(ellipsis) - end)
    return head.removesuffix(ellipsis) + ellipsis + tail.removeprefix(ellipsis)
