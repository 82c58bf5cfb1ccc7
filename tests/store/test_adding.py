"""One thread's rows are added to another's."""

import numpy as np
import pytest

from instrumenter.arrays import NULL
from instrumenter.store.adding import added

pytestmark = pytest.mark.quick


def slow_calls(*rows):
    columns = "function_id", "place", "start_tick", "duration_ns", "stretches"
    return {"slow_call": dict(zip(columns, np.array(rows).T, strict=True))}


def test_stretches_keep_their_count_when_a_timed_call_has_displaced_the_longest():
    earlier = slow_calls((7, 0, 100, 90, NULL), (7, 4, 200, 30, 5), (7, 5, 300, 20, 5))
    later = slow_calls((7, 3, 400, 25, 2), (8, 5, 500, 10, 3))
    calls = added(earlier, later)["slow_call"]
    assert sorted(np.column_stack([*calls.values()]).tolist()) == [
        [7, 0, 100, 90, NULL],
        [7, 3, 200, 30, 7],
        [7, 4, 400, 25, 7],
        [7, 5, 300, 20, 7],
        [8, 3, 500, 10, 3],
    ]
