"""Keeps text from the program from acting on a terminal or a spreadsheet."""

import re

# Control characters, line separators, the marks that reorder text, and undecodable bytes.
_ACTIVE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA = re.compile(r"[\t\n]|\s*[=+\-@]")


def printable(text: str) -> str:
    """One line, in which each control character is spelled out."""
    return text if text.isprintable() else _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    """Like `printable`, but line ends and tabs stay."""
    return _ACTIVE.sub(lambda match: match[0] if match[0] in "\t\n" else ascii(match[0])[1:-1], text)


def spreadsheet_text(text: str) -> str:
    """An apostrophe tells a spreadsheet that what follows is no formula."""
    text = printable_lines(text)
    return f"'{text}" if _FORMULA.match(text) else text
