"""keystone can mis-encode in silence, so every template is decoded again by capstone."""

import re
from itertools import pairwise

import pytest

from instrumenter.agent.source import read_source
from instrumenter.architecture import X86, X86_64
from instrumenter.rewriter.analysis.instructions import decode
from instrumenter.rewriter.emitting import templates
from instrumenter.rewriter.target import Probing, Target

pytestmark = pytest.mark.quick

TARGETS = [
    Target("linux", X86_64),
    Target("linux", X86),
    Target("windows", X86_64),
    Target("windows", X86),
    Target("windows", X86_64, slot_array_field=0x1780),
]


def disassemble(template, target):
    instructions = list(decode(template.code, 0, target.arch))
    assert sum(len(each.code) for each in instructions) == len(template.code)
    return [f"{each.mnemonic} {each.operands}".strip() for each in instructions]


@pytest.mark.parametrize(
    "target, register, expected",
    [
        (TARGETS[0], 3, ["mov rbx, qword ptr fs:[0]"]),
        (TARGETS[0], 12, ["mov r12, qword ptr fs:[0]"]),
        (TARGETS[1], 2, ["mov edx, dword ptr gs:[0]"]),
        (TARGETS[2], 11, ["mov r11, qword ptr gs:[0]"]),
        (TARGETS[3], 0, ["mov eax, dword ptr fs:[0]"]),
        (
            TARGETS[4],
            1,
            ["mov rcx, qword ptr gs:[0x1780]", "test rcx, rcx", "je 0x15", "mov rcx, qword ptr [rcx]"],
        ),
    ],
)
def test_the_thread_is_reached_through_its_segment(target, register, expected):
    template = templates.probe("load_thread", target, register)
    assert disassemble(template, target) == expected
    assert template.fields == (("thread_slot", len(template.code) - 4),)


@pytest.mark.parametrize("target", TARGETS, ids=str)
def test_each_probe_has_the_fields_that_its_source_names(target):
    for name, source in templates.probe_sources().items():
        template = templates.probe(name, target)
        assert disassemble(template, target), name
        named = set(re.findall(r"\$\{(slot|value|place|amount)\}", re.sub(r"#.*", "", source)))
        assert {field for field, _ in template.fields} - {"thread_slot", "slot_high"} == named, name


@pytest.mark.parametrize("target", TARGETS[:2], ids=str)
def test_a_counter_works_through_every_scratch_register(target):
    for register in target.scratch_registers:
        first, *_ = disassemble(templates.probe("count", target, register), target)
        assert re.fullmatch(rf"add [qd]word ptr \[{target.arch.register_names[register]}\], 1", first)


@pytest.mark.parametrize("target", TARGETS[:2], ids=str)
def test_a_jump_goes_through_its_table_in_every_register(target):
    for register, name in enumerate(target.arch.register_names):
        *steps, jump = disassemble(templates.probe("jump_through_table", target, register), target)
        assert [step.split(",")[0] for step in steps] == [f"shl {name}", f"add {name}"]
        assert re.fullmatch(rf"jmp [qd]word ptr \[{name}\]", jump)


@pytest.mark.parametrize("target", TARGETS, ids=str)
@pytest.mark.parametrize("keep_flags", [False, True])
def test_routines_name_no_address_by_accident(target, keep_flags):
    """The mis-encodings turn a segment offset or an absolute address into a rip-relative one."""
    listing = disassemble(
        templates.routines(target, Probing(True, True, throttles=True), keep_flags=keep_flags), target
    )
    assert not [line for line in listing if "rip" in line]
    assert ("sahf" in listing) == keep_flags


@pytest.mark.parametrize("name", ["probes.s", "services.s", "x86_64/routines.s", "x86/routines.s"])
def test_numbers_of_two_digits_are_written_in_hex(name):
    """keystone may read `10` as sixteen."""
    assert not re.findall(r"(?<![\w.$])\d\d+\b", re.sub(r"#.*", "", read_source(name)))


@pytest.mark.parametrize("routine, lines", [("on_enter", False), ("on_exit", False), ("on_line", True)])
def test_the_hottest_routines_keep_their_branches_off_32_byte_boundaries(routine, lines):
    """If this fails, change the padding before the routine."""
    template = templates.routines(TARGETS[0], Probing(True, lines), keep_flags=False)
    start = dict(template.labels)[routine]
    for before, each in pairwise(decode(template.code[start:], start, 8)):
        if each.mnemonic.startswith(("j", "ret")):
            is_fused = each.mnemonic != "ret" and before.mnemonic in ("cmp", "test", "sub")
            assert (before if is_fused else each).address // 32 == each.end // 32, hex(each.address - start)
        if each.mnemonic == "ret":
            break
