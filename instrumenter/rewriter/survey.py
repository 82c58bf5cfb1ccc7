"""Finds each chosen function's code and room for its jumps, or the reason to leave it alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from instrumenter.rewriter.body import Body, spare_before
from instrumenter.rewriter.flow import FlowGraph, trace_flow
from instrumenter.rewriter.instructions import Kind
from instrumenter.rewriter.linkage import Linkage
from instrumenter.rewriter.liveness import Liveness
from instrumenter.rewriter.prologue import prologue_of
from instrumenter.rewriter.reentries import Placement, Space
from instrumenter.rewriter.references import BranchIndex
from instrumenter.rewriter.target import Probing, Target, UnsafeCodeError
from instrumenter.symbols.model import Function, Module


@dataclass(frozen=True)
class Rewrite:
    position: int | None  # in the selection; None for a witness
    graph: FlowGraph
    liveness: Liveness
    placement: Placement


class Survey:
    def __init__(self, module: Module, target: Target, probing: Probing) -> None:
        self._module, self._probing = module, probing
        self._branches = BranchIndex.scan(module)
        self._space = Space(module.image.size, target)
        self.rewrites: list[Rewrite] = []
        self.skipped: list[tuple[int, str]] = []

    def _trace(self, function: Function) -> FlowGraph:
        if function.unsafe_reason:
            raise UnsafeCodeError(function.unsafe_reason)
        graph = trace_flow(Body(self._module.image, function), self._branches.side_entries(function))
        # What looks like padding behind a function may be the start of the next one.
        ends = {piece.end for piece in function.pieces}
        padding = (gap for gap in graph.padding if gap.start not in ends or self._is_unclaimed(*gap))
        graph = replace(graph, padding=tuple(padding))
        return graph if self._probing.frames or self._probing.lines else prologue_of(graph) or graph

    def _is_unclaimed(self, start: int, end: int) -> bool:
        return self._module.function_at(start) is None and self._module.function_at(end - 1) is None

    def _place(self, position: int | None, graph: FlowGraph) -> None:
        self.rewrites.append(Rewrite(position, graph, Liveness(graph), self._space.place(graph)))

    def add_hooks(self, functions: Sequence[Function]) -> None:
        cramped = []
        for position, function in enumerate(functions):
            try:
                graph = self._trace(function)
            except UnsafeCodeError as error:
                self.skipped.append((position, str(error)))
                continue
            try:
                self._place(position, graph)
            except UnsafeCodeError:
                cramped.append((position, graph))
        for position, graph in cramped:  # the functions behind them have room to lend by now
            spare = spare_before(self._module.image, graph.function.address)
            if spare and graph.function.compiled and self._is_unclaimed(*spare):
                graph = replace(graph, padding=(*graph.padding, spare))
            try:
                self._place(position, graph)
            except UnsafeCodeError as error:
                self.skipped.append((position, str(error)))

    def add_witnesses(self, functions: Sequence[Function], linkage: Linkage) -> None:
        """Rewrites the unselected callers of functions that may end in a jump to unhooked code."""
        seen = {function.address for function in functions}
        for entry in sorted(linkage.leaky):
            for source in self._branches.callers(entry):
                caller = self._module.function_at(source)
                if caller is None or caller.address in seen:
                    continue
                seen.add(caller.address)
                with suppress(UnsafeCodeError):
                    graph = self._trace(caller)
                    if any(
                        each.kind is Kind.CALL and each.target in linkage.leaky
                        for each in graph.instructions()
                    ):
                        self._place(None, graph)
