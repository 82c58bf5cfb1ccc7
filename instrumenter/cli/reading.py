"""The options and output of the commands that read a profile."""

import io
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from instrumenter.cli import completion
from instrumenter.durations import parse_duration_ns
from instrumenter.profile.period import Period
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.threads import find_threads
from instrumenter.reports.formats import write_csv, write_json
from instrumenter.reports.messages import say
from instrumenter.reports.page import Page, Question, filled
from instrumenter.store.history import History

Command = TypeVar("Command", bound=Callable[..., Any])

PROFILE_PATH = click.Path(path_type=Path, readable=False)

database_option = click.option(
    "--db", type=PROFILE_PATH, default="profile.db", metavar="FILE", help="The profile to read (profile.db)."
)
force_option = click.option(
    "--force", is_flag=True, help="Compare even if the clocks, selections or --lines differ."
)
thread_option = click.option(
    "--thread", metavar="ID|NAME", shell_complete=completion.threads, help="One thread, or all of that name."
)


def _instant(_: click.Context, __: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    for spelling in (text, f"{text}s"):
        if (ns := parse_duration_ns(spelling)) is not None:
            return ns
    raise click.BadParameter(f"{text!r} is not a time since the run's start, such as 2.5 or 500ms")


def range_options(command: Command) -> Command:
    start = click.option(
        "--from", "from_ns", metavar="TIME", callback=_instant, help="Only from this far into the run."
    )
    return start(
        click.option("--to", "to_ns", metavar="TIME", callback=_instant, help="Only up to then.")(command)
    )


def _one_phase(_: click.Context, __: click.Parameter, names: tuple[str, ...]) -> str | None:
    if len(names) > 1:
        raise click.BadParameter(
            "give one name or glob; `instrument diff` holds two phases against each other"
        )
    return names[0] if names else None


def period_options(command: Command) -> Command:
    phase = click.option(
        "--phase",
        metavar="NAME",
        multiple=True,
        callback=_one_phase,
        shell_complete=completion.phases,
        help="One phase alone.",
    )
    return phase(range_options(command))


def table_options(command: Command) -> Command:
    limit = click.option("--limit", type=click.IntRange(0), metavar="N", help="At most N rows; 0 for all.")
    format = click.option(
        "--format",
        type=click.Choice(["table", "csv", "json"], case_sensitive=False),
        default="table",
        help="csv and json give every row, in nanoseconds.",
    )
    return format(limit(command))


class _Sort(click.Choice[str]):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        """A view's column name, such as self_ns, does as well as the short one."""
        return super().convert(value.removesuffix("_ns"), param, ctx)


def sort_option(keys: Sequence[str]) -> Callable[[Command], Command]:
    return click.option("--sort", type=_Sort(keys, case_sensitive=False), help="The order of the rows.")


def answer(
    columns: Sequence[str],
    rows: Callable[[FrozenProfile, Question], Sequence[Sequence[object]]],
    page: Callable[[FrozenProfile, Question], Page],
    *,
    db: Path,
    format: str,
    limit: int | None,
    target: str | None = None,
    thread: str | None = None,
    sort: str | None = None,
    **period: Any,
) -> None:
    """Print a report. The profile is closed first, so that a pager holds up no recording."""
    with FrozenProfile(db, Period(**period), thread) as profile:
        warn_if_not_last_run(db)
        thread_ids = None if thread is None else find_threads(profile.threads(), thread)
        question = Question(target, thread_ids, sort, limit)
        blocks = filled(page(profile, question)) if format == "table" else []
        records = [] if format == "table" else rows(profile, question)
    if format == "table":
        print_page(blocks)
    else:
        print_rows(format, columns, records)


def warn_if_not_last_run(db: Path) -> None:
    if os.path.isfile(empty_run := History(db).empty_run):
        say(f"{db} is from before the last run, which measured nothing; that run's profile is {empty_run}")


def print_page(page: Page) -> None:
    from instrumenter.reports.terminal import show  # csv and json need not wait for Rich

    show(page, sys.stdout)


def print_rows(format: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    (write_csv if format == "csv" else write_json)(columns, rows, sys.stdout)
