"""Has the real tools read an export, and returns the figures that they print."""

import html
import json
import re
from collections import Counter
from decimal import Decimal
from pathlib import Path

from tests.profiling import execute
from tests.toolchain import require, run_tool


def _number(text):
    return int(text.replace(",", ""))


def _plain(name):
    """Without the mark that the export, or pprof, gives an inlined function."""
    return re.sub(r"( \((inlined|inline|partial-inline)\)|_\[i\])$", "", name)


def _quietly(folder, *argv):
    """These tools only warn of a line that they cannot read."""
    outcome = execute(folder, *argv)
    assert (outcome.status, outcome.stderr) == (0, "")
    return outcome.stdout


def callgrind_annotate(path, *options):
    return _quietly(path.parent, require("callgrind_annotate", "valgrind"), "--threshold=100", *options, path)


def callgrind_costs(path, *options):
    """The program's total, and each function's cost."""
    output = callgrind_annotate(path, "--auto=no", *options)
    total = re.search(r"^ *([\d,]+) .*PROGRAM TOTALS", output, re.MULTILINE)[1]
    costs = Counter()
    for cost, name in re.findall(
        r"^ *([\d,]+) \( *[\d.]+%\) [^:\n]+:(.*?)(?: \[\S+\])?$", output, re.MULTILINE
    ):
        costs[_plain(name)] += _number(cost)
    return _number(total), costs


def flamegraph_widths(path):
    """The inclusive count of each name, summed over its frames."""
    script = require("/usr/share/perl5/Devel/NYTProf/flamegraph.pl", "libdevel-nytprof-perl")
    widths = Counter()
    picture = _quietly(path.parent, "perl", script, "--minwidth=0", path)
    for name, count in re.findall(r"<title>(.*?) \(([\d,]+) samples, [\d.]+%\)</title>", picture):
        widths[_plain(html.unescape(name))] += _number(count)
    return widths


def speedscope_times(path):
    """Each function's self time, from a file that speedscope's schema accepts."""
    package = Path(require("speedscope", "speedscope, from npm")).resolve().parent.parent
    validator = require("/usr/bin/jsonschema", "python3-jsonschema")
    run_tool(validator, "--instance", path, package / "dist/release/file-format-schema.json")
    document = json.loads(path.read_bytes())
    times = Counter()
    for thread in document["profiles"]:
        assert (thread["unit"], thread["endValue"]) == ("nanoseconds", sum(thread["weights"]))
        for stack, weight in zip(thread["samples"], thread["weights"], strict=True):
            times[_plain(document["shared"]["frames"][stack[-1]]["name"])] += weight
    return times


def pprof_listing(path, kind, *options):
    unit = [] if kind == "calls" else ["-unit=ns"]
    top = ["-top", "-nodefraction=0", "-nodecount=1000", f"-sample_index={kind}", *unit, *options]
    return _quietly(path.parent, require("go", "golang-go"), "tool", "pprof", *top, path)


def pprof_top(path, kind, *options):
    """Each function's flat and cumulative figure."""
    output = pprof_listing(path, kind, *options)
    rows = re.findall(r"^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*)$", output, re.MULTILINE)
    return [+Counter({_plain(row[2]): int(row[column]) for row in rows}) for column in (0, 1)]


def trace_calls(path):
    """Thread, name, depth, start and end of each call, in nanoseconds. Fails unless they nest strictly."""
    stacks, clocks, calls = {}, {}, []
    for event in json.loads(path.read_bytes(), parse_float=Decimal)["traceEvents"]:
        if event["ph"] == "M":
            continue
        thread, now = event["tid"], int(event["ts"] * 1000)
        stack = stacks.setdefault(thread, [])
        assert now >= clocks.get(thread, 0)
        clocks[thread] = now
        if event["ph"] == "B":
            stack.append((event["name"], now))
        else:
            name, start = stack.pop()
            assert (event["ph"], event["name"]) == ("E", name)
            calls.append((thread, name, len(stack), start, now))
    assert not any(stacks.values())
    return calls
