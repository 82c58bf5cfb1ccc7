"""Call counts from callgrind, the independent truth for real programs."""

import re
from collections import Counter
from functools import cache

from tests.toolchain import build_once, require, run_tool


def function_of(symbol):
    """The function that a piece such as `luaV_concat.part.0` belongs to."""
    return symbol.partition(".")[0]


def code_symbols(program):
    """The names of the program's functions and their pieces, by address."""
    rows = re.findall(r"^(\w+) \w+ [tT] (\S+)", run_tool("nm", "--print-size", program), re.M)
    return {int(address, 16): name for address, name in rows if name != "_start"}


@cache
def callgrind_calls(*command):
    """Calls of each function of the program's own file.

    callgrind takes every arrival at a symbol for a call. Those from within the same function are loops,
    or steps between its pieces, unless a call instruction enters the function itself or the same piece again.
    """
    program = command[0]
    symbols = code_symbols(program)
    listing = run_tool("objdump", "--disassemble", "--no-show-raw-insn", program)
    call_instructions = {int(address, 16) for address in re.findall(r"^ *(\w+):\tcall", listing, re.M)}
    calls = Counter()
    for caller, site, target, count in _arrivals(command):
        if callee := symbols.get(target):
            function = function_of(callee)
            recursion = site in call_instructions and callee in (function, caller)
            if function != function_of(caller) or recursion:
                calls[function] += count
    return calls


def _arrivals(command):
    """The calling symbol, the call's address, its target and its count, for targets in the program's file."""
    tool = [require("valgrind", "valgrind"), "--tool=callgrind", "--callgrind-out-file=callgrind.out"]
    layout = ["--dump-instr=yes", "--dump-line=no", "--compress-strings=no", "--compress-pos=no"]
    argv = [*tool, *layout, "--separate-recs=1", *command]
    folder = build_once(argv, lambda folder: run_tool(*argv, cwd=folder))
    names = {}
    lines = iter((folder / "callgrind.out").read_text().splitlines())
    for line in lines:
        key, _, value = line.partition("=")
        if key in ("ob", "cob", "fn"):
            names[key] = value
        elif key == "calls":
            count, target = value.split()
            site = next(lines).split()[0]
            if names.pop("cob", names["ob"]) == command[0]:
                yield names["fn"], int(site, 16), int(target, 16), int(count)
