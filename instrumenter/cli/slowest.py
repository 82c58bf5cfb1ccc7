from typing import Any

import click

from instrumenter.cli import reading
from instrumenter.profile.rows import SlowCall
from instrumenter.reports import slowest


@click.command("slowest")
@click.argument("target", required=False, metavar="[FUNCTION]")
@reading.thread_option
@reading.database_option
@reading.table_options
def command(**values: Any) -> None:
    """List the longest single calls, with stack and time of day."""
    reading.answer(SlowCall._fields, slowest.rows, slowest.page, **values)
