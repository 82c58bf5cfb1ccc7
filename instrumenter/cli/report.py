from functools import partial
from typing import Any

import click

from instrumenter.cli import reading
from instrumenter.profile.rows import Function
from instrumenter.reports import functions


@click.command("report")
@reading.sort_option(functions.SORTS)
@reading.thread_option
@click.option("--own", is_flag=True, help="Charge library and runtime time to the own code that called it.")
@reading.database_option
@reading.table_options
def command(own: bool, **values: Any) -> None:
    """List the functions, by self time."""
    reading.answer(
        Function._fields, partial(functions.rows, own=own), partial(functions.page, own=own), **values
    )
