"""Writes sampled totals into the profile."""

import numpy as np

from instrumenter.sampler.places import Places
from instrumenter.sampler.samples import Batch, SampledThread
from instrumenter.sampler.short_threads import Crowd
from instrumenter.sampler.totals import Rows, SampledTotals
from instrumenter.store.ledger import Ledger, Life

_NULL = -1


class TotalsWriter:
    def __init__(self, ledger: Ledger, places: Places) -> None:
        self._ledger = ledger
        self._writer = ledger.writer
        self._places = places
        self._function_ids: dict[int, int] = {}
        self._thread_ids: dict[SampledThread, int] = {}
        self._node_ids: dict[SampledThread, Rows] = {}
        self._functions: dict[SampledThread, Rows] = {}  # as last added to `_overall`
        self._overall = np.zeros((0, 3), np.int64)  # by symbol

    def write(self, batch: Batch, changed: list[SampledTotals]) -> None:
        for thread in batch.threads:
            self._put_thread(thread)
        self._overall = np.pad(self._overall, ((0, len(self._places.symbols) - len(self._overall)), (0, 0)))
        for totals in changed:
            self._write_thread(totals)
        sampled = np.flatnonzero(self._overall[:, 1])
        self._put_functions(0, np.column_stack([sampled, self._overall[sampled]]))
        for thread in batch.ended:
            self._ledger.finish_thread(self, self._thread_ids.pop(thread), _life(thread).ended_ns)
            self._node_ids.pop(thread, None)
            self._functions.pop(thread, None)

    def _put_thread(self, thread: SampledThread) -> None:
        if thread not in self._thread_ids:
            self._thread_ids[thread] = self._ledger.thread_id(self, _life(thread))
        id = self._thread_ids[thread]
        if isinstance(thread, Crowd):
            self._writer.put_thread(id, None, None, thread.name, None, thread.cpu_ns)
        else:
            self._ledger.put_thread(
                self, id, (thread.pid, thread.tid), thread.name, thread.wall_ns, thread.cpu_ns
            )

    def _write_thread(self, totals: SampledTotals) -> None:
        thread, id, catalog = totals.thread, self._thread_ids[totals.thread], self._writer.catalog
        before = self._functions.get(thread, totals.functions[:0])
        self._overall[before[:, 0]] -= before[:, 1:]
        self._overall[totals.functions[:, 0]] += totals.functions[:, 1:]
        self._functions[thread] = totals.functions
        self._put_functions(id, totals.functions)

        symbol_of, line_of = self._places.symbol_of, self._places.line_of
        line_ids = [
            catalog.line_id(self._function_id(symbol_of[place]), line)
            for place in totals.lines[:, 0].tolist()
            if (line := line_of[place])
        ]
        self._put("line_total", id, id, line_ids, _NULL, *totals.lines[:, 1:].T, _NULL)

        callers, callees, times = totals.calls.T
        sites = [
            catalog.call_site_id(self._function_id(symbol_of[at]), line_of[at]) for at in callers.tolist()
        ]
        self._put("call_total", id, id, sites, self._ids(callees), _NULL, times)

        known = self._node_ids.get(thread, np.zeros(0, np.int64))
        fresh = np.fromiter(self._ledger.node_ids, np.int64, len(totals.nodes) - len(known))
        ids = self._node_ids[thread] = np.concatenate([known, fresh])
        parents, depths, symbols, *node_times = totals.nodes.T
        parent_ids = np.where(parents < 0, _NULL, ids[parents])
        self._put("tree_node", id, ids, parent_ids, id, depths, self._ids(symbols), _NULL, *node_times)

    def _put_functions(self, id: int, rows: Rows) -> None:
        self._put("function_total", id, id, self._ids(rows[:, 0]), _NULL, *rows[:, 1:].T, *[_NULL] * 5)

    def _put(self, table: str, thread_id: int, *columns: Rows | list[int] | int) -> None:
        arrays = np.broadcast_arrays(*(np.asarray(column, np.int64) for column in columns))
        self._ledger.put(self, table, thread_id, np.column_stack(arrays))

    def _ids(self, symbols: Rows) -> Rows:
        distinct, inverse = np.unique(symbols, return_inverse=True)
        return np.array([self._function_id(symbol) for symbol in distinct.tolist()], np.int64)[inverse]

    def _function_id(self, number: int) -> int:
        if number not in self._function_ids:
            symbol, catalog = self._places.symbols[number], self._writer.catalog
            if symbol.module and symbol.function:
                id = catalog.function_id(
                    symbol.module, symbol.function, measured=symbol.measured, own=symbol.own
                )
            else:
                id = catalog.named_function_id(symbol.name, measured=symbol.measured)
            self._function_ids[number] = id
        return self._function_ids[number]


def _life(thread: SampledThread) -> Life:
    """At its longest, so that it takes in whatever part another collector has seen."""
    life = Life(thread.pid, thread.tid, thread.began_ns - thread.margin_ns)
    return (
        life._replace(ended_ns=thread.began_ns + thread.wall_ns + thread.margin_ns) if thread.ended else life
    )
