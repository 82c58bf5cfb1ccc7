"""The tables by which windows_faults.c takes an address from a clone to the original, and back."""

from typing import NamedTuple

import numpy as np

from instrumenter.rewriter.plan import EITHER_WAY, MOVE, PATCH_JUMP, Plan
from instrumenter.rewriter.target import Target


class FaultTables(NamedTuple):
    """Three arrays of that file's Move, each in order: from the cache, from the module, the re-entries."""

    data: bytes = b""
    move_count: int = 0
    reentry_count: int = 0


def fault_tables(plan: Plan, target: Target) -> FaultTables:
    if not target.unwinds_faults:
        return FaultTables()
    reentries = np.setdiff1d(plan.patch_jumps[:, PATCH_JUMP.reentry], [EITHER_WAY])
    rows = (
        plan.moves[:, (MOVE.offset, MOVE.address, MOVE.length)],
        plan.moves[plan.moves[:, MOVE.address].argsort(kind="stable")],
        np.column_stack((reentries, reentries, np.ones_like(reentries))),
    )
    return FaultTables(np.concatenate(rows).astype("<u4").tobytes(), len(plan.moves), len(reentries))
