"""`instrument runs`: the earlier profiles that are kept."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from instrumenter import schemas
from instrumenter.profile.reader import Profile
from instrumenter.reports import units
from instrumenter.reports.page import Column, Page, Paragraph, Question, Table


class KeptRun(NamedTuple):
    path: str
    started_at: str | None
    wall_ns: int | None
    command: str


def rows(db: Path, question: Question) -> Sequence[KeptRun]:
    return question.first([_describe(path) for path in [schemas.earlier_path(db)] if path.is_file()])


def page(db: Path, question: Question) -> Page:
    columns: list[Column[KeptRun]] = [
        Column("Profile", lambda row: row.path, "name"),
        Column("Started", lambda row: row.started_at or ""),
        Column("Wall", lambda row: units.duration(row.wall_ns)),
        Column("Command", lambda row: row.command, "prose"),
    ]
    kept = rows(db, question)
    return [Table(columns, kept) if kept else Paragraph(f"No profile from before {db} is kept.")]


def _describe(path: Path) -> KeptRun:
    with Profile(path) as profile:
        run = profile.run
    return KeptRun(str(path), run.started_at, run.wall_ns, run.command)
