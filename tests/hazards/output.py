"""Reads what a program says about itself, in the convention of programs/hazard.h."""

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Output:
    calls: Counter
    measured: dict[str, int]
    fixed: list[str]  # the lines that are the same in every run


def parse_output(stdout):
    output = Output(Counter(), {}, [])
    for line in stdout.splitlines():
        match line.split():
            case ["calls", name, count]:
                output.calls[name] += int(count)
            case ["measured", name, value]:
                output.measured[name] = int(value)
            case _:
                output.fixed.append(line)
    return output
