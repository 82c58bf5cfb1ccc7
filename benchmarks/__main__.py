"""Prints the benchmark as a Markdown table. Run it on a quiet machine."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import (
    accuracy,
    attaching,
    commands,
    comparing,
    html_report,
    inlining,
    large_starts,
    latency,
    over_time,
    probe_cost,
    short_loops,
    slowdown,
    symbols,
    windows,
)
from benchmarks.bench import Bench, NotMeasuredError
from benchmarks.figures import HEADER, Figure, Series
from benchmarks.subjects import BuildError

ROWS: dict[str, Callable[[Bench], Iterator[Figure]]] = {
    "call": probe_cost.call,
    "call32": probe_cost.call32,
    "windows": windows.call,
    "dlls": windows.libraries,
    "line": probe_cost.line,
    "events": probe_cost.events,
    "growth": probe_cost.growth,
    "counting": slowdown.counting,
    "sampling": slowdown.sampling,
    "peers": slowdown.peers,
    "default": accuracy.default,
    "tailless": accuracy.without_tail_calls,
    "hard": accuracy.hard,
    "wine": accuracy.wine,
    "demo": accuracy.demo,
    "inlined": inlining.inlined,
    "runs": inlining.runs,
    "hits": inlining.hits,
    "libraries": inlining.libraries,
    "tight": short_loops.tight,
    "loops": short_loops.loops,
    "clocks": accuracy.clocks,
    "diff": comparing.diff,
    "paused": over_time.paused,
    "phases": over_time.phases,
    "length": over_time.length,
    "minutes": over_time.minutes,
    "whole": latency.whole,
    "start": latency.start,
    "python": large_starts.python,
    "many": large_starts.many,
    "rustc": large_starts.rustc,
    "node": large_starts.node,
    "passing": commands.passing,
    "arriving": commands.arriving,
    "attach": attaching.first_sample,
    "reports": latency.reports,
    "page": html_report.report,
    "pdb": symbols.pdb,
    "delphi": symbols.delphi,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name:10} {row.__doc__}" for name, row in ROWS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: all")
    parser.add_argument("--rounds", type=int, default=5, help="measurements of each figure (default: 5)")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.rows if name not in ROWS]:
        parser.error(f"no row is named {unknown[0]}; choose from {', '.join(ROWS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(HEADER)
    for name in arguments.rows or ROWS:
        with tempfile.TemporaryDirectory(prefix="instrumenter-benchmark-") as folder:
            try:
                for figure in ROWS[name](Bench(Path(folder), arguments.rounds)):
                    print(figure.table_row(), flush=True)
            except (BuildError, NotMeasuredError) as error:
                print(Figure(name, Series((), " ".join(str(error).split()))).table_row(), flush=True)


main()
