"""The sample's window, driven through its menu as a user would."""

import os
import subprocess
import time

import pytest

from tests import windows
from tests.acceptance import sample
from tests.profiling import finish
from tests.reports.asking import ask, ask_json
from tests.toolchain import require, run_tool

SORTS = ("Quick", "Comb", "Heap", "Merge", "Bubble")


@pytest.fixture(scope="module")
def display():
    """A prefix has one desktop. While that of a program without a display lasts, no window can open there."""
    prefix = windows.wine_environment(prefix_name="wine-display")["WINEPREFIX"]
    reading, writing = os.pipe()
    command = [require("Xvfb", "xvfb"), "-displayfd", str(writing), "-screen", "0", "800x600x24", "-noreset"]
    with subprocess.Popen(command, pass_fds=[writing], stderr=subprocess.DEVNULL) as server:
        os.close(writing)
        with open(reading) as pipe:
            yield {"DISPLAY": f":{pipe.readline().strip()}", "WINEPREFIX": prefix}
        server.terminate()


class Keyboard:
    def __init__(self, display):
        self._environment = os.environ | display

    def _xdotool(self, *words):
        return run_tool(require("xdotool", "xdotool"), *words, env=self._environment, timeout=100)

    def press(self, title, *keys):
        window = self._xdotool("search", "--sync", "--onlyvisible", "--name", f"^{title}$").split()[0]
        self._xdotool("windowfocus", "--sync", window, "sleep", "0.3", "key", "--delay", "150", *keys)


@pytest.mark.timed  # BubbleSort heads the list by 10 ms, which one preemption of another sort can undo
def test_menu_and_dialog(tmp_path, host, display):
    flags = ("-std=c++17", "-O2", "-DSORTS_WINDOW", "-mwindows")
    program = windows.build_clang_pdb(*flags, *sample.SOURCES, output="sorts.exe")
    keyboard = Keyboard(display)
    with host.started(
        tmp_path, "--only", "MainFrm.cpp", "--only", "Window.cpp", program, env=display
    ) as process:

        def sort(letter):
            keyboard.press("Sorts", "alt+s", letter)
            assert "comparisons" in process.stdout.readline()

        def order(*words):
            ask(tmp_path, *words)

        sort("q")
        order("reset")
        sort("h")
        order("pause")
        sort("c")
        alone = {
            row["name"].removeprefix("CMainFrame::"): calls
            for row in ask_json(tmp_path, "report")
            if row["filename"] == "MainFrm.cpp" and (calls := row["calls"] + row["inlined_calls"])
        }
        order("reset")
        order("resume")
        for name in SORTS:
            order("mark", name)
            sort(name[0].lower())
        order("mark", "about")
        keyboard.press("Sorts", "alt+h", "a")
        keyboard.press("About Sorts", "shift")
        time.sleep(1)
        keyboard.press("About Sorts", "Return")
        keyboard.press("Sorts", "alt+f", "x")
        outcome = finish(process, tmp_path)
    assert outcome.status == 0, outcome.stderr
    rows = outcome.profile.rows(
        "SELECT * FROM functions WHERE filename = 'MainFrm.cpp' ORDER BY self_ns DESC"
    )
    assert (rows[0].name, rows[0].calls) == ("CMainFrame::BubbleSort", 1)
    assert outcome.profile.function("CMainFrame::OnSort").calls == 5
    assert outcome.profile.value("SELECT wait_ns FROM functions WHERE name LIKE '%OnAbout'") > 0.9e9
    assert "Threads were idle" in outcome.stderr
    by_phase = (
        "SELECT phase, function FROM phase_functions WHERE function LIKE '%Sort' AND calls + inlined_calls"
    )
    ran = {*outcome.profile.rows(by_phase)}
    assert ran == {(name, f"CMainFrame::{each}Sort") for name in SORTS for each in (name, "On")}
    items = outcome.profile.value(
        "SELECT calls + inlined_calls + 1 FROM functions WHERE name LIKE '%::Merge'"
    )
    assert alone == {"OnSort": 1, "HeapSort": 1, "SiftDown": items // 2 + items - 1}
