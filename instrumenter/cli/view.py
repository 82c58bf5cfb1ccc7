import webbrowser
from collections.abc import Iterator
from pathlib import Path

import click

from instrumenter.cli import reading
from instrumenter.comparison.profiles import compare_profiles
from instrumenter.errors import ProfileError
from instrumenter.exports import destination
from instrumenter.exports.html import page
from instrumenter.profile.reader import FrozenProfile
from instrumenter.reports.messages import say


def comparison_options(command: reading.Command) -> reading.Command:
    against = click.option(
        "--against",
        type=reading.PROFILE_PATH,
        metavar="OLD",
        help="Also show what changed since this profile.",
    )
    return against(reading.force_option(command))


def report(profile: FrozenProfile, against: Path | None, force: bool) -> Iterator[bytes]:
    if against is None:
        if force:
            raise click.UsageError("--force needs --against")
        return page.chunks(profile)
    with FrozenProfile(against) as old:
        return page.chunks(profile, compare_profiles(old, profile, lines=True, force=force))


@click.command("view")
@click.option(
    "-o",
    "--output",
    type=reading.PROFILE_PATH,
    metavar="FILE",
    help="Where to save the page (beside the profile, as profile.html).",
)
@comparison_options
@reading.database_option
def command(output: Path | None, against: Path | None, force: bool, db: Path) -> None:
    """Open the HTML report in a browser."""
    with FrozenProfile(db) as profile:
        reading.warn_if_not_last_run(db)
        if output is None:
            # Not in a temporary folder, which a browser in a snap or flatpak cannot read.
            output = db.with_suffix(".html")
            if output.exists() and not destination.begins_with(output, page.HEADER):
                raise ProfileError(
                    f"{output} is not a report, and is left alone; choose another file with -o"
                )
        destination.save(report(profile, against, force), output)
    address = output.resolve().as_uri()
    say(f"the report is at {address}")
    if not webbrowser.open(address):
        say("found no browser to open it in; set BROWSER, or copy the file to a machine that has one")
