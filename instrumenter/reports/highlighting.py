"""Syntax colours, from the terminal's own palette so that they suit a light or a dark background."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath

from rich.segment import Segment
from rich.syntax import Syntax

from instrumenter.reports.text import printable

_THEME = Syntax.get_theme("ansi_dark")
# Pygments' own guess from a file name loads every lexer that claims the suffix.
_LANGUAGES = {".rs": "rust", ".zig": "zig", ".s": "gas", ".asm": "nasm"} | dict.fromkeys(
    (".pas", ".pp", ".dpr", ".lpr", ".inc"), "delphi"
)


def highlight(filename: str, lines: Sequence[str]) -> list[list[Segment]]:
    code = "\n".join(printable(line.expandtabs(4)) for line in lines) + "\n"
    lexer = Syntax("", _LANGUAGES.get(PurePath(filename).suffix.lower(), "cpp"), theme=_THEME).lexer
    assert lexer is not None
    highlighted: list[list[Segment]] = [[]]
    tokens = lexer.get_tokens_unprocessed(code)
    for style, alike in groupby(tokens, lambda token: _THEME.get_style_for_token(token[1])):
        for number, part in enumerate("".join([text for _, _, text in alike]).split("\n")):
            if number:
                highlighted.append([])
            highlighted[-1].append(Segment(part, style))
    return highlighted + [[] for _ in range(len(lines) - len(highlighted))]
