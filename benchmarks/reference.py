"""Where perf finds the time of the untouched program, in terms of the user's own functions and lines."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePath

from benchmarks.bench import Bench
from benchmarks.contestants import PERF
from benchmarks.subjects import STORE, WORKLOADS

Shares = dict[Hashable, float]
Place = tuple[str, int]  # a file's name and a line. A function goes by the line that declares it.

# With the kernel's time, where that is allowed, since a function's CPU time includes it.
_WITH_STACKS = (*PERF[:-3], "cpu-clock", "-F", "5000", "--call-graph", "dwarf,4096")


@dataclass(frozen=True)
class Reference:
    """Each sample goes to its innermost frame that is the user's own."""

    compiled_functions: Shares  # leaving out the frames of inlined code
    source_functions: Shares
    lines: Shares
    library_lines: Shares  # the part of each line's share that lies in other modules


def shares(weights: Iterable[tuple[Hashable, float]]) -> Shares:
    sums: Shares = {}
    for key, weight in weights:
        sums[key] = sums.get(key, 0) + weight
    total = sum(sums.values())
    return {key: weight / total for key, weight in sums.items()}


def agreement(one: Shares, other: Shares) -> float:
    return sum(min(share, other.get(key, 0)) for key, share in one.items())


def _stacks(bench: Bench, command: list[str]) -> list[tuple[list[int], bool]]:
    """Each sample's addresses in the program's own file, innermost first, and whether it lies in another."""
    bench.run(*_WITH_STACKS, *command)
    listing = bench.run("perf", "script", "-i", "perf.data", "--fields", "ip,dso", "--no-inline").stdout
    headers = bench.run("readelf", "--program-headers", "--wide", command[0]).stdout
    offset, address = (int(each, 16) for each in re.findall(r"LOAD +(\w+) (\w+) .* R E ", headers)[0])
    frame = re.compile(rf"(\w+) \({re.escape(command[0])}\)$", re.M)
    return [
        ([int(each, 16) - offset + address for each in frame.findall(text)], not frame.match(text.lstrip()))
        for text in listing.split("\n\n")
    ]


def _frames(program: Path, addresses: Iterable[int]) -> dict[int, list[tuple[Place, Place] | None]]:
    """The function and the line of each frame at each address, innermost first. None for foreign code."""

    def own(frame: dict[str, str]) -> tuple[Place, Place] | None:
        if not frame["FileName"].startswith((str(STORE), str(WORKLOADS))):
            return None
        name = PurePath(frame["FileName"]).name
        return (name, int(frame["StartLine"])), (name, int(frame["Line"]))

    command = ["llvm-symbolizer", "--output-style=JSON", f"--obj={program}"]
    done = subprocess.run(
        command, input="\n".join(map(hex, addresses)), capture_output=True, text=True, check=True
    )
    answers = map(json.loads, done.stdout.splitlines())
    return {int(answer["Address"], 16): list(map(own, answer["Symbol"])) for answer in answers}


def perf_reference(bench: Bench, command: list[str]) -> Reference:
    stacks = _stacks(bench, command)
    frames = _frames(Path(command[0]), {address for stack, _ in stacks for address in stack})
    compiled, source, lines, library = (Counter[Place]() for _ in range(4))
    for stack, is_in_library in stacks:
        if outer := next(filter(None, (frames[address][-1] for address in stack)), None):
            compiled[outer[0]] += 1
        if inner := next((frame for address in stack for frame in frames[address] if frame), None):
            source[inner[0]] += 1
            lines[inner[1]] += 1
            library[inner[1]] += is_in_library
    in_library: Shares = {line: count / lines.total() for line, count in library.items()}
    return Reference(shares(compiled.items()), shares(source.items()), shares(lines.items()), in_library)
