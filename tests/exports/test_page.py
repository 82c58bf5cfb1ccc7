"""The HTML report in Chromium and Firefox, driven by mouse and keyboard."""

import time

import pytest

from instrumenter.exports.html import contents
from tests.acceptance.sample import COMPARISON_LINE, MAIN_FRAME
from tests.exports.page_reading import (
    CHROMIUM_ONLY,
    current_tab,
    names,
    on_canvas,
    selected_line,
    spelled,
    table,
    tip_at,
)
from tests.exports.recordings import MARKUP, NAMES, frequent_calls, sorts, troublesome, workers
from tests.profiling import line_of, wait_until
from tests.reports.asking import ask, row_of
from tests.store.examples import optimised, reentrant
from tests.store.profiles import MS, Node, write
from tests.timeline import subjects as timeline

BUBBLE = "CMainFrame::BubbleSort"
ANONYMOUS = "(anonymous namespace)::"


def staged(folder):
    """Two threads that share a path, and a function with two callers."""

    def main(copy_ms):
        load = Node("load", 10 * MS, [Node("copy", copy_ms * MS, calls=3)])
        return Node("main", 0, [load, Node("save", 5 * MS, [Node("copy", 20 * MS, calls=2)])])

    return write(folder / "profile.db", [main(40)], [main(90)])


def test_statistics_shows_sorts_and_searches(browser, show):
    show(profile := sorts("--clock", "tsc"))
    rows = table(browser, "Statistics")
    stored = profile.rows("SELECT * FROM functions ORDER BY self_ns DESC, total_ns DESC")
    assert names(browser) == [row.name.removeprefix(ANONYMOUS) for row in stored]
    assert [row["Calls"] for row in rows] == [f"{row.calls:,}" for row in stored]
    assert (rows[0]["Self"], rows[0]["Total"]) == (spelled(stored[0].self_ns), spelled(stored[0].total_ns))

    browser.click("[role=columnheader]", "Calls")
    assert names(browser)[0] == "CMainFrame::MergeSort"
    browser.click("[role=columnheader]", "Calls")
    assert names(browser)[-1] == "CMainFrame::MergeSort"
    browser.press("/", *"mainfrm SIFT", "Enter")
    assert names(browser) == browser.texts("#inspector h2") == ["CMainFrame::SiftDown"]
    bars = browser.evaluate("[...document.querySelectorAll('.histogram [title]')].map((bar) => bar.title)")
    assert (
        sum(int(bar.split()[0].replace(",", "")) for bar in bars) == sorts().calls()["CMainFrame::SiftDown"]
    )


@pytest.mark.parametrize("fragment", ["", "tab=tree", "tab=tree&tree=bottom-up"])
def test_each_name_leads_to_its_own_line_and_back(browser, show, fragment):
    show(sorts("--only", "MainFrm.cpp"), fragment)
    start = current_tab(browser)
    for name in ("CMainFrame::HeapSort", BUBBLE, "CMainFrame::OnSort"):
        browser.click(".row a.name", name)
        assert selected_line(browser) == line_of(MAIN_FRAME, f" {name}(")
        assert f" {name}(" in browser.texts(".listing [aria-selected=true] .code")[0]
        browser.back()
        assert current_tab(browser) == start


def test_line_timing_has_each_lines_figures(browser, show):
    profile = sorts("--lines", "--clock", "tsc")
    show(profile, "tab=lines")
    browser.click(".sidebar .name", BUBBLE)
    (row,) = [row for row in table(browser, "Source") if row["Line"] == str(COMPARISON_LINE)]
    ns = profile.value("SELECT self_ns FROM lines WHERE function = ? AND line = ?", BUBBLE, COMPARISON_LINE)
    assert (row["Hits"], row["Self"]) == (f"{1500 * 1499 // 2:,}", spelled(ns))
    assert row[""] == MAIN_FRAME.read_text().splitlines()[COMPARISON_LINE - 1]
    browser.click("button", "Hottest line")
    hottest = "SELECT line FROM lines WHERE function = ? ORDER BY self_ns DESC LIMIT 1"
    assert selected_line(browser) == profile.value(hottest, BUBBLE)


def test_relations_walks_between_callers_and_callees(browser, show):
    show(sorts(), "tab=relations")
    browser.click(".sidebar .name", "CMainFrame::Partition")
    (caller,) = table(browser, "Called by")
    assert caller["Called by"] == "CMainFrame::QuickSort"
    assert caller["Calls"] == f"{sorts().function('CMainFrame::Partition').calls:,}"
    browser.click("[aria-label='Called by'] .row .share")
    assert browser.texts(".focus .name") == ["CMainFrame::QuickSort"]
    site = line_of(MAIN_FRAME, "= Partition(")
    browser.click("[aria-label='Calls to'] .link", f"MainFrm.cpp:{site}")
    assert selected_line(browser) == site


