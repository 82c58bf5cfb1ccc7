"""Which stack may stand for the thread that owns a lock."""

import os
import sys
import threading

import pytest

from instrumenter.sampler.samples import Sample, SampledThread
from instrumenter.unwinding.code_map import CodeMap
from tests.profiling import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def test_a_stack_that_the_owner_may_have_left_names_no_holder():
    from instrumenter.sampler.linux.holders import stack_since
    from instrumenter.sampler.linux.tasks import Task

    source, sink = os.pipe()
    owner = threading.Thread(target=lambda: [os.read(source, 1) for _ in range(2)], daemon=True)
    owner.start()
    task = Task(SampledThread(os.getpid(), owner.native_id, ""), 2**62)
    stack = Sample(task.thread, CodeMap(()), (), None, 0, 0, at_ns=1000)
    wait_until(lambda: (wait := task.read_wait()) and wait.arguments[:1] == (source,))
    task.note_usage(task.read_usage())
    task.waits.current = stack
    assert stack_since(task, 2000) is stack
    os.write(sink, b"1")
    wait_until(lambda: task.read_usage() != task.usage)
    assert stack_since(task, 0) is None

    task.waits.current, task.last_running = None, stack
    assert (stack_since(task, 1000), stack_since(task, 1001)) == (stack, None)
    os.close(sink)
    owner.join()
    os.close(source)
    task.close()
