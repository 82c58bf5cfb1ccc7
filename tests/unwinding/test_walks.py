"""Stacks and tables that are made up, or damaged."""

import random
import struct
from pathlib import Path

import pytest

from instrumenter.architecture import X86_64
from instrumenter.errors import SymbolError
from instrumenter.symbols.loading import open_image
from instrumenter.unwinding.code_map import Code, CodeMap, Region
from instrumenter.unwinding.expressions import compile_expression
from instrumenter.unwinding.memory import StackMemory, UnreadableError
from instrumenter.unwinding.rules import (
    BadTableError,
    Outermost,
    PlainRule,
    UnknownRegisterError,
    UnwindTable,
)
from instrumenter.unwinding.stacks import StackEnd
from instrumenter.unwinding.tables import code_of
from instrumenter.unwinding.unwinder import MOST_FRAMES, Unwinder
from tests.toolchain import compile_program

PROGRAMS = Path(__file__).parent / "programs"
START = 0x900


class SmallFrames(UnwindTable):
    """Every frame is a local and a return address."""

    def rule(self, address, interrupted):
        return Outermost() if address == START - 1 else PlainRule(False, 16, 0)

    def entry(self, address):
        return None


def small_frames():
    return Unwinder(CodeMap([Region(0, 0x1000, 0, Code(SmallFrames, None), None)]), X86_64)


def unwind(unwinder, returns, copied=None):
    data = b"".join(struct.pack("<QQ", 0x123, address) for address in returns)
    sp = 0x7000_0000 - len(data)
    return unwinder.unwind(X86_64.registers(ip=5, sp=sp), StackMemory(sp, data[:copied]))


def test_remembered_frames_never_outlive_a_change():
    unwinder, chance = small_frames(), random.Random(1)
    returns = [*(chance.randrange(1, 0x800) for _ in range(700)), START]
    for _ in range(200):
        returns[chance.randrange(700)] = chance.randrange(1, 0x800)
        outer = returns[chance.randrange(200) :]
        stack = unwind(unwinder, outer)
        assert ([frame.pc for frame in stack.frames()], stack.cut) == ([5, *outer], False)


def test_a_stack_that_cannot_be_finished_says_why():
    unwinder = small_frames()
    assert unwind(unwinder, [7] * 500 + [START]).ending is StackEnd.COMPLETE
    short = unwind(unwinder, [7] * 500 + [START], copied=16 * 300)
    assert (short.ending, len(short.sites)) == (StackEnd.NO_MEMORY, 301)
    assert unwind(unwinder, [7, 0x5000, START]).ending is StackEnd.NO_RULE
    assert unwind(unwinder, [7] * 2 * MOST_FRAMES + [START]).ending is StackEnd.TOO_DEEP


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("77 08 80 00 3f 1a 3b 2a 33 24 22", 0x1010),  # a PLT entry, past its push
        ("77 00 06 23 08", 42 + 8),
        ("35 33 16 1c", 2**64 - 2),
        ("31 32 33 17 1c 1c", 4),
        ("09 f9 32 1b", 2**64 - 3),
        ("09 f8 31 26", 2**64 - 4),
        ("09 ff 08 3f 25", 1),
        ("37 31 28 01 00 38 15 00 1e", 49),
    ],
)
def test_expressions(code, value):
    formula = compile_expression(bytes.fromhex(code), X86_64)
    assert (
        formula(X86_64.registers(sp=0x1000, ip=0x40B), 0, StackMemory(0x1000, struct.pack("<Q", 42))) == value
    )


def test_any_expression_ends():
    chance = random.Random(2)
    outcomes = set()
    for _ in range(5000):
        code = bytes(
            chance.choice([*range(0x34), 0x77, 0x92, 0x94, 0xFF]) for _ in range(chance.randrange(9))
        )
        try:
            compile_expression(code, X86_64)(X86_64.registers(sp=8), 0, StackMemory(0, bytes(64)))
            outcomes.add(None)
        except (BadTableError, UnreadableError, UnknownRegisterError) as error:
            outcomes.add(type(error))
    assert outcomes >= {None, BadTableError, UnreadableError}


def table_spans(image):
    if image.system == "windows":
        return [
            (s.file_offset, s.end - s.start) for s in image.file.sections if s.name in (".pdata", ".xdata")
        ]
    return [(header.offset, header.size) for name, header in image.file.sections.items() if "_frame" in name]


@pytest.mark.parametrize(
    "build",
    [
        "gcc -O2 -shared -fPIC",
        "gcc -O2 -shared -fPIC -g -fno-asynchronous-unwind-tables",
        "x86_64-w64-mingw32-gcc -O2 -nostdlib -etour",
    ],
)
def test_damaged_tables_give_stacks_and_no_errors(build, tmp_path):
    program = compile_program(*build.split(), PROGRAMS / "tour.c", PROGRAMS / "probe.c", output="tour.exe")
    whole, spans = program.read_bytes(), table_spans(open_image(program))
    chance, endings = random.Random(3), set()
    for round in range(120):
        data = bytearray(whole)
        start, size = chance.choice(spans)
        at = start + chance.randrange(size)
        if round % 4 == 0:
            data[at : start + size] = chance.choice([b"\0", b"\xff"]) * (start + size - at)
        for _ in range(chance.randrange(1, 12)):
            data[start + chance.randrange(size)] = chance.randrange(256)
        (path := tmp_path / str(round)).write_bytes(data)
        try:
            image = open_image(path)
        except SymbolError:
            continue
        unwinder = Unwinder(
            CodeMap([Region(0, image.size, 0, code_of(lambda image=image: image), None)]), X86_64
        )
        code = max(image.code_ranges, key=lambda code: code.end - code.start)
        words = [
            chance.choice([chance.randrange(*code), 0x10_0000 + chance.randrange(4096)]) for _ in range(512)
        ]
        memory = StackMemory(0x10_0000, struct.pack("<512Q", *words))
        for pc in range(code.start, code.end, 13):
            stack = unwinder.unwind([0x10_0100] * 16 + [pc], memory)
            assert len(stack.frames()) <= MOST_FRAMES + 256
            endings.add(stack.ending)
    assert endings >= {StackEnd.NO_RULE, StackEnd.NO_MEMORY}
