import os
import random
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from instrumenter.profile import rows as typed
from instrumenter.symbols.model import Alias, SourceLine
from tests.profiling import Profile, wait_until
from tests.store.profiles import Node, create, function, rows, write

pytestmark = pytest.mark.quick


@pytest.fixture
def profile(tmp_path):
    return Profile(tmp_path / "profile.db")


@pytest.fixture
def writer(profile):
    with closing(create(profile.path)) as writer:
        yield writer


def test_put_leaves_exactly_the_last_rows_of_each_thread(writer, profile):
    generator = random.Random(1)
    last = {}
    for _ in range(60):
        thread = generator.randint(1, 3)
        keys = generator.sample([(site, callee) for site in range(30) for callee in range(20)], 550)
        keys = keys[: generator.choice([0, 3, 250, 550])]
        last[thread] = [(thread, *key, generator.randint(0, 1), generator.choice([-1, 5])) for key in keys]
        writer.put("call_total", thread, rows(*last[thread]))
        writer.commit()
        expected = {(*row[:4], None if row[4] < 0 else row[4]) for kept in last.values() for row in kept}
        assert set(profile.rows("SELECT * FROM call_total")) == expected


def test_put_sees_an_array_that_was_changed_in_place(writer, profile):
    array = rows([1, 1, 1, 10, 10])
    writer.put("call_total", 1, array)
    array[0, 3] = 11
    writer.put("call_total", 1, array)
    writer.forget(1)
    writer.commit()
    assert profile.value("SELECT calls FROM call_total") == 11


@pytest.mark.parametrize("threads", [1, 2**62])
@pytest.mark.parametrize("count", [0, 1, 250, 10_251])
def test_append_stores_every_row_in_order(writer, profile, count, threads):
    array = np.random.default_rng(1).integers(0, [threads, *[2**62] * 5], (count, 6)) + 1
    writer.append("call_event", array)
    writer.commit()
    assert [list(row) for row in profile.rows("SELECT * FROM call_event")] == array.tolist()


def test_readers_see_nothing_before_the_commit(writer, profile):
    id = writer.catalog.function_id(None, function("f"), measured=True, own=True)
    writer.put("function_total", 0, rows([0, id, 7, *[1] * 15]))
    assert profile.calls() == {}
    writer.commit()
    assert profile.calls() == {"f": 7}


def test_a_busy_writer_keeps_its_heartbeat(writer, profile):
    first = profile.value("SELECT heartbeat FROM recording")
    wait_until(lambda: profile.value("SELECT heartbeat FROM recording") > first)
    assert profile.run.status == "running"


def test_the_heartbeat_goes_on_while_writes_wait_for_their_commit(writer, profile):
    id = writer.catalog.function_id(None, function("f"), measured=True, own=True)
    writer.commit()
    writer.append("call_event", rows([1, id, 0, 5, 5, 5]))
    writer.put("function_total", 0, rows([0, id, 7, *[1] * 15]))
    first = profile.value("SELECT heartbeat FROM recording")
    wait_until(lambda: profile.value("SELECT heartbeat FROM recording") > first, timeout=15)
    assert profile.calls() == {"f": 0}
    writer.commit()
    assert (profile.calls(), profile.value("SELECT count(*) FROM calls")) == ({"f": 7}, 1)


def test_a_stale_heartbeat_reads_as_interrupted(profile):
    write(profile.path)
    for age, status in ((0, "running"), (6, "interrupted")):
        with closing(sqlite3.connect(profile.path)) as connection, connection:
            connection.execute(
                "UPDATE recording SET status = 'running', heartbeat = ?", [int(time.time()) - age]
            )
        assert profile.run.status == status


def test_closing_leaves_one_file_that_does_not_claim_to_run(writer, profile):
    writer.close()
    assert os.listdir(profile.path.parent) == ["profile.db"]
    assert profile.value("PRAGMA journal_mode") == "delete"
    assert profile.run.status == "interrupted"


