"""A thread may stand at any instruction when it is moved into a clone."""

import re
from pathlib import Path

import pytest

from instrumenter.architecture import X86_64
from instrumenter.options import Options
from instrumenter.places.modules import Modules
from instrumenter.rewriter.address_map import AddressMap
from instrumenter.rewriter.cached import module_plan
from instrumenter.rewriter.target import Probing, Target
from instrumenter.symbols.loading import open_image
from tests.toolchain import compile_program, run_tool

pytestmark = pytest.mark.quick


def test_a_thread_at_a_switch_does_not_jump_into_the_original():
    program = compile_program("gcc", "-O2", "-g", "-pthread", Path(__file__).with_name("busy.c"))
    listing = run_tool("objdump", "--disassemble=mix", program)
    address, jump = re.search(r"(\w+):\t([0-9a-f ]+)\t(?:notrack )?jmp +\*", listing).groups()
    selection = Modules.before_launch(Options(function=("mix",)), open_image(program)).selections[0]
    plan = module_plan(selection, Target("linux", X86_64), Probing(True, False))
    place = AddressMap(plan.moves, plan.patch_jumps, 0, 0).clone(int(address, 16))
    assert place is not None
    assert not bytes(plan.code)[place:].startswith(bytes.fromhex(jump))
