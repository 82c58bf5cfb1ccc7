"""Syntax colours, from the terminal's own palette so that they suit a light or a dark background."""

from collections.abc import Sequence
from pathlib import PurePath

from rich.segment import Segment
from rich.syntax import Syntax

from instrumenter.reports.text import printable

# Pygments' own guess from a file name loads every lexer that claims the suffix.
_LANGUAGES = {".rs": "rust", ".zig": "zig", ".s": "gas", ".asm": "nasm"} | dict.fromkeys(
    (".pas", ".pp", ".dpr", ".lpr", ".inc"), "delphi"
)


def highlight(filename: str, lines: Sequence[str]) -> list[list[Segment]]:
    code = "\n".join(printable(line.expandtabs(4)) for line in lines) + "\n"
    syntax = Syntax(code, _LANGUAGES.get(PurePath(filename).suffix.lower(), "cpp"), theme="ansi_dark")
    theme = Syntax.get_theme("ansi_dark")
    assert syntax.lexer is not None
    highlighted: list[list[Segment]] = [[]]
    for _, token, text in syntax.lexer.get_tokens_unprocessed(code):
        for number, part in enumerate(text.split("\n")):
            if number:
                highlighted.append([])
            highlighted[-1].append(Segment(part, theme.get_style_for_token(token)))
    return highlighted + [[] for _ in range(len(lines) - len(highlighted))]
