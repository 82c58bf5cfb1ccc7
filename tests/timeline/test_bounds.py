"""What is kept over time stays small, and adds up, on made-up runs of any length."""

import random
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest

from instrumenter import open_profile
from instrumenter.arrays import SparseRows, summed, sums
from instrumenter.options import Options
from instrumenter.recorder.readout.waking import RestingTimers
from instrumenter.recorder.sharing.pool import SamplePool
from instrumenter.recorder.sharing.stacks import Account, Clocks, SampledSums, SampledTimes
from instrumenter.recorder.timeline.activity import STATES, Activity
from instrumenter.recorder.timeline.coarsening import coarsened
from instrumenter.recorder.timeline.explanations import Calibration, Explanations, LongCall
from instrumenter.recorder.timeline.phases import MOST_PHASES, PhaseLog
from instrumenter.recorder.timeline.schedule import Part, Schedule
from instrumenter.recorder.timeline.slices import Slices
from instrumenter.recorder.timeline.stretches import Stretches
from instrumenter.recorder.timeline.trace import Position, Trace
from instrumenter.sampler.samples import Batch, Sample, SampledThread
from instrumenter.sampler.short_threads import MOST_SEPARATE_THREADS, ShortThreads
from instrumenter.store.call_tree import ROOT, CallTree
from instrumenter.store.ledger import Ledger
from instrumenter.store.output import ProfileFile

pytestmark = pytest.mark.quick
MS, SECOND = 10**6, 10**9


