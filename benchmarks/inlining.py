"""How true the figures of inlined functions and library calls are."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from benchmarks import subjects
from benchmarks.accuracy import one, our_shares, over_rounds
from benchmarks.bench import Bench
from benchmarks.contestants import instrument, query
from benchmarks.figures import Figure
from benchmarks.reference import Shares, agreement, perf_reference

_LIBRARY_FUNCTIONS = ("memcpy", "snprintf", "malloc", "pow")


class Counts(NamedTuple):
    """Of the inlined functions that ran."""

    ran: int
    exact: int
    marked: int
    wrong_unmarked: int


def _rows(profile: Path, sql: str) -> list[tuple[str, int, int, int]]:
    with closing(sqlite3.connect(profile)) as connection:
        return connection.execute(sql).fetchall()


def compare_counts(unoptimised: Path, optimised: Path) -> Counts:
    """For two profiles of the same run. A function goes by its file and name."""
    sql = """SELECT filename || ' ' || f.name, sum(calls + inlined_calls), max(inlined_calls_in_doubt),
                    max(also_inlined OR only_inlined)
             FROM functions f JOIN function USING (id) WHERE filename NOT NULL GROUP BY 1"""
    truth = {name: calls for name, calls, _, _ in _rows(unoptimised, sql)}
    found = [
        (calls == truth[name], is_marked)
        for name, calls, is_marked, is_inlined in _rows(optimised, sql)
        if is_inlined and truth.get(name)
    ]
    exact, marked = map(sum, zip(*found, strict=True))
    return Counts(len(found), exact, marked, found.count((False, False)))


def runs(bench: Bench) -> Iterator[Figure]:
    """Lua's calls and inlined runs at -O2, against its calls at -O0."""
    _, *arguments = subjects.lua_command(2)
    for compiler in ("gcc", "clang"):
        for level in ("0", "2"):
            bench.run(
                *instrument(f"--clock none -o O{level}.db"), str(subjects.lua(compiler, level)), *arguments
            )
        counts = compare_counts(bench.folder / "O0.db", bench.folder / "O2.db")
        label = f"{compiler}, of {counts.ran} inlined functions that ran:"
        yield one(f"{label} exact", counts.exact / counts.ran, at_least=0.9)
        yield one(f"{label} marked as in doubt", counts.marked / counts.ran)
        yield one(f"{label} wrong without a mark", counts.wrong_unmarked / counts.ran, at_most=0.02)


def hits(bench: Bench) -> Iterator[Figure]:
    """Lua's line hits at -O2, against those at -O0, on the lines that ran and have code in both."""
    _, *arguments = subjects.lua_command(2)

    def by_line(compiler: str, level: str) -> dict[tuple[str, int], int]:
        bench.run(*instrument("--clock none --lines"), str(subjects.lua(compiler, level)), *arguments)
        rows = query(bench, "SELECT filename, line, sum(hits) FROM lines GROUP BY 1, 2")
        return {(filename, line): count for filename, line, count in rows}

    for compiler in ("gcc", "clang"):
        truth, found = by_line(compiler, "0"), by_line(compiler, "2")
        ratios = [count / truth[line] for line, count in found.items() if truth.get(line)]
        label = f"{compiler}, of {len(ratios):,} lines:"
        yield one(f"{label} equal", ratios.count(1) / len(ratios))
        yield one(f"{label} shown as never run", ratios.count(0) / len(ratios))
        yield one(f"{label} over twice the truth", sum(each > 2 for each in ratios) / len(ratios))


def _top(found: Shares, count: int) -> set[object]:
    return {key for key, _ in Counter(found).most_common(count)}


def inlined(bench: Bench) -> Iterator[Figure]:
    """A program on nlohmann-json, nearly all of it inlined: the top functions and line against perf's."""
    command = [str(subjects.workload("invoices.cpp"))]

    def one_round() -> Iterator[Figure]:
        perf = perf_reference(bench, command)
        bench.run(*instrument("--lines"), *command)
        functions, lines = our_shares(bench, "functions"), our_shares(bench, "lines")
        shared = _top(functions, 3) & _top(perf.source_functions, 3)
        yield one("of perf's top three functions", len(shared), at_least=3)
        yield one("perf's top line", _top(lines, 1) == _top(perf.lines, 1), at_least=1)
        yield one("by source function", agreement(functions, perf.source_functions), at_least=0.85)
        yield one("by line", agreement(lines, perf.lines), at_least=0.72)

    yield from over_rounds(bench, "nlohmann-json", one_round)


def libraries(bench: Bench) -> Iterator[Figure]:
    """The shares of four library calls, less perf's. Each is alone on its line."""
    program = subjects.workload("conversions.c", "-lm")

    def one_round() -> Iterator[Figure]:
        perf = perf_reference(bench, [str(program)])
        bench.run(*instrument(), str(program))
        whole = query(bench, "SELECT sum(self_ns) FROM functions")[0][0]
        for name in _LIBRARY_FUNCTIONS:
            sql = "SELECT filename, line, total_ns FROM library_calls WHERE callee = ?"
            ((filename, line, ns),) = query(bench, sql, name)
            difference = ns / whole - perf.library_lines.get((filename, line), 0)
            yield one(f"{name}, less perf's share", difference, at_least=-0.05, at_most=0.05)

    yield from over_rounds(bench, "Library calls", one_round)
