"""Line counts from gcov, the independent truth for `lines.hits`."""

import json

from tests.toolchain import require, run_tool


def gcov_hits(folder, compiler, source, *other_arguments, program_arguments=()):
    """Builds the program for coverage at -O0, runs it, and gives one source's counts by line."""
    require("gcov", "gcc")
    run_tool(compiler, "-O0", "--coverage", source, *other_arguments, "-o", "covered", cwd=folder)
    run_tool(folder / "covered", *program_arguments, cwd=folder)
    data = next(folder.glob(f"covered-{source.stem}.gcda"))
    report = json.loads(run_tool("gcov", "--json-format", "--stdout", data, cwd=folder))
    (file,) = (file for file in report["files"] if file["file"] == str(source))
    return {line["line_number"]: line["count"] for line in file["lines"]}