def tree(browser, figure):
    rows = table(browser, "Call tree")
    return [(name, row[figure], row["Calls"]) for name, row in zip(names(browser), rows, strict=True)]


def test_the_tree_merges_threads_or_keeps_them_apart(browser, show, tmp_path):
    show(staged(tmp_path), "tab=tree")
    merged = [
        ("main", "200 ms", "2"),
        ("load", "150 ms", "2"),
        ("copy", "130 ms", "6"),
        ("save", "50.0 ms", "2"),
    ]
    assert tree(browser, "Total") == merged
    browser.press("End", "ArrowRight")
    assert tree(browser, "Total") == [*merged, ("copy", "40.0 ms", "4")]
    browser.press("ArrowLeft", "ArrowLeft", "ArrowLeft")
    assert tree(browser, "Total") == merged[:1]

    browser.evaluate("document.getElementById('thread').focus()")
    browser.press("ArrowDown")
    assert tree(browser, "Total")[:3] == [
        ("main", "75.0 ms", "1"),
        ("load", "50.0 ms", "1"),
        ("copy", "40.0 ms", "3"),
    ]
    browser.click("[role=tab]", "Statistics")
    assert table(browser, "Statistics")[0]["Self"] == "60.0 ms"


def test_bottom_up_shares_self_time_among_callers(browser, show, tmp_path):
    show(staged(tmp_path), "tab=tree&tree=bottom-up&search=copy")
    assert tree(browser, "Self") == [
        ("copy", "170 ms", "10"),
        ("load", "130 ms", "6"),
        ("main", "130 ms", "6"),
        ("save", "40.0 ms", "4"),
    ]
    assert browser.texts(".toolbar .end") == ["Matches hold 85.0% of 200 ms"]


def test_bottom_up_counts_a_function_beneath_itself_once_and_names_its_callers(browser, show, tmp_path):
    show(reentrant(tmp_path), "tab=tree&tree=bottom-up&search=dispatch")
    rows = [
        (name, row["Self"], row["Total"])
        for name, row in zip(names(browser), table(browser, "Call tree"), strict=True)
    ]
    assert rows[:3] == [
        ("dispatch", "10.0 ms", "100 ms"),
        ("loop", "3.00 ms", "100 ms"),
        ("on_click", "7.00 ms", "67.0 ms"),
    ]


def test_inlined_functions_are_marked_and_counted_in_every_tab(browser, show, tmp_path):
    show(optimised(tmp_path))
    rows = {row["Function"]: row["Calls"] for row in table(browser, "Statistics")}
    assert (rows["keyinlined"], rows["scoreinlined"], rows["clampalso inlined"]) == ("9,000", "~300", "12")
    assert "in doubt" in browser.texts(".footer")[0] and "1 never called" in browser.texts(".footer")[0]
    assert browser.texts("#inspector .note") == ["inlined"]

    browser.press("2")
    (caller,) = table(browser, "Called by")
    assert (caller["Called by"], caller["Calls"]) == ("scoreinlined", "9,000")

    show(optimised(tmp_path), "tab=tree")
    shown = [(row["Function"].lstrip("▼►"), row["Calls"]) for row in table(browser, "Call tree")]
    assert shown[:3] == [("main", "1"), ("scoreinlined", "~300"), ("keyinlined", "9,000")]
    browser.click(".choices button", "Flame graph")
    assert tip_at(browser, 0.2, 58)[2].startswith("inlined  ·  ~300 calls")


def test_library_calls_stand_on_their_lines_and_among_the_callees(browser, show, tmp_path):
    show(optimised(tmp_path), "search=copy")
    browser.press("/", "Enter")
    assert browser.texts("#inspector .pair")[0] == "280 ms in memcpyapp.c:12"
    browser.click("#inspector .pair .link", "app.c:12")
    (row,) = [row for row in table(browser, "Source") if row["Line"] == "12"]
    assert "→ memcpy  ·  40 calls  ·  280 ms" in row[""] and "→ malloc  ·  40 calls  ·  <2 ms" in row[""]
    browser.click(".listing .note a", "memcpy")
    assert [(row["Called by"], row["Calls"]) for row in table(browser, "Called by")] == [("copy", "40")]
    browser.click("[aria-label='Called by'] .row .share")
    assert table(browser, "Calls to")[0]["Calls to"] == "memcpylibrary"


