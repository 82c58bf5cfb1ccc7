"""The arena is checked as it is read, since the program can write to it."""

import numpy as np
import pytest

from instrumenter.agent.layout import NODE, THREAD
from instrumenter.recorder.arena import DamagedArenaError, Fields
from tests.recorder.made_up_arena import START, empty_arena

pytestmark = pytest.mark.quick

SIZE = 1 << 20
FIRST, SECOND = START + 0x10000, START + 0x20000


@pytest.fixture
def arena():
    arena = empty_arena(SIZE)
    arena.shared["threads"] = SECOND
    Fields(arena, THREAD, SECOND)["next"] = FIRST
    return arena


def test_a_circle_of_threads_is_noticed(arena):
    assert [block.address for block in arena.threads()] == [SECOND, FIRST]
    Fields(arena, THREAD, FIRST)["next"] = SECOND
    with pytest.raises(DamagedArenaError, match="circle"):
        list(arena.threads())


@pytest.mark.parametrize("address", [0, START - 8, START + SIZE - NODE.size + 8, -1, 2**63 - 8, FIRST + 1])
def test_an_address_outside_is_refused(arena, address):
    with pytest.raises(DamagedArenaError):
        Fields(arena, NODE, address)
    with pytest.raises(DamagedArenaError):
        arena.table(address, NODE, 1)
    with pytest.raises(DamagedArenaError):
        arena.gather(np.array([FIRST, address]), NODE)


@pytest.mark.parametrize("count", [-1, SIZE, 2**62])
def test_a_count_that_leads_outside_is_refused(arena, count):
    with pytest.raises(DamagedArenaError):
        arena.table(FIRST, NODE, count)
    with pytest.raises(DamagedArenaError):
        Fields(arena, THREAD, FIRST).array("chunks", count)


def test_the_last_words_can_be_read(arena):
    assert arena.table(START + SIZE - NODE.size, NODE, 1).shape == (1, NODE.words)
