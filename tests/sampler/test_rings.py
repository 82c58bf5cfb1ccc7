"""The kernel's own records, with damage done to a copy of them."""

import mmap
import random
import struct
import subprocess
import sys
from contextlib import closing

import pytest

from tests.sampler.subjects import build

pytestmark = [
    pytest.mark.quick,
    pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's perf records"),
]

HEAD = 1024  # followed by the tail


@pytest.fixture(scope="module")
def recorded():
    """A ring's bytes, and the ids of the events that wrote them."""
    from instrumenter.hosts.linux.procfs import thread_ids
    from instrumenter.sampler.linux.perf_events import PerfEvents

    with subprocess.Popen(
        [build("churn"), "16", "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as program:
        program.stdout.readline()
        with closing(PerfEvents(thread_ids(program.pid)[-1], 50_000)) as perf:
            program.communicate(b"\n")
            fullest = min(perf._cpu_rings, key=lambda ring: ring.free_bytes)
            return bytes(fullest.memory), set(perf._watched)


def read(data, events):
    from instrumenter.sampler.linux.rings import Ring

    memory = mmap.mmap(-1, len(data))
    memory[:] = data
    ring = Ring(memory, events)
    records = [(record.start - 8, record.end, record.time_ns) for record in ring.drain()]
    assert ring.free_bytes == ring.capacity
    return records, ring.damaged_bytes


@pytest.mark.parametrize("size", [0, 4, 8, 60, 0xFFFF])
def test_a_bad_size_loses_that_record_alone(recorded, size):
    data, events = recorded
    whole, damage = read(data, events)
    assert (len(whole) > 3, damage) == (True, 0)
    start, end, _ = whole[1]
    damaged = bytearray(data)
    struct.pack_into("<H", damaged, start + 6, size)
    assert read(damaged, events) == ([whole[0], *whole[2:]], end - start)


def test_noise_is_no_record(recorded):
    data, events = recorded
    whole, _ = read(data, events)
    start, end = whole[1][0], whole[2][1]
    damaged = data[:start] + random.Random(1).randbytes(end - start) + data[end:]
    assert read(damaged, events) == ([whole[0], *whole[3:]], end - start)


def test_a_head_beyond_all_reason_ends_the_reading(recorded):
    _, events = recorded
    small = bytearray(mmap.PAGESIZE + (64 << 10))
    struct.pack_into("<Q", small, HEAD, 1 << 60)
    records, damage = read(small, events)
    assert (records, damage > 0) == ([], True)
