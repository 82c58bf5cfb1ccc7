from typing import Any

import click

from instrumenter.cli import reading
from instrumenter.profile.rows import Thread
from instrumenter.reports import threads


@click.command("threads")
@reading.sort_option(threads.SORTS)
@reading.database_option
@reading.table_options
def command(**values: Any) -> None:
    """List the threads, with their wall and CPU time."""
    reading.answer(Thread._fields, threads.rows, threads.page, **values)