def test_a_line_s_total_holds_its_lambda_once(browser, show, tmp_path):
    show(optimised(tmp_path), "tab=lines")
    (row,) = [row for row in table(browser, "Source") if row["Line"] == "6"]
    assert row["Total"] == "600 ms"


def test_a_phase_that_lacks_the_other_threads_says_so(browser, show, tmp_path):
    show(timeline.run(tmp_path, "clicks", "company", options=("--phase", "tick")).profile)
    assert "hold only the calling thread" in " ".join(browser.texts("body"))


def test_the_flame_graph_zooms_and_leads_to_the_source(browser, show, tmp_path):
    show(staged(tmp_path), "tab=tree&tree=flame")
    third_row = 58
    assert tip_at(browser, 0.72, third_row)[:2] == ["load", "150 ms (75.0%)  ·  20.0 ms in itself"]
    assert tip_at(browser, 0.78, third_row)[0] == "save"
    browser.click_at(*on_canvas(browser, 0.78, third_row))
    assert tip_at(browser, 0.1, third_row)[0] == "save"
    browser.back()
    assert tip_at(browser, 0.2, third_row)[0] == "load"
    browser.click_at(*on_canvas(browser, 0.9, third_row), times=2)
    assert (current_tab(browser), browser.texts(".toolbar .bold")) == ("Line Timing", ["save"])


def test_the_timeline_shows_each_thread_and_zooms(browser, show):
    show(workers(), "tab=timeline")
    assert browser.texts(".toolbar .dim") == ["45 stored calls"]
    first_lane = 74
    main = tip_at(browser, 0.5, first_lane)
    assert (main[0], main[1].endswith("never returned")) == ("main", True)
    assert tip_at(browser, 0.99, first_lane + 20)[0] == "leave"
    browser.click_at(*on_canvas(browser, 0.99, first_lane + 20))
    assert browser.texts("#inspector h2") == ["leave"]
    for _ in range(8):
        browser.turn_wheel(*on_canvas(browser, 0.995, first_lane), -200)
    # Chromium answers before the page has had a wheel event.
    wait_until(lambda: tip_at(browser, 0.01, first_lane + 20)[:1] == ["leave"])

    show(workers(), "tab=timeline&thread=2&search=spin")
    browser.press("/", "Enter")
    browser.click("#inspector .pair .link", "at ")
    longest = workers().value("SELECT max(duration_ns) FROM calls WHERE thread = 2 AND function = 'spin'")
    name, _, time_taken = tip_at(browser, 0.5, first_lane + 20)
    assert (name, time_taken) == ("spin", f"{spelled(longest)} without the probes")


def test_a_link_centres_a_call_at_the_edge_of_the_run(browser, show):
    show(workers(), "tab=timeline&search=leave")
    browser.press("/", "Enter")
    browser.click("#inspector .pair .link", "at ")
    shown = [tip_at(browser, fraction, 94)[:1] for fraction in (0.36, 0.64, 0.7)]
    assert shown == [["leave"], ["leave"], []]


def test_a_timeline_too_long_keeps_the_longest_calls(browser, show, monkeypatch):
    monkeypatch.setattr(contents, "MOST_SPANS", 1)
    show(sorts(), "tab=timeline")
    stored = sorts().value("SELECT count(*) FROM calls")
    assert browser.texts(".toolbar .dim")[0].startswith(f"The longest 1 of {stored:,} stored calls")
    middle_ns = sorts().value("SELECT start_ns + duration_ns / 2 FROM calls WHERE function = 'main'")
    assert tip_at(browser, middle_ns / sorts().run.wall_ns, 74)[0] == "main"


