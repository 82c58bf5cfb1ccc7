from typing import Any

import click

from instrumenter.cli import reading
from instrumenter.profile.rows import Skipped
from instrumenter.reports import skipped


@click.command("skipped")
@reading.database_option
@reading.table_options
def command(**values: Any) -> None:
    """List the selected functions that were not measured, and why."""
    reading.answer(Skipped._fields, skipped.rows, skipped.page, **values)
