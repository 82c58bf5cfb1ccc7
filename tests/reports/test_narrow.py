"""What stays readable in a narrow terminal."""

import io
import re

import pytest

from instrumenter.reports.layout import Layout
from instrumenter.reports.page import CodeLine, Column, Share, Styled, Table
from instrumenter.reports.terminal import show

SOURCE = [
    '            total += lookup("größe 表", items[index].name, 42) + fallback(items[index].price * 1.25);',
    "x" * 150,
    "\t\t\t\t\t\t\t\t\t\t\t\tdeeply(nested, within, twelve, blocks);",
]


def listing(*rows):
    return [Table([Column("Hits", lambda row: row[0]), Column("", lambda row: row[1], "prose")], rows)]


def laid_out(page, width):
    return [line.plain() for line in Layout(width, ascii_only=False).lines(page)][1:]


@pytest.mark.parametrize("width", [20, 40, 80])
@pytest.mark.parametrize("position", range(len(SOURCE)))
def test_a_hot_line_is_wrapped_whole_and_a_cold_one_cut(width, position):
    hot = laid_out(listing(("7", CodeLine("a.c", SOURCE, position, is_notable=True))), width)
    assert "".join("".join(hot).split()) == "7" + "".join(SOURCE[position].split())
    assert max(len(line) + line.count("表") for line in hot) <= width
    (cold,) = laid_out(listing(("7", CodeLine("a.c", SOURCE, position))), width)
    assert cold.split()[1][:4] == SOURCE[position].strip()[:4]


def test_the_rest_of_a_wrapped_line_keeps_its_colours(monkeypatch):
    def shown(columns):
        monkeypatch.setenv("COLUMNS", str(columns))
        show(listing(("7", CodeLine("a.c", SOURCE, 0, is_notable=True))), stream := io.StringIO())
        return stream.getvalue()

    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    number = re.search(r"\x1b\[[\d;]+m1\.25\x1b\[0m", shown(200))[0]
    assert number in shown(50).splitlines()[-1]


def test_remarks_without_room_in_their_column_stay_beneath_each_other():
    remarks = ["-> 540 ms in 274,510 calls of parser::parse", "-> 4 more"]
    page = listing(("1,000,000,000", "parse();"), *(("", Styled(f"  {text}", "")) for text in remarks))
    lines = laid_out(page, 50)[1:]
    assert [line.strip() for line in lines] == remarks
    assert lines[0].index("->") == lines[1].index("->")


def test_bars_go_before_a_name_is_cut():
    name = "    " + "a_name_of_forty_characters".ljust(40, "_")
    page = [Table([Column("Of", lambda row: Share(1), "share"), Column("Function", str, "name")], [name])]
    assert laid_out(page, 56) == [f"100.0%  {name}"]