@pytest.mark.parametrize("options", [(), ("--sample",)], ids=str)
def test_a_phase_a_range_and_a_slow_call_narrow_the_other_tabs(browser, show, tmp_path, options):
    def shown():
        browser.press("1")
        return dict(zip(names(browser), table(browser, "Statistics"), strict=True))

    def assert_as_in_the_terminal(*words):
        rows, printed = shown(), ask(tmp_path, "report", *words).replace(" us", " µs")
        figures = timeline.figures(tmp_path, *words)
        assert {name for name in rows if rows[name]["Total"] != "0"} <= figures.keys() <= rows.keys()
        for name in rows.keys() & {"unpack", "load_tile", "render"}:
            assert row_of(printed.split("\n\n")[1], f" {name} ").startswith(rows[name]["CPU"])
            assert options or rows[name]["Calls"] == f"{figures[name]['calls']:,}"
        return rows

    profile = timeline.run(tmp_path, "game", options=("--phase", "load_level", *options)).profile
    show(profile, "tab=timeline")
    assert tip_at(browser, 0.05, 34)[0] == "Phase load_level"
    loaded = profile.value("SELECT end_ns FROM phases") / profile.run.wall_ns
    assert tip_at(browser, loaded - 0.05, 74)[1] == "100% sleep"
    browser.click_at(*on_canvas(browser, 0.05, 34))
    assert browser.texts("#period span") == ["Only phase load_level."]
    assert "render" not in assert_as_in_the_terminal("--phase", "load_level")

    browser.press("5")
    browser.drag(*on_canvas(browser, loaded + 0.02, 300), on_canvas(browser, 0.99, 300)[0])
    start, end = browser.evaluate("state.only").split(":")[1:]
    assert "unpack" not in assert_as_in_the_terminal("--from", f"{start}ns", "--to", f"{end}ns")
    browser.press("3")
    assert "frame" in names(browser) and "load_level" not in names(browser)
    browser.click("#period button")
    assert {"unpack", "render"} <= shown().keys()

    show(profile, f"fn={profile.function('frame').id}")
    browser.click("#inspector .pair .link", "at ")
    assert browser.texts("#period span")[0].startswith("Only the call of frame")
    assert next(iter(shown())) == "load_tile" and "sound" not in shown()
    browser.back()
    browser.back()
    assert "sound" in shown()


def test_skipped_functions_have_their_reasons(browser, show):
    show(profile := sorts("--clock", "tsc"), "tab=skipped")
    shown = {row["Function"]: row["Why it was not measured"] for row in table(browser, "Skipped functions")}
    assert shown == {name.replace(ANONYMOUS, ""): why for name, why in profile.skipped().items()} != {}


def test_changes_are_shown_against_an_older_profile(browser, show, tmp_path):
    def version(name, sort_ms, last):
        children = [Node("sort", sort_ms * MS, lines={4: (9, sort_ms * MS)}), Node("load", 300 * MS)]
        return write(tmp_path / name, [Node("main", MS, [*children, Node(last, 50 * MS)])], lines=True)

    old = version("old.db", 900, "gone")
    show(version("new.db", 100, "fresh"), "", "--against", old.path)
    rows = {row["Function"]: row for row in table(browser, "Changes")}
    verdicts = {
        "sort": "faster",
        "gone": "removed",
        "fresh": "added",
        "load": "within noise",
        "main": "within noise",
    }
    assert {name: row["Verdict"] for name, row in rows.items()} == verdicts
    assert (rows["sort"]["Self before"], rows["sort"]["Change"]) == ("900 ms", "9.0x less")
    assert any("faster" in text for text in browser.texts(".summary .green"))
    browser.click(".choices button", "Lines")
    assert browser.texts(".summary .bold")[0] == "Lines: 1 faster."
    assert [row["Function"] for row in table(browser, "Changes")] == ["sort"]
    browser.click(".row .link", "main.c:4")
    assert selected_line(browser) == 4


def test_what_a_mode_does_not_measure_is_absent_or_explained(browser, show):
    show(sorts("--clock", "none"))
    assert list(table(browser, "Statistics")[0]) == ["Function", "Calls", "%", "Source"]
    browser.press("2")
    assert list(table(browser, "Called by")[0]) == ["Called by", "Calls", "Call site"]
    for key in "35":
        browser.press(key)
        assert "--clock none" in browser.texts(".empty")[0]

    show(sampled := workers("--sample"))
    # The columns of time off the CPU are there only if some of it is notable.
    titles = [title for title in table(browser, "Statistics")[0] if title not in ("Waiting", "Idle")]
    assert titles == ["Function", "CPU", "%", "Total", "Source"]
    assert names(browser)[0] == "spin"
    browser.press("5")
    assert "--sample" in browser.texts(".toolbar .dim")[0]
    browser.press("3")
    browser.click(".choices button", "Waiting")
    assert browser.texts(".toolbar .end") == [
        spelled(sampled.value("SELECT sum(wait_ns - idle_ns) FROM functions"))
    ]


def test_the_default_clock_gives_the_terminal_s_digits(browser, show):
    show(profile := sorts("--events", "none", items=20_000))
    report = ask(profile.path.parent, "report").replace(" us", " µs").splitlines()
    rows = dict(zip(names(browser), table(browser, "Statistics"), strict=True))
    for name, row in rows.items():
        (printed,) = [line for line in report if f" {name} " in line][:1]
        assert printed.lstrip().startswith(row["CPU"]), name


