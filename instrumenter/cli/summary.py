"""What the commands that record print when they are done."""

from pathlib import Path

from instrumenter.log import ignoring, step


def summarise(output: Path, quiet: bool) -> None:
    """Print the run's summary. Whether it can be written has no bearing on the program's status."""
    if not quiet:
        from instrumenter.reports.summary import print_summary
        from instrumenter.store.empty_runs import own_profile

        with ignoring(OSError, doing="printing the summary"), step("print the summary"):
            print_summary(own_profile(output))
