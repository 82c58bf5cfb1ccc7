"""Checks that the tests of PE files, PDBs and Delphi maps share."""

import random
import time
import tracemalloc
from itertools import pairwise
from pathlib import Path

import capstone

from instrumenter.architecture import X86_64
from instrumenter.errors import SymbolError
from instrumenter.symbols.loading import open_module
from instrumenter.symbols.model import Range
from tests.symbols.inlined_frames import ask_about_inlining

SUBJECTS = Path(__file__).with_name("windows_subjects")


def line_of(name, text):
    (number,) = [n for n, line in enumerate((SUBJECTS / name).read_text().splitlines(), 1) if text in line]
    return number


def named(module, name):
    (function,) = [each for each in module.functions().functions if name in (each.name, each.signature)]
    return function


def instructions(image, code):
    decoder = capstone.Cs(
        capstone.CS_ARCH_X86, capstone.CS_MODE_64 if image.arch is X86_64 else capstone.CS_MODE_32
    )
    return list(decoder.disasm_lite(image.read(code.start, code.end - code.start), code.start))


def pads_of(image, function):
    return {pad for start, end, _ in function.pieces for pad in image.landing_pads(Range(start, end))}


def unreached_code(image, function, pads):
    """The instructions, padding aside, that neither the entries of a function nor these pads lead to."""
    decoded = {each[0]: each for piece in function.pieces for each in instructions(image, piece)}
    assert pads <= decoded.keys(), "a landing pad is not the start of one of the function's instructions"
    pending = [*pads, *(piece.start for piece in function.pieces if piece.kind != "cold")]
    while pending:
        if instruction := decoded.pop(pending.pop(), None):
            address, size, mnemonic, operands = instruction
            if mnemonic.startswith("j") and operands.startswith("0x"):
                pending.append(int(operands, 16))
            if mnemonic not in ("jmp", "ret", "int3", "ud2"):
                pending.append(address + size)
    return [each for each in decoded.values() if not _is_padding(*each[2:])]


def _is_padding(mnemonic, operands):
    first, _, second = operands.partition(", ")
    return (
        mnemonic in ("nop", "int3")
        or second in (f"[{first}]", first)
        or operands == "byte ptr [eax], al"
        or operands == "byte ptr [rax], al"
    )


def assert_consistent(module, functions):
    pieces = sorted(piece for function in functions for piece in function.pieces)
    assert all(piece.start < piece.end for piece in pieces)
    assert all(first.end <= second.start for first, second in pairwise(pieces))
    for function in functions:
        for piece in function.pieces:
            assert module.function_at(piece.start) == module.function_at(piece.end - 1) == function


def damaged_copies(data, count, seed, spots=None):
    """Cut short, or with a few bytes or words changed, among `spots` if given."""
    chance = random.Random(seed)
    spots = spots or [at for at, byte in enumerate(data) if byte]
    for number in range(count):
        if number % 8 == 0:
            yield data[: chance.randrange(len(data))]
            continue
        copy = bytearray(data)
        for at in chance.sample(spots, chance.choice((1, 3, 20))):
            patch = chance.choice(
                (chance.randbytes(1), chance.randbytes(1), b"\xff\xff\xff\x7f", b"\xff" * 4, bytes(4))
            )
            copy[at : at + len(patch)] = patch
        yield bytes(copy[: len(data)])


def survives_damage(program, victim, copies):
    """Reads everything about a program with each copy in the victim's place. Both outcomes must occur."""
    outcomes = set()
    tracemalloc.start()
    try:
        for copy in copies:
            victim.unlink()  # an earlier copy may still be mapped
            victim.write_bytes(copy)
            started = time.process_time()
            try:
                outcomes.add(_read_everything(program))
            except SymbolError as error:
                assert program.stem in str(error)
                outcomes.add("refused")
            assert time.process_time() - started < 10
        assert tracemalloc.get_traced_memory()[1] < 200 << 20
    finally:
        tracemalloc.stop()
    assert outcomes == {"read", "refused"}


def _read_everything(program):
    module = open_module(program)
    image = module.image
    _ = (
        image.build_id,
        image.guard,
        image.tls_callbacks,
        image.imports(),
        image.export("leaf"),
        image.libraries(),
    )
    ask_about_inlining(module, module.functions(lambda file: True))
    for function in module.functions().functions:
        module.locate(function.address + 1)
        for start, end, _ in function.pieces:
            image.landing_pads(Range(start, end))
            [image.pointer_at(at) for at in image.relocations(Range(start, end))]
    return "read" if module.functions().functions else "refused"