def test_the_default_clock_says_which_calls_were_timed(browser, show):
    show(profile := frequent_calls())
    rows = dict(zip(names(browser), table(browser, "Statistics"), strict=True))
    assert [rows[name]["Max"].startswith("≥") for name in ("main", "fibonacci")] == [False, True]
    browser.press("/", *"fibonacci", "Enter")
    assert f"Timed calls{profile.function('fibonacci').timed_calls:,}" in browser.texts("#inspector dl div")


def test_sampled_paths_claim_no_counts(browser, show):
    show(workers("--clock", "sampled"), "search=spin")
    assert table(browser, "Statistics")[0]["Calls"] == "42"
    browser.press("/", "Enter", "2")
    assert table(browser, "Called by")[0]["Calls"] == "30"
    browser.press("3")
    assert "Calls" not in table(browser, "Call tree")[0]


def test_the_programs_text_stays_text(browser, show, tmp_path):
    show(troublesome(tmp_path))
    assert {name.replace("\n", "\\n") for name in NAMES} <= set(names(browser))
    assert MARKUP in browser.texts("h1")[0]
    browser.click(".row a.name", MARKUP)
    assert table(browser, "Source")[1][""] == f'puts("{MARKUP}");'
    browser.press(*"123456")
    assert browser.evaluate("document.querySelectorAll('img').length + document.scripts.length") == 1


def test_only_the_rows_in_view_exist(browser, show, tmp_path):
    show(write(tmp_path / "profile.db", [Node(f"f{n}", 3000 - n) for n in range(3000)]))
    browser.press("End")
    assert names(browser)[-1] == browser.texts("#inspector h2")[0] == "f2999"
    assert len(names(browser)) < 60
    browser.press("Enter")
    browser.back()
    assert browser.locate(".row[aria-selected=true]")[1] < browser.evaluate("innerHeight")
    assert names(browser)[-1] == "f2999"


def test_an_empty_profile_and_a_stale_address(browser, show, tmp_path):
    stale = "tab=gone&fn=999&thread=9&sort=x&tree=y&measure=z&zoom=9.x&file=99&line=-1&from=5&to=1"
    show(write(tmp_path / "profile.db"), stale)
    for key in "123456":
        browser.press(key)
        assert len(browser.texts(".empty")) >= 1
    show(workers(), stale)
    assert names(browser) != []
    browser.press(*"23456")
    assert current_tab(browser) == "Skipped"


@CHROMIUM_ONLY
def test_the_theme_follows_the_system_until_it_is_switched(browser, show):
    def is_dark():
        return int(browser.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 64

    for scheme in ("dark", "light"):
        browser.send(
            "Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}]
        )
        show(workers())
        assert is_dark() == (scheme == "dark")
        browser.click("#theme")
        assert is_dark() != (scheme == "dark")


@CHROMIUM_ONLY
def test_no_script_runs_while_idle(browser, show):
    show(workers(), "tree=flame")
    for key in "123456":
        browser.press(key)
        browser.settle()
        before = browser.metric("ScriptDuration")
        time.sleep(0.2)
        assert browser.metric("ScriptDuration") == before


def test_a_function_that_was_not_measured_shows_no_zero(browser, show, tmp_path):
    (tmp_path / "main.c").write_text("int a;\nint b;\nint c;\n")
    here = {"file": str(tmp_path / "main.c"), "calls": 0}
    idle = Node("idle", 0, line=2, lines={2: (0, 0)}, **here)
    plugin = Node("plugin", 0, line=3, lines={3: (0, 0)}, unprobed=True, **here)
    show(write(tmp_path / "profile.db", [Node("main", MS, [idle, plugin])], lines=True))
    rows = dict(zip(names(browser), table(browser, "Statistics"), strict=True))
    dash = "\N{EN DASH}"
    assert [rows["idle"][title] for title in ("Self", "Total", "Calls")] == ["0"] * 3
    assert [rows["plugin"][title] for title in ("Self", "Total", "Calls")] == [dash] * 3
    assert "1 never called  ·  1 not measured" in browser.evaluate(
        "document.querySelector('.footer').textContent"
    )
    browser.evaluate("go(toSource([...profile.functions.values()].find((fn) => fn.unprobed)))")
    assert [(row["Hits"], row["Self"]) for row in table(browser, "Source")][1:3] == [("0", "0"), (dash, dash)]
