from pathlib import Path
from typing import Any

import click

from instrumenter.cli.reading import database_option
from instrumenter.cli.recording_options import options_from, recording_options
from instrumenter.cli.summary import summarise
from instrumenter.errors import InstrumenterError
from instrumenter.profile.reader import FrozenProfile
from instrumenter.reports.messages import say
from instrumenter.store.history import output_of


@click.command("rerun")
@database_option
@recording_options
def command(db: Path, output: Path | None, quiet: bool, **values: Any) -> int:
    """Run a profile's command again, in the same folder.

    Options given here replace the stored ones, and an empty value, as in --only "", clears one. The new
    profile takes the old one's place, unless -o names another.
    """
    from instrumenter.recorder.launch import record_launched

    with FrozenProfile(db) as profile:
        recording = profile.recording
    if recording.attached:
        raise InstrumenterError(
            f"{db} came from attaching to a running program, which cannot be started again; "
            "use `instrument attach PID`"
        )
    if not recording.directory.is_dir():
        raise InstrumenterError(
            f"{recording.directory}, where {db} was recorded, is gone; start afresh with `instrument PROGRAM`"
        )
    output = output or output_of(db)
    options = options_from(values, recording.options)
    status = record_launched(recording.argv, options, output, directory=recording.directory, say=say)
    summarise(output, quiet)
    return status
