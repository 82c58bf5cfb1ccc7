"""Writes profiles with chosen figures, for the cases that no real run gives on demand."""

import itertools
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from instrumenter.arrays import NULL
from instrumenter.options import Options
from instrumenter.store.output import ProfileFile
from instrumenter.symbols.model import Function, Piece, SourceLine
from tests.profiling import Profile

US, MS = 10**3, 10**6
STARTED_AT = "2024-03-01T12:00:00+00:00"


def rows(*values):
    return np.array(values, dtype=np.int64)


def create(path, clock="tsc", argv=("app",), system="linux", attached=False, **options):
    chosen = {"sample": True} if clock == "sample" else {"clock": clock}
    return ProfileFile(path).create(
        argv,
        path.parent,
        Options(**chosen, **options),
        system=system,
        attached=attached,
    )


def function(name, file="main.c", line=1, address=0, signature=None, **more):
    return Function(
        name, signature or f"{name}()", file, line, (Piece(address, address + 1, "main"),), **more
    )


@dataclass
class Node:
    """A node of the call tree. `lines` maps a line's number to its hits and self time."""

    name: str
    self_ns: int
    children: list = field(default_factory=list)
    calls: int = 1
    wait_ns: int = 0
    overhead_ns: int = 0
    own: bool = True
    file: str = "main.c"
    line: int = 1
    signature: str | None = None
    lines: dict = field(default_factory=dict)
    also_inlined: bool = False
    cut: bool = False
    unprobed: bool = False
    shortest_ns: int | None = None
    median_ns: int | None = None

    @property
    def total_ns(self):
        return self.self_ns + sum(child.total_ns for child in self.children)


def write(path, *threads, off_cpu_ns=0, unmeasured_ns=0, repeats=(), status="complete", **how):
    """A profile with a thread for each list of roots. `repeats` holds each run's self times, by name."""
    writer = create(path, **how)
    ids = {}
    totals = defaultdict(lambda: np.zeros(5, dtype=np.int64))
    quantiles = {}
    tables = defaultdict(list)
    node_ids = itertools.count(1)

    def visit(thread, node, depth, parent, caller):
        address = hash((node.file, node.line, node.signature))
        described = function(
            node.name, node.file, node.line, address, node.signature, also_inlined=node.also_inlined
        )
        id = ids[node.name] = writer.catalog.function_id(None, described, measured=True, own=node.own)
        number = next(node_ids)
        figures = [node.calls, node.self_ns, node.total_ns, node.wait_ns]
        each = node.total_ns // max(1, node.calls)
        quantiles[id] = [node.shortest_ns or each, node.median_ns or each]
        for key in ((thread, id), (0, id)):
            totals[key] += [*figures, node.overhead_ns]
        tables["tree_node"].append([number, parent, thread, depth, id, *figures])
        if node.calls:
            tables["slow_call"].append([thread, id, number, number, 1000 + number * MS, each])
        if caller:
            site = writer.catalog.call_site_id(caller, SourceLine(node.file, 100 + depth))
            tables["call_total"].append([thread, site, id, node.calls, node.total_ns])
        for line, (hits, ns) in node.lines.items():
            line_id = writer.catalog.line_id(id, SourceLine(node.file, line))
            tables["line_total"].append([thread, line_id, hits, ns, ns, 0, 0, NULL])
        writer.mark_cut_at_tail_call([id] * node.cut)
        if node.unprobed:
            writer.mark_not_measured([id])
            writer.skip(node.name, node.file, "no room for its code")
        for child in node.children:
            visit(thread, child, depth + 1, number, id)

    walls = [unmeasured_ns + sum(root.total_ns for root in roots) for roots in threads]
    for thread, (roots, wall) in enumerate(zip(threads, walls, strict=True), 1):
        writer.put_thread(thread, 77, 76 + thread, f"worker{thread}", wall, wall - off_cpu_ns)
        for root in roots:
            visit(thread, root, 0, -1, None)
    for (thread, id), figures in totals.items():
        longest = figures[2] // max(1, figures[0])
        tables["function_total"].append(
            [thread, id, *figures, *quantiles[id], longest, longest, NULL, NULL, NULL]
        )
    for run, times in enumerate(repeats, 1):
        tables["repeat_total"] += [[run, sum(times.values()), ids[n], 1, ns, ns] for n, ns in times.items()]
    for table, values in tables.items():
        writer.append(table, rows(*values))
    writer.update(started_at=STARTED_AT, start_tick=1000, tick_hz=10**9, call_cost_ns=20, line_cost_ns=10)
    writer.update(status=status, exit_code=0, wall_ns=max(walls, default=0))
    writer.close()
    return Profile(path)
