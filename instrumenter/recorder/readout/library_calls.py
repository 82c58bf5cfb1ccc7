"""One thread's calls from measured code to code that is not selected, by site and callee."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from instrumenter.arrays import Numbers, sums
from instrumenter.places.callees import Callee
from instrumenter.recorder.readout.block_copy import BlockCopy
from instrumenter.recorder.readout.call_sites import CallSites, Target
from instrumenter.recorder.readout.hooked_code import Spot
from instrumenter.recorder.readout.site_counts import SITE_CALLS
from instrumenter.recorder.readout.slots import Slots
from instrumenter.recorder.readout.threads import ProbedThread
from instrumenter.rewriter.plan import LIBRARY_SITE, THROUGH_POINTER
from instrumenter.store.rows import Columns, where

NO_LIBRARY_CALL = 0


class Departure(NamedTuple):
    """One instruction's calls of one callee."""

    spot: Spot
    callee: Callee
    row: int  # which it shares with the other such calls on its line


class LibraryCalls:
    """Rows are numbered, and only ever added."""

    def __init__(self, sites: CallSites, thread: ProbedThread) -> None:
        self._sites, self._thread = sites, thread
        self._rows = {(0, 0): NO_LIBRARY_CALL}  # by the ids of the site and the callee
        self._targets: dict[tuple[int, int], Target | None] = {}  # by site and address
        self._departures: dict[tuple[int, Callee], Departure] = {}
        self.counts: dict[Departure, int] = {}

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def departures(self) -> Iterable[Departure]:
        """All that have been counted, in any part of the run."""
        return self._departures.values()

    def site_and_callee(self, row: int) -> tuple[int, int]:
        """Their ids; zeros for NO_LIBRARY_CALL."""
        return next(islice(self._rows, row, None))

    def update(self, copy: BlockCopy, slots: Slots, hooked_calls: Mapping[int, int]) -> None:
        """`hooked_calls` are the calls that each site has made of hooked functions, which its counter took
        too."""
        passes = defaultdict(list)
        for site, target, count in self._passes(copy, slots):
            passes[site].append((target, count))
        counts = Counter[Departure]()
        for site, each in passes.items():
            forwarded = hooked_calls.get(site, 0) - sum(count for target, count in each if not target)
            for target, count in each:
                if target and target.may_forward and forwarded > 0:
                    count, forwarded = count - forwarded, forwarded - count
                if target and count > 0:
                    counts[self._departure(site, target.callee)] += count
        self.counts = counts

    def _passes(self, copy: BlockCopy, slots: Slots) -> Iterator[tuple[int, Target | None, int]]:
        sites = slots.library_sites
        counts = copy.words[sites[:, LIBRARY_SITE.slot]] * (sites[:, LIBRARY_SITE.target] != THROUGH_POINTER)
        for (site, offset, _), count in zip(
            sites[counts > 0].tolist(), counts[counts > 0].tolist(), strict=True
        ):
            yield site, self._sites.linked_target(self._thread.pid, site, offset), count
        rows = np.searchsorted(sites[:, LIBRARY_SITE.slot], copy.target_counts[:, SITE_CALLS.slot])
        for site, (_, address, count) in zip(
            sites[rows, LIBRARY_SITE.end].tolist(), copy.target_counts.tolist(), strict=True
        ):
            if (site, address) not in self._targets:
                self._targets[site, address] = self._sites.target_at(self._thread.pid, site, address)
            yield site, self._targets[site, address], count

    def _departure(self, site: int, callee: Callee) -> Departure:
        if (site, callee) not in self._departures:
            call = self._sites.call(self._thread.pid, site)
            row = self._rows.setdefault((call.site_id, self._sites.callee_id(callee)), len(self._rows))
            self._departures[site, callee] = Departure(call.spot, callee, row)
        return self._departures[site, callee]

    def columns(self, times: Mapping[str, Numbers]) -> Columns:
        """For library_total, with these figures by row. A part of the run may have a call's time, and not
        its beginning."""
        rows, counts = (
            np.array([(each.row, count) for each, count in self.counts.items()], np.int64).reshape(-1, 2).T
        )
        calls, (site_ids, callee_ids) = sums(rows, counts, len(self)), np.array([*self._rows], np.int64).T
        is_used = (calls > 0) | (times.get("total_ns", 0) > 0)
        is_used[NO_LIBRARY_CALL] = False
        return where(is_used, site_id=site_ids, callee_id=callee_ids, calls=calls, **times)
