"""The tutorial's commands do what it says."""

import re
import shlex
import shutil

from tests.profiling import INSTRUMENT, execute
from tests.toolchain import ROOT


def test_tutorial(tmp_path):
    shutil.copytree(ROOT / "samples", tmp_path, dirs_exist_ok=True)
    tutorial = (ROOT / "docs/tutorial.md").read_text()
    commands = "".join(re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL)).splitlines()
    outcomes, hottest = {}, []
    for command in commands:
        script = f'instrument() {{ {shlex.join(INSTRUMENT)} "$@"; }}; {command}'
        outcome = outcomes[command] = execute(tmp_path, "sh", "-c", script, timeout=120)
        assert outcome.status == 0, outcome.stderr
        if re.match(r"instrument (--sample|rerun)", command):
            hottest.append(outcome.profile.value("SELECT name FROM functions ORDER BY self_ns DESC LIMIT 1"))
    *before, after = hottest
    assert before == ["CMainFrame::BubbleSort"] * 5
    assert after != "CMainFrame::BubbleSort"
    comparisons = re.search(r"comparison ran ([\d,]+) times", tutorial)[1]
    assert comparisons in outcomes["instrument lines BubbleSort"].stdout
    assert re.search(r"faster.*BubbleSort|BubbleSort.*faster", outcomes["instrument diff"].stdout)
    assert (tmp_path / "sorts.html").stat().st_size > 0
