import click

from instrumenter.reports.messages import say


@click.command("detach")
@click.argument("pid", type=click.IntRange(1, 2**31 - 1))
def command(pid: int) -> None:
    """Remove the probes that a killed profiler left in a process and its forked children."""
    from instrumenter.recorder.attach import detach

    count = detach(pid)
    say(
        f"removed the probes from {count} process{'es' * (count > 1)}"
        if count
        else f"process {pid} has no probes"
    )
