"""Our reading of instructions, held against capstone's detailed one, on the code of real libraries."""

from pathlib import Path

import capstone
import pytest
from capstone import x86

from instrumenter.architecture import X86_64
from instrumenter.rewriter.analysis.effects import CARRY, FLAGS, OTHER_FLAGS, effects
from instrumenter.rewriter.analysis.instructions import Kind, decode
from instrumenter.rewriter.target import CX, Target
from instrumenter.symbols.loading import open_image
from tests.toolchain import require

pytestmark = pytest.mark.quick

TARGET = Target("linux", X86_64)
TESTED_FLAGS = {"CF": CARRY, "ZF": OTHER_FLAGS, "SF": OTHER_FLAGS, "OF": OTHER_FLAGS, "PF": OTHER_FLAGS}


def number_of(name):
    for number, whole in enumerate(X86_64.register_names):
        stem = whole[1:]
        parts = (f"{whole}d", f"{whole}w", f"{whole}b") if number >= 8 else (f"e{stem}", stem, f"{stem}l")
        if name in (whole, *parts) or (number < 4 and name in (f"{stem[0]}l", f"{stem[0]}h")):
            return number
    return None


@pytest.fixture(scope="module")
def pairs():
    """One of each form in the C library, which holds much hand-written and vector code."""
    image = open_image(Path(require("/usr/lib/x86_64-linux-gnu/libc.so.6", "libc6")))
    start, end = max(image.code_ranges, key=lambda code: code.end - code.start)
    forms = {}
    while start < end:
        for instruction in decode(image.read(start, min(end - start, 1 << 16)), start, X86_64):
            forms.setdefault(instruction.code[:3], instruction)
            start = instruction.end - 1
        start += 1
    detailed = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    detailed.detail = True
    assert len(forms) > 5000
    return [(ours, next(detailed.disasm(ours.code, ours.address))) for ours in forms.values()]


def test_no_read_is_missed_and_no_write_is_made_up(pairs):
    for ours, theirs in pairs:
        reads, overwritten = effects(ours.mnemonic, ours.operands)
        read, written = (
            {number_of(theirs.reg_name(r)) for r in group} - {None} for group in theirs.regs_access()
        )
        text = f"{ours.mnemonic} {ours.operands}"
        clears = ours.mnemonic == "xor" and len(read) == 1 and overwritten & ~FLAGS
        assert clears or all(reads >> number & 1 for number in read), text
        assert all(number in written for number in range(16) if overwritten >> number & 1), text
        if x86.X86_GRP_FPU not in theirs.groups and not ours.mnemonic.startswith(("f", "prefetch", "movs")):
            for flag, mask in TESTED_FLAGS.items():
                assert reads & mask or not theirs.eflags & getattr(x86, f"X86_EFLAGS_TEST_{flag}"), text


def test_a_wide_compare_and_exchange_reads_four_registers():
    """Its operand is spelled like a vector's, and the C library has none."""
    (instruction,) = decode(bytes.fromhex("f0480fc70f"), 0, X86_64)
    assert instruction.mnemonic == "lock cmpxchg16b"
    assert effects(instruction.mnemonic, instruction.operands)[0] & 0b1111 == 0b1111


def test_rip_relative_fields_are_found(pairs):
    relative = [(ours, theirs) for ours, theirs in pairs if "[rip" in ours.operands]
    assert len(relative) > 100
    for ours, theirs in relative:
        assert (ours.rip_field, ours.target) == (theirs.modrm_offset + 1, ours.end + theirs.disp)


@pytest.mark.parametrize(
    "code, expected",
    [
        ("ffe0", "rcx, rax"),
        ("3e41ffe3", "rcx, r11"),
        ("42ff24e0", "rcx, qword ptr [rax + r12*8]"),
        ("ff2424", "rcx, qword ptr [rsp + 0x88]"),
        ("ff6424f8", "rcx, qword ptr [rsp + 0x80]"),
        ("41ff642408", "rcx, qword ptr [r12 + 8]"),
        ("ff24c500104000", "rcx, qword ptr [rax*8 + 0x401000]"),
        ("64ff20", "rcx, qword ptr fs:[rax]"),
    ],
)
def test_a_jumps_operand_is_loaded_from_under_our_pushes(code, expected):
    (jump,) = decode(bytes.fromhex(code), 0, X86_64)
    assert jump.kind is Kind.INDIRECT_JUMP
    (load,) = decode(jump.with_operand(TARGET, 0x8B, CX, 0x88)[0], 0, X86_64)
    assert (load.mnemonic, load.operands) == ("mov", expected)
