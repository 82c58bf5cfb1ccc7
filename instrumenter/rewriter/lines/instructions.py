"""Has the counters also tell how many instructions each line has executed."""

from collections import Counter

from instrumenter.rewriter.analysis.flow import FlowGraph
from instrumenter.rewriter.lines.placement import LineInstructions, LineProbes


def count_instructions(graph: FlowGraph, probes: LineProbes) -> None:
    for start, block in graph.blocks.items() if probes.chains else ():
        lines = [probes.chains[each.address][-1] for each in block.instructions]
        for line, number in Counter(lines).items():
            if line in probes.lines:
                probes.add(start, LineInstructions(line), number)
