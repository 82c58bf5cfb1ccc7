"""Writes sampled totals into the profile."""

import numpy as np

from instrumenter.arrays import Numbers, padded, table
from instrumenter.sampler.samples import Batch, SampledThread
from instrumenter.sampler.short_threads import Crowd
from instrumenter.sampler.stacks import Stacks
from instrumenter.sampler.totals import CALL_TIME, TIMES, SampledTotals
from instrumenter.store.ledger import ALL_THREADS, Ledger, Life
from instrumenter.store.rows import Columns


class _Overall:
    """The sums of all threads' rows of Times."""

    def __init__(self) -> None:
        self._sums = table([], TIMES)  # by key
        self._added: dict[SampledThread, Numbers] = {}

    def replace(self, thread: SampledThread, rows: Numbers) -> None:
        before, self._added[thread] = self._added.get(thread, rows[:0]), rows
        self._sums = padded(self._sums, rows[:, TIMES.key].max(initial=0) + 1)
        self._sums[before[:, TIMES.key]] -= before
        self._sums[rows[:, TIMES.key]] += rows

    def forget(self, thread: SampledThread) -> None:
        """Its rows stay in the sums."""
        self._added.pop(thread, None)

    def rows(self) -> Numbers:
        self._sums[:, TIMES.key] = np.arange(len(self._sums))
        return self._sums.compress(self._sums[:, TIMES.total_ns] != 0, axis=0)


class TotalsWriter:
    def __init__(self, ledger: Ledger, stacks: Stacks) -> None:
        self._ledger = ledger
        self._writer = ledger.writer
        self._stacks = stacks
        self._function_ids: dict[int, int] = {}
        self._thread_ids: dict[SampledThread, int] = {}
        self._functions, self._lines = _Overall(), _Overall()
        self._period_ns = 0.0

    def write(self, batch: Batch, changed: list[SampledTotals], period_ns: float) -> None:
        self._period_ns = period_ns
        self._writer.update(sample_period_ns=round(period_ns))
        for thread in batch.threads:
            self._put_thread(thread)
        for totals in changed:
            self._functions.replace(totals.thread, totals.functions)
            self._lines.replace(totals.thread, totals.lines)
            for name, columns in self.tables(totals).items():
                self._ledger.put(self, name, self._thread_ids[totals.thread], columns)
        self._ledger.put(self, "function_total", ALL_THREADS, self._function_columns(self._functions.rows()))
        lines = self._lines.rows()
        errors: Columns = {"line_id": self._line_ids(lines), "error_ns": self._errors(lines)}
        self._ledger.put(self, "line_total", ALL_THREADS, errors)

    def thread_id(self, thread: SampledThread) -> int:
        return self._thread_ids[thread]

    def reset(self) -> None:
        self._functions, self._lines = _Overall(), _Overall()

    def finish(self, ended: list[SampledThread]) -> None:
        for thread in ended:
            self._ledger.finish_thread(self, self._thread_ids.pop(thread), _life(thread).ended_ns)
            self._functions.forget(thread)
            self._lines.forget(thread)

    def _put_thread(self, thread: SampledThread) -> None:
        if thread not in self._thread_ids:
            self._thread_ids[thread] = self._ledger.thread_id(self, _life(thread))
        id = self._thread_ids[thread]
        if thread.process:
            self._writer.processes.note(thread.process)
        if isinstance(thread, Crowd):
            self._writer.put_thread(id, name=thread.name, cpu_ns=thread.cpu_ns)
        else:
            self._ledger.put_thread(
                self, id, (thread.pid, thread.tid), thread.name, thread.wall_ns, thread.cpu_ns
            )

    def _errors(self, rows: Numbers) -> Numbers:
        """Each sample falls in a row or not, and the sum over all rows is known."""
        cpu_ns = rows[:, TIMES.self_ns] - rows[:, TIMES.wait_ns]
        others = 1 - cpu_ns / max(1, cpu_ns.sum())
        return np.asarray(np.sqrt(self._period_ns * (cpu_ns * others + self._period_ns)), np.int64)

    def _line_ids(self, rows: Numbers) -> list[int]:
        stacks, catalog = self._stacks, self._writer.catalog
        return [
            catalog.line_id(self.function_id(stacks.symbol_of[place]), line)
            for place in rows[:, TIMES.key].tolist()
            if (line := stacks.line_of[place])
        ]

    def tables(self, totals: SampledTotals) -> dict[str, Columns]:
        """One thread's rows, by table."""
        lines, library_calls = totals.lines, totals.library_calls
        nodes = totals.tree.columns(self._ledger.node_ids, totals.path_self_ns)
        return {
            "function_total": self._function_columns(totals.functions),
            "line_total": {
                "line_id": self._line_ids(lines),
                **_times(lines),
                "error_ns": self._errors(lines),
            },
            "call_total": self._call_columns(totals.calls),
            "library_total": {
                **self._call_columns(library_calls),
                "self_ns": library_calls[:, CALL_TIME.self_ns],
            },
            "tree_node": nodes
            | {"function_id": self._ids(totals.tree.functions), "wait_ns": totals.path_wait_ns},
        }

    def _call_columns(self, calls: Numbers) -> Columns:
        stacks, site_id = self._stacks, self._writer.catalog.call_site_id
        places = calls[:, CALL_TIME.place].tolist()
        return {
            "site_id": [
                site_id(self.function_id(stacks.symbol_of[each]), stacks.line_of[each]) for each in places
            ],
            "callee_id": self._ids(calls[:, CALL_TIME.callee]),
            "total_ns": calls[:, CALL_TIME.total_ns],
        }

    def _function_columns(self, rows: Numbers) -> Columns:
        return {
            "function_id": self._ids(rows[:, TIMES.key]),
            **_times(rows),
            "error_ns": self._errors(rows),
        }

    def _ids(self, symbols: Numbers) -> Numbers:
        distinct, inverse = np.unique(symbols, return_inverse=True)
        return np.array([self.function_id(symbol) for symbol in distinct.tolist()], np.int64)[inverse]

    def function_id(self, number: int) -> int:
        if number not in self._function_ids:
            symbol, measured = self._stacks.symbols[number], self._stacks.measures_symbol[number]
            self._function_ids[number] = self._writer.catalog.symbol_id(symbol, measured=measured)
        return self._function_ids[number]


def _times(rows: Numbers) -> dict[str, Numbers]:
    return {
        "self_ns": rows[:, TIMES.self_ns],
        "total_ns": rows[:, TIMES.total_ns],
        "wait_ns": rows[:, TIMES.wait_ns],
        "library_ns": rows[:, TIMES.library_ns],
    }


def _life(thread: SampledThread) -> Life:
    """At its longest, so that it takes in whatever part another collector has seen."""
    life = Life(thread.pid, thread.tid, thread.began_ns, unseen_ns=thread.margin_ns)
    return (
        life._replace(ended_ns=thread.began_ns + thread.wall_ns + thread.margin_ns) if thread.ended else life
    )
