"""The programs that the ELF tests read, and what other tools say about them."""

import json
import os
from pathlib import Path

from tests.toolchain import compile_program, require, run_tool

PROGRAMS = Path(__file__).resolve().parent / "programs"


def shapes(compiler, *flags):
    if "-fuse-ld=lld" in flags:
        require("ld.lld", "lld")
    return compile_program(compiler, *flags, PROGRAMS / "main.cpp", PROGRAMS / "shapes.cpp")


def place(file, text):
    """The full path and number of the first source line that holds the text."""
    lines = (PROGRAMS / file).read_text().splitlines()
    return str(PROGRAMS / file), next(number for number, line in enumerate(lines, 1) if text in line)


def named(module, name):
    return [function for function in module.functions().functions if function.name == name]


def nm(image):
    """Each symbol's name, address and size."""
    rows = [line.split() for line in run_tool("nm", "-P", "--defined-only", image.path).splitlines()]
    return [(row[0], int(row[2], 16) - image.link_base, int(row[3], 16) if row[3:] else 0) for row in rows]


def addresses(image):
    return {name: address for name, address, _ in nm(image)}


def symbolized(image, wanted):
    """For each address, llvm-symbolizer's lines from the outermost in; none where it knows no line."""
    tool = require("llvm-symbolizer", "llvm")
    linked = [hex(address + image.link_base) for address in wanted]
    answers = json.loads(run_tool(tool, "--output-style=JSON", f"--obj={image.path}", *linked))
    return [
        tuple((os.path.normpath(frame["FileName"]), frame["Line"]) for frame in frames[::-1] if frame["Line"])
        if frames[0]["Line"]
        else ()
        for frames in (answer["Symbol"] for answer in answers)
    ]


def everything(module):
    listed = module.functions()
    return listed, [module.line_table(function) for function in listed.functions]