@pytest.mark.parametrize(
    ("clock", "expected"),
    [("tsc", (0, 0, None, 0)), ("none", (0, None, None, None)), ("sample", (None, 0, 0, None))],
)
def test_null_means_not_measured_and_zero_means_zero(profile, clock, expected):
    with closing(create(profile.path, clock, lines=True)) as writer:
        id = writer.catalog.function_id(None, function("idle"), measured=True, own=True)
        writer.catalog.line_id(id, SourceLine("main.c", 2))
    assert profile.row("SELECT calls, self_ns, wait_ns, overhead_ns FROM functions") == expected
    assert profile.row("SELECT hits, self_ns, wait_ns, overhead_ns FROM lines") == expected
    assert profile.function("idle").max_ns is None


@pytest.mark.parametrize("clock", ["tsc", "monotonic"])
def test_events_nest_even_where_ticks_are_equal(profile, clock):
    with closing(create(profile.path, clock)) as writer:
        main, outer, inner, empty = (writer.catalog.named_function_id(n, measured=True) for n in "moie")
        writer.update(start_tick=100, tick_hz=2 * 10**9)
        calls = rows([1, inner, 2, 110, 20, 9], [1, outer, 1, 110, 20, 9], [1, empty, 1, 130, 0, 0])
        writer.append("call_event", calls)
        writer.append("line_event", rows([1, writer.catalog.line_id(inner, SourceLine("a.c", 7)), 110]))
        writer.put("open_call", 1, rows([1, 0, main, 100, 50]))
    assert profile.rows("SELECT time_ns, kind, function, line FROM events") == [
        (0, "enter", "m", None),
        (5, "enter", "o", None),
        (5, "enter", "i", None),
        (5, "line", "i", 7),
        (15, "exit", "i", None),
        (15, "exit", "o", None),
        (15, "enter", "e", None),
        (15, "exit", "e", None),
    ]
    assert profile.value("SELECT max(tsc) FROM events") == (130 if clock == "tsc" else None)
    assert profile.row("SELECT function, start_ns, duration_ns FROM calls WHERE NOT finished") == ("m", 0, 50)


def test_a_caller_becomes_a_function_once_it_is_measured(writer, profile):
    id = writer.catalog.function_id(None, function("f"), measured=False, own=True)
    writer.mark_cut_at_tail_call([id])
    writer.commit()
    assert profile.calls() == {}
    assert writer.catalog.function_id(None, function("f"), measured=True, own=True) == id
    writer.catalog.function_id(None, function("f"), measured=False, own=False)
    writer.commit()
    assert profile.row("SELECT measured, own, cut_at_tail_call FROM function") == (1, 1, 1)


def test_names_of_folded_unknown_and_undecodable_functions(writer, profile):
    folded = function("a", r"C:\src\a.c", aliases=(Alias("b", "b.c", 1), Alias("a", "c.c", 1)))
    writer.catalog.function_id(None, folded, measured=True, own=True)
    writer.catalog.named_function_id("libc.so.6+0x1ab", "libc.so.6", measured=True)
    writer.catalog.function_id(None, function("caf\udce9", "/caf\udce9.c"), measured=True, own=True)
    writer.skip("\udcff", "\udcff", "\udcff")
    writer.notice("\udcff")
    writer.put_thread(1, 1, 1, "\udcff", 0, 0)
    writer.commit()
    assert profile.rows("SELECT name, module, filename FROM functions") == [
        ("a / b", None, "a.c"),
        ("libc.so.6+0x1ab", "libc.so.6", None),
        ("caf?", None, "caf?.c"),
    ]


def test_typed_rows_have_the_columns_of_the_views(profile):
    write(profile.path, [Node("main", 1)])
    views = {
        "run": typed.Run,
        "functions": typed.Function,
        "lines": typed.Line,
        "callers": typed.Caller,
        "call_tree": typed.TreeNode,
        "events": typed.Event,
        "calls": typed.Call,
        "threads": typed.Thread,
        "skipped": typed.Skipped,
        "repeats": typed.Repeat,
    }
    for view, row in views.items():
        assert (
            tuple(name for (name,) in profile.rows("SELECT name FROM pragma_table_info(?)", view))
            == row._fields
        )


def test_rows_that_were_dropped_take_no_room_in_the_closed_profile(writer, profile):
    writer.put("call_total", 1, rows(*((1, site, 1, 1, 1) for site in range(50_000))))
    writer.commit()
    full = profile.path.stat().st_size
    writer.put("call_total", 1, rows([1, 7, 1, 1, 1]))
    writer.close()
    assert profile.path.stat().st_size < full / 4
    assert profile.value("SELECT site_id FROM call_total") == 7
