"""From samples to totals, without a profile: the part that `--clock sampled` shares."""

import random
import sys
import time
from collections import Counter
from types import SimpleNamespace

import pytest
from pytest import approx

from instrumenter.options import Options
from instrumenter.places.binaries import Binary
from instrumenter.places.modules import Modules
from instrumenter.sampler import totals as totals_module
from instrumenter.sampler.sampler import Sampler
from instrumenter.sampler.samples import Batch, Sample, SampledThread
from instrumenter.sampler.scope import Scope
from instrumenter.sampler.stacks import PlaceStack, Stacks
from instrumenter.sampler.totals import Totals
from instrumenter.unwinding.code_map import CodeMap, Region
from instrumenter.unwinding.unwinder import Origin
from tests.profiling import started
from tests.sampler.subjects import MS, build
from tests.store.folding import folded


def random_totals(stacks):
    """Each of eight places is its own function and line."""
    places = SimpleNamespace(
        stack=lambda sample: PlaceStack(sample.sites, ()),
        symbol_of=range(8),
        line_of=range(8),
        is_measured=[True] * 8,
        library_calls=(),
    )
    thread, totals = SampledThread(1, 1, ""), Totals(places)
    for stack in stacks:
        (result,) = totals.add(Batch([Sample(thread, None, stack[::-1], None, 2, 1)], [thread], [], []))
    return totals, result


def random_stacks():
    chance = random.Random(1)
    return [tuple(chance.choices(range(8), k=chance.randrange(1, 12))) for _ in range(300)]


@pytest.mark.quick
def test_recursion_counts_once_and_is_folded():
    stacks, expected = random_stacks(), Counter()
    for stack in stacks:
        path = folded(stack)
        for depth in range(len(path)):
            expected[tuple(path[: depth + 1])] += 3
    _, result = random_totals(stacks)
    paths = []
    for parent, function in zip(result.tree.parents.tolist(), result.tree.functions.tolist(), strict=True):
        paths.append((*(paths[parent] if parent >= 0 else ()), function))
    assert (
        Counter(dict(zip(paths, result.tree.roll_up(result.path_self_ns).tolist(), strict=True))) == expected
    )
    for function, self_ns, total_ns, wait_ns, _ in result.functions.tolist():
        innermost = sum(stack[-1] == function for stack in stacks)
        assert (self_ns, wait_ns) == (3 * innermost, innermost)
        assert total_ns == 3 * sum(function in stack for stack in stacks)


@pytest.mark.quick
def test_a_full_tree_keeps_all_the_time(monkeypatch):
    monkeypatch.setattr(totals_module, "MOST_NODES", 20)
    totals, result = random_totals(random_stacks())
    assert totals.nodes_ran_out
    assert len(result.tree) < 40
    assert result.path_self_ns.sum() == 3 * 300


@pytest.mark.quick
def test_a_library_that_cannot_be_read_has_no_rules_and_is_named_by_offset(tmp_path):
    (path := tmp_path / "damaged.dll").write_bytes(b"MZ")
    options = Options(sample=True)
    binary, scope = Binary(path, lambda: path), Scope(options, Modules(options, tmp_path / "app.exe"))
    assert binary.code.rule(0x40, True) is None
    places, code_map = Stacks(scope), CodeMap([Region(0x1000, 0x2000, 0x1000, binary.code, binary)])
    (place,) = places.stack(Sample(SampledThread(1, 1, ""), code_map, (0x1040,), None, 1, 0)).places
    assert places.symbols[places.symbol_of[place]].name == "damaged.dll+0x40"
    assert "damaged.dll is truncated or damaged" in [*scope.modules.problems][-1]


@pytest.mark.skipif(sys.platform != "linux", reason="samples Linux programs")
@pytest.mark.parametrize("in_probe", [False, True])
@pytest.mark.timed
def test_unmeasured_callees_go_to_their_caller_and_probes_to_nobody(tmp_path, in_probe):
    program = build("phases")
    with started(tmp_path, program) as process:
        process.stdout.readline()
        sampler = Sampler(
            process.pid, 1000, children=False, translate=lambda pc: None if in_probe else Origin(pc)
        )
        sampler.start()
        sampler.run()
        time.sleep(0.5)
        sampler.stop()
        scope = Scope(
            Options(), Modules(Options(), program), lambda module, function: function.name == "main"
        )
        places = Stacks(scope)
        threads = Totals(places).add(sampler.take())
        sampler.close()
    if in_probe:
        assert threads == []
        return
    (main,) = (each for each in threads if each.thread.tid == process.pid)
    ((symbol, self_ns, *_),) = main.functions.tolist()
    assert places.symbols[symbol].name == "main"
    assert self_ns == approx(main.thread.cpu_ns, abs=20 * MS)
