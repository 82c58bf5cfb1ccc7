"""The inlined frames at an address: ours, and llvm-symbolizer's."""

import json
import re
from itertools import pairwise
from pathlib import PureWindowsPath

import capstone

from instrumenter.symbols.inlining import Inlining
from tests.toolchain import require, run_tool

ARGUMENTS = re.compile(r"<[^<>]*>|\([^()]*\)")
# In `operator<<int>`, the second bracket opens the arguments.
OPERATOR = re.compile(r"operator(\(\)|<=>|<<=?(?![\w(])|>>=?|->\*?|[<>]=?)")


def own_name(name):
    """Without scopes and template arguments. Whole names are held against those of an unoptimised build."""
    name, count = OPERATOR.sub(lambda found: "operator_" + found[1].encode().hex(), name), 1
    while count:
        name, count = ARGUMENTS.subn("", name)
    name = re.sub(r"\{closure#\d+\}", "{{closure}}", name.rpartition("::")[2].strip())
    return name


def instruction_starts(image, piece):
    mode = capstone.CS_MODE_64 if image.arch.word_size == 8 else capstone.CS_MODE_32
    code = image.read(piece.start, piece.end - piece.start)
    return [each[0] for each in capstone.Cs(capstone.CS_ARCH_X86, mode).disasm_lite(code, piece.start)]


def our_frames(module, function, pieces):
    """For each instruction, from the outermost copy in: its name, and the file and line that call it."""
    inlining = Inlining(module.inlined_copies(function))
    frames = [_frame(copy.definition.name, *(copy.call or ("", 0))) for copy in inlining.copies]
    return {
        address: [frames[position] for position in inlining.nesting(inlining.innermost(address))]
        for piece in pieces
        for address in instruction_starts(module.image, piece)
    }


def llvm_frames(path, link_base, addresses):
    # Version 14 takes the lines of a PDB's inline sites from the row after the right one.
    tool = require("llvm-symbolizer-19", "llvm-19")
    addresses, found = list(addresses), {}
    for first in range(0, len(addresses), 50_000):
        batch = addresses[first : first + 50_000]
        linked = (hex(link_base + address) for address in batch)
        output = run_tool(tool, "--output-style=JSON", "--functions=short", f"--obj={path}", *linked)
        for address, answer in zip(batch, json.loads(output), strict=True):
            frames = answer["Symbol"][::-1]
            found[address] = [
                _frame(inner["FunctionName"], outer["FileName"], outer["Line"])
                for outer, inner in pairwise(frames)
            ]
    return found


def ask_about_inlining(module, listed):
    """Every question, for the tests of damaged files."""
    definitions = [*listed.inlined, *filter(None, (function.inlined_as for function in listed.functions))]
    for function in (*listed.functions, *module.hosts(definitions)):
        list(Inlining(module.inlined_copies(function)).stretches())
    for definition in definitions:
        module.compiled_form(definition)
    module.files_defining("area")


def _frame(name, file, line):
    return own_name(name), PureWindowsPath(file).name if line else "", line
