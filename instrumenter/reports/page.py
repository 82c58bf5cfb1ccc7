"""What a report is made of, before it is fitted to a terminal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from instrumenter.reports import units

Row = TypeVar("Row")


class Styled(NamedTuple):
    text: str
    style: str


class Share(NamedTuple):
    """Shown as a percentage and a bar."""

    fraction: float
    error: float = 0  # also as a fraction


class CodeLine(NamedTuple):
    """A line of an excerpt, which is highlighted as a whole since comments and strings span lines."""

    filename: str
    lines: Sequence[str]
    position: int
    is_notable: bool = False  # it is bold, and wrapped where others are cut
    passed: int = 0  # so many characters behind its indent are on the rows above


Cell = str | Styled | Share | CodeLine


@dataclass(frozen=True)
class Column(Generic[Row]):
    title: str
    cell: Callable[[Row], Cell]
    # Figures are set to the right and never cut. Names lose their scopes and then their middle, prose
    # its end, and shares their bars.
    # A path is never cut either, since it is there to be copied.
    kind: Literal["figure", "name", "prose", "path", "share"] = "figure"
    # Where the terminal is narrow, the column of the highest rank goes first. Rank 0 always stays.
    rank: int = 0
    comfortable: int = 0  # for a name that reads well in less than the usual width
    meaning: str = ""  # said beneath the table, if the column stays


@dataclass(frozen=True)
class Table(Generic[Row]):
    columns: Sequence[Column[Row]]
    rows: Sequence[Row]
    detail: Callable[[Row], str] | None = None  # shown whole, under the row


@dataclass(frozen=True)
class Paragraph:
    text: str
    style: str = ""
    wrap: bool = True  # a command is left on one line, to be copied


Page = list[Paragraph | Table[Any]]
BLANK = Paragraph("")


@dataclass(frozen=True)
class Question:
    """What the user asked of a report."""

    target: str | None = None
    thread: tuple[int, ...] | None = None
    sort: str | None = None
    limit: int | None = None  # 0 for everything; None for the report's own choice

    def first(self, rows: Sequence[Row], default: int = 0) -> Sequence[Row]:
        return rows[: (default if self.limit is None else self.limit) or None]


def filled(page: Page) -> Page:
    """With every cell worked out, so that the profile can be closed before the page is shown."""

    def fill(table: Table[Any]) -> Table[int]:
        columns = [replace(each, cell=[*map(each.cell, table.rows)].__getitem__) for each in table.columns]
        details = table.detail and [*map(table.detail, table.rows)].__getitem__
        return Table(columns, range(len(table.rows)), details)

    return [block if isinstance(block, Paragraph) else fill(block) for block in page]


def heading(text: str) -> Paragraph:
    return Paragraph(text, "bold")


def note(text: str) -> Paragraph:
    return Paragraph(text, "dim")


def warning(text: str) -> Paragraph:
    return Paragraph(text, "yellow")


def left_out(shown: int, total: int, noun: str) -> list[Paragraph]:
    rest = total - shown
    return [note(f"{units.counted(rest, f'more {noun}')}; --limit 0 shows all.")] if rest > 0 else []
