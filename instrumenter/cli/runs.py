from pathlib import Path

import click

from instrumenter.cli import reading
from instrumenter.reports import runs
from instrumenter.reports.page import Question


@click.command("runs")
@reading.database_option
@reading.table_options
def command(db: Path, format: str, limit: int | None) -> None:
    """List the earlier profiles that are kept, newest first."""
    question = Question(limit=limit)
    if format == "table":
        reading.print_page(runs.page(db, question))
    else:
        reading.print_rows(format, runs.KeptRun._fields, runs.rows(db, question))