def sliced(folder, seconds):
    """A hundred functions run all the time, under two marks in turn. Returns the rows that are stored."""
    path, parts = folder / f"{seconds}.db", 400
    with closing(
        ProfileFile(path).create(["app"], folder, Options(), system="linux", attached=False)
    ) as writer:
        ids = np.array([writer.catalog.named_function_id(f"f{n}", measured=True) for n in range(100)])
        slices, marks = Slices(writer), [*map(writer.catalog.phase_name_id, "ab")]
        for number in range(parts):
            part = Part(0, mark=marks[number // 50 % 2])
            slices.add(
                part, 0, 1, {"function_total": {"function_id": ids, "calls": ids * (1 + number // 50 % 2)}}
            )
            slices.store(part, *(each * seconds * SECOND // parts for each in (number, number + 1)))
            Ledger(writer).put(None, "slice", 0, slices.columns((number + 1) * seconds * SECOND // parts))
        writer.update(status="complete")
    with open_profile(path) as profile:
        assert profile.sql("SELECT phase, calls FROM phase_functions WHERE function = 'f2'") == [
            ("a", 600),
            ("b", 1200),
        ]
        return profile.sql("SELECT count(*) FROM slice_function")[0][0]


def test_slices_keep_their_sums_and_ten_times_the_run_takes_under_twice_the_rows(tmp_path):
    short, long = sliced(tmp_path, 3), sliced(tmp_path, 30)
    assert 3000 < short < long < 1.7 * short  # joining equal rows leaves room for more slices


def test_too_many_phases_share_rows_that_still_cover_them():
    log, lengths = PhaseLog(), random.Random(0)
    starts = np.cumsum([lengths.randint(10, 1000) for _ in range(20 * MOST_PHASES)])
    for some in np.split(starts, 40):
        log.add(np.column_stack([some % 2 + 1, some, some + 5]))
        rows = log.columns([])
        assert len(rows["id"]) <= MOST_PHASES
    for start in starts[::97]:
        assert (
            (rows["name_id"] == start % 2 + 1) & (rows["start_ns"] <= start) & (start < rows["end_ns"])
        ).any()


def test_a_wait_is_divided_among_the_parts_and_loses_what_was_paused():
    schedule = Schedule(first := Part(0))
    schedule.begin(Part(100, is_collected=False))
    schedule.begin(last := Part(300))
    wait, tick = (
        Sample(None, None, (), None, *times, at_ns=at) for *times, at in ((0, 320, 350), (7, 0, 200))
    )
    divided = schedule.divide([wait, tick])
    assert {part: [each.wait_ns for each in found] for part, found in divided.items()} == {
        first: [70],
        last: [50],
    }
    schedule.take_before(last)
    assert [each.wait_ns for each in schedule.divide([wait])[last]] == [70, 50]  # it has come late


def test_a_trace_of_an_hour_is_as_small_as_one_of_minutes_and_knows_a_late_call():
    tree, sizes = CallTree(), []
    paths = [tree.enter(ROOT, function) for function in range(20)]
    trace = Trace(tree, Stretches(tree, lambda function: False, lambda function: False))
    for minute in range(60):
        ends = range(minute * 60 * SECOND + 50 * MS, (minute + 1) * 60 * SECOND + 1, 50 * MS)
        samples = (Sample(None, None, (), None, 50 * MS, 0, at_ns=end) for end in ends)
        trace.add(((each, Position(paths[each.at_ns // SECOND % 20])) for each in samples), 0)
        trace.thin()
        sizes.append(len(trace._log))
    assert max(sizes[30:]) <= 1.2 * max(sizes[:12])
    late = trace.between(3599 * SECOND - 500 * MS, 3599 * SECOND - 50 * MS, lambda function: 1)
    assert late == {Position(paths[18]): 450 * MS}
    assert trace.between(0, 3600 * SECOND, lambda function: 1).total() == 3600 * SECOND


def test_a_wait_that_seems_to_begin_before_the_last_sample_keeps_its_length():
    tree = CallTree()
    working, sleeping = (Position(tree.enter(ROOT, function)) for function in (1, 2))
    trace = Trace(tree, Stretches(tree, lambda function: True, lambda function: False))
    placed = [
        (Sample(None, None, (), None, cpu * MS, wait * MS, at_ns=at * MS, is_long=wait > 0), where)
        for cpu, wait, at, where in ((1, 0, 11, working), (0, 150, 160, sleeping), (1, 0, 161, working))
    ]
    trace.add(placed, 0)
    assert [each.duration_ns for _, each in trace.stretches.longest() if each.function == 2] == [149 * MS]


def stretches_of_requests(calls, sleepy_times=()):
    """`calls` are their starts and lengths in ms. A brief wait outside them comes first."""
    tree, thread = CallTree(), SampledThread(0, 0, "")
    within, between = (Position(tree.enter(ROOT, function)) for function in (1, 2))
    trace = Trace(tree, Stretches(tree, lambda path: path == within.path, lambda path: False))
    for since, until in sleepy_times:
        thread.note_sleep(since * MS, until * MS)
    trace.add([(Sample(thread, None, (), None, 0, MS, at_ns=MS), between)], 0)
    for start, length in calls:
        ends = range(start + 1, start + length + 1)
        trace.add(((Sample(thread, None, (), None, MS, 0, at_ns=end * MS), within) for end in ends), 0)
    return [(each.start_ns // MS, each.duration_ns // MS) for _, each in trace.stretches.longest()]


def test_an_unseen_sleep_ends_a_stretch_and_the_lack_of_a_processor_does_not():
    calls = [(10, 2), (13, 2), (16, 2), (30, 5), (45, 5)]
    assert stretches_of_requests(calls, [(8, 28)]) == [(30, 20), (10, 2), (13, 2)]


def test_stalls_are_kept_from_across_the_run_though_its_start_has_longer_ones():
    warming_up = [(100 * turn + 10, 50) for turn in range(30)]
    usual = [(start, 1) for start in range(4000, 9000, 4) if start % 1000 > 40]
    stalls = [(6000, 20), (8000, 12)]
    kept = stretches_of_requests(sorted([*warming_up, *usual, *stalls]), [(0, 9000)])
    assert kept[:3] == warming_up[:3] and kept[-2:] == stalls and len(kept) <= 12


def test_of_equally_long_stretches_the_first_are_kept_and_the_very_first_is_explained():
    """Reports list them in that order."""
    tree = CallTree()
    within, between = (Position(tree.enter(ROOT, function)) for function in (1, 2))
    trace = Trace(tree, Stretches(tree, lambda path: path == within.path, lambda path: False))
    samples = [Sample(None, None, (), None, MS, 0, at_ns=(1 + turn) * MS) for turn in range(100)]
    trace.add(((each, within if turn % 10 < 3 else between) for turn, each in enumerate(samples)), 0)
    longest = [each for _, each in trace.stretches.longest()]
    assert [each.start_ns for each in longest] == [0, 10 * MS, 20 * MS]
    calls = [LongCall(1, each.start_ns, each.duration_ns, each.start_ns, each.end_ns) for each in longest]
    explanations = Explanations(trace, tree, int, lambda: 1)
    explanations.update(reversed(calls), float("inf"), Calibration(MS, 100 * MS, 0, 0))
    assert explanations.columns(np.array([7, 8]))["start_tick"].tolist() == [0]


def test_a_brief_part_s_samples_are_not_ready_for_longer_than_their_thread():
    """The sampler's clock of CPU time may not have moved in it."""
    sampled = SampledSums(SparseRows.of(np.array([SampledTimes(MS, 0, 0, 0, 0, MS**2, 0)], float)))
    account = Account.of(Clocks(0, 0, 0, 20 * MS, 0, 8 * MS, 0), False, sampled, 0, SamplePool(1000))
    assert MS * account.ready_per_cpu == 8 * MS


def test_activity_keeps_each_state_in_its_place_as_its_moments_grow():
    activity, lock = Activity(), STATES.index("lock")
    for second in range(100):
        starts = np.array([second * SECOND])
        activity.add(starts, starts + SECOND, np.array([lock if 40 <= second < 70 else 0]))
    rows = activity.columns()
    assert len(rows["start_ns"]) == 5
    (start_ns,), (end_ns,) = (rows[name][rows["lock"] == 10] for name in ("start_ns", "end_ns"))
    assert (start_ns, end_ns) == pytest.approx((40 * SECOND, 70 * SECOND), abs=SECOND // 3)


def test_a_trace_of_ever_new_positions_stops_growing():
    tree, sizes = CallTree(), []
    path = tree.enter(ROOT, 1)
    trace = Trace(tree, Stretches(tree, lambda function: False, lambda function: False))
    for turn in range(360):  # of ten seconds
        numbers = range(200 * turn + 1, 200 * turn + 201)
        samples = (Sample(None, None, (), None, 50 * MS, 0, at_ns=number * 50 * MS) for number in numbers)
        trace.add(zip(samples, (Position(path, number) for number in numbers), strict=True), 0)
        trace.thin()
        sizes.append(len(trace._log))
    assert max(sizes[180:]) <= 1.1 * max(sizes[:36])


def test_ever_new_positions_leave_a_trace_small_and_a_long_call_its_true_shares():
    """Half of the time is on one line, and the rest is never twice in one place."""
    tree, sizes = CallTree(), []
    path = tree.enter(ROOT, 1)
    trace = Trace(tree, Stretches(tree, lambda function: False, lambda function: False))
    for second in range(100):
        numbers = range(1000 * second + 1, 1000 * second + 1001)
        samples = (Sample(None, None, (), None, MS, 0, at_ns=number * MS) for number in numbers)
        trace.add(((each, Position(path, n % 2 or n)) for n, each in zip(numbers, samples, strict=True)), 0)
        trace.thin()
        sizes.append(len(trace._log))
    assert max(sizes) < 6000  # of 50,000 positions: two fresh seconds, and twice what is kept of older ones
    explanations = Explanations(trace, tree, int, lambda: 1)
    call = LongCall(1, 0, 100 * SECOND, 0, 100 * SECOND)
    explanations.update([call], float("inf"), Calibration(MS, 100 * SECOND, 0, 0))
    rows = explanations.columns(np.array([7]))
    assert rows["time_ns"][rows["site_id"] == 1].tolist() == [50 * SECOND]
    assert rows["time_ns"].sum() == 100 * SECOND


@pytest.mark.parametrize("seed", range(5))
def test_coarsened_positions_are_few_and_keep_the_time_of_frequent_paths_and_lines(seed):
    chance, tree = random.Random(seed), CallTree()
    paths = [call := tree.enter(tree.enter(ROOT, 1), 2)]
    for _ in range(3000):
        paths.append(tree.enter(chance.choice(paths), chance.randint(3, 9)))
    rows = [(path, chance.randint(1, 20), 0, chance.randint(0, 1), chance.randint(1, 100)) for path in paths]
    # A callee beside the recursion has a thirtieth of the time, and no line of it has much.
    beside = tree.enter(call, 10)
    rows = summed(4, np.array(rows + [(beside, 100 + line, 0, 0, 50) for line in range(100)]))
    few = coarsened(rows, tree, 120)
    assert len(few) <= 180
    assert (summed(1, few[:, [1, 4]])[1:21] == summed(1, rows[:, [1, 4]])[:20]).all()
    before, after = (tree.roll_up(sums(each[:, 0], each[:, 4], len(tree))) for each in (rows, few))
    assert after[beside] == 5000
    assert (after == before)[after > 0].all()
    assert after[before > before[call] / 10].all()


def test_threads_that_come_and_go_get_ever_fewer_rows_and_a_lasting_one_gets_its_own():
    merger, live, rows = ShortThreads(), [], set()
    for second in range(600):
        live += [SampledThread(1, 50 * second + number, "brief") for number in range(50)]
        live += [SampledThread(1, -1, "lasting")] * (second == 500)
        for thread in live:
            thread.wall_ns += SECOND
        ended = [each for each in live if each.name == "brief" and each.wall_ns == 3 * SECOND]
        rows.update(merger.merge(Batch([], live, ended, [])).threads)
        live = [each for each in live if each not in ended]
    assert len(rows) < MOST_SEPARATE_THREADS + 200
    assert "lasting" in {each.name for each in rows}


def test_a_position_s_early_time_does_not_spread_into_a_late_call():
    """One line has all of the first minute, and a tenth of the second."""
    tree = CallTree()
    path = tree.enter(ROOT, 1)
    trace = Trace(tree, Stretches(tree, lambda function: False, lambda function: False))
    for second in range(120):
        numbers = range(1000 * second + 1, 1000 * second + 1001)
        sites = (1 if second < 60 or number % 10 == 0 else 2 for number in numbers)
        samples = (Sample(None, None, (), None, MS, 0, at_ns=number * MS) for number in numbers)
        trace.add(zip(samples, (Position(path, site) for site in sites), strict=True), 0)
        trace.thin()
    late = trace.between(90 * SECOND, 120 * SECOND, lambda function: 1)
    assert late[Position(path, 1)] == pytest.approx(3 * SECOND, rel=0.01)


def test_the_start_of_a_long_call_is_not_mixed_with_the_calls_before_it():
    """Line 1 takes a tenth of the earlier calls, and the first 300 ms of the long one."""
    tree, start_ms = CallTree(), 2345
    path = tree.enter(ROOT, 1)
    trace = Trace(tree, Stretches(tree, lambda function: False, lambda function: False))
    for second in range(30):
        numbers = range(1000 * second + 1, 1000 * second + 1001)
        sites = (1 if (n % 10 == 0 if n <= start_ms else n <= start_ms + 300) else 2 for n in numbers)
        samples = (Sample(None, None, (), None, MS, 0, at_ns=number * MS) for number in numbers)
        trace.add(zip(samples, (Position(path, site) for site in sites), strict=True), 0)
        trace.thin([start_ms * MS])
    assert trace.between(start_ms * MS, 30 * SECOND, lambda function: 1)[Position(path, 1)] == 300 * MS


@pytest.mark.parametrize(("new_nodes", "wakings"), [(0, range(990, 1001)), (250, range(30, 60))])
def test_timers_are_woken_less_often_only_where_that_keeps_adding_nodes(new_nodes, wakings):
    timers, block = RestingTimers(), SimpleNamespace(address=0)
    arena = SimpleNamespace(words=np.ones(100, np.int64), index=lambda *_: 0)
    slots = SimpleNamespace(function_slots=np.array([10]), id_of_slot=arena.words)
    woken = []
    for second in range(1, 1001):
        arena.words[:] = 1
        timers.note(SimpleNamespace(words=arena.words, nodes=range(3000 + new_nodes * len(woken))), slots)
        if timers.are_due(second * SECOND):
            timers.wake(arena, block, slots, second * SECOND)
        woken += [second] * (not arena.words.all())
    assert len(woken) in wakings
    assert woken[:10] == [*range(1, 11)] and np.diff(woken).max() <= 60
