"""`instrument runs`: the earlier profiles that are kept."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from instrumenter.errors import ProfileError
from instrumenter.profile.reader import Profile
from instrumenter.reports import units
from instrumenter.reports.page import BLANK, Column, Page, Paragraph, Question, Table, left_out, note
from instrumenter.store.history import History


class KeptRun(NamedTuple):
    path: str
    size_bytes: int
    status: str  # that of the `run` view, or `unreadable`
    started_at: str | None = None
    wall_ns: int | None = None
    exit_code: int | None = None
    clock: str | None = None
    label: str | None = None
    command: str | None = None


def rows(db: Path, question: Question) -> Sequence[KeptRun]:
    return [_describe(path) for path in question.first(History(db).earlier())]


def page(db: Path, question: Question) -> Page:
    columns: list[Column[KeptRun]] = [
        Column("Profile", lambda row: row.path, "path"),
        Column("Began (local time)", _time_of_day),
        Column("Wall", lambda row: units.duration(row.wall_ns), rank=2),
        Column("Size", lambda row: f"{row.size_bytes / 2**20:,.1f} MB", rank=3),
        Column(
            "Status", lambda row: row.status + (f" ({row.exit_code})" if row.exit_code else ""), "name", 1
        ),
        Column(
            "Command", lambda row: (f"[{row.label}] " if row.label else "") + (row.command or ""), "prose"
        ),
    ]
    history, shown = History(db), rows(db, question)
    blocks: Page = [Table(columns, shown) if shown else Paragraph(f"No profile from before {db} is kept.")]
    blocks += left_out(len(shown), len(history.earlier()), "profile")
    if history.empty_run.is_file():
        blocks += [BLANK, note(f"The last run measured nothing. Its profile is {history.empty_run}")]
    return blocks


def _describe(path: Path) -> KeptRun:
    place = str(path), path.stat().st_size
    try:
        with Profile(path) as profile:
            run = profile.run
    except ProfileError:  # one damaged or newer profile must not hide the others
        return KeptRun(*place, "unreadable")
    return KeptRun(
        *place, run.status, run.started_at, run.wall_ns, run.exit_code, run.clock, run.label, run.command
    )


def _time_of_day(row: KeptRun) -> str:
    try:
        return f"{datetime.fromisoformat(row.started_at or '').astimezone():%Y-%m-%d %H:%M:%S}"
    except ValueError:
        return "-"
