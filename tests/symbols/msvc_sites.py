"""Respells MSVC's inline sites as clang would have written them, so that llvm-symbolizer can read them.

LLVM, up to version 22 at least, passes over S_INLINESITE2, which profile-guided builds have throughout. It
also loses the lines ahead of an annotation that gives both an offset and a length, and knows no cold parts.
"""

import shutil
import struct
from pathlib import Path

SITE, COUNTED_SITE, PROCEDURES = 0x114D, 0x115D, (0x110F, 0x1110)
END, SELECT_PART, ADVANCE, CLOSE, CHANGE_LINE, ADVANCE_AND_CHANGE_LINE, ADVANCE_WITH_LENGTH = (
    0,
    2,
    3,
    4,
    6,
    11,
    12,
)


def respelled_copy(module, folder):
    """The program's copy in the folder, and the procedures with a site whose new spelling did not fit."""
    database = module._database
    msf, data, unfit = database.msf, bytearray(module.debug_path.read_bytes()), set()
    for entry in database.compilands:
        symbols = bytearray(msf.read(entry.stream, 0, entry.symbols_size))
        unfit.update(database.code_address(*place) for place in _respell_sites(symbols))
        for number, start in enumerate(range(0, len(symbols), msf._block_size)):
            content = symbols[start : start + msf._block_size]
            at = msf._blocks[msf._firsts[entry.stream] + number] * msf._block_size
            data[at : at + len(content)] = content
    (folder / module.debug_path.name).write_bytes(data)
    return Path(shutil.copy(module.image.path, folder)), unfit


def _respell_sites(symbols):
    position = 4
    while position < len(symbols):
        length, kind = struct.unpack_from("<HH", symbols, position)
        end = position + 2 + length
        if kind in PROCEDURES:
            offset, section = struct.unpack_from("<IH", symbols, position + 32)
        elif kind in (SITE, COUNTED_SITE):
            room = end - position - 16
            annotations = _respelled(symbols[position + (16 if kind == SITE else 20) : end])
            if len(annotations) > room:
                yield section, offset
            else:
                struct.pack_into("<H", symbols, position + 2, SITE)
                symbols[end - room : end] = annotations.ljust(room, b"\0")
        position = end


def _respelled(annotations):
    numbers, written = _numbers(annotations), []
    line_change = passed = 0  # `passed` is a length that moves the address in the new spelling alone
    in_main_part = True
    for op in iter(lambda: next(numbers, END), END):
        operand = next(numbers)
        if op == SELECT_PART:
            in_main_part = not operand
        elif op == CHANGE_LINE:
            line_change += _signed(operand)
        elif op in (ADVANCE, ADVANCE_AND_CHANGE_LINE, ADVANCE_WITH_LENGTH):
            step = next(numbers) if op == ADVANCE_WITH_LENGTH else operand
            if op == ADVANCE_AND_CHANGE_LINE:
                step, line_change = operand & 15, line_change + _signed(operand >> 4)
            if in_main_part:
                written += _row(step - passed, line_change)
                line_change, passed = 0, operand if op == ADVANCE_WITH_LENGTH else 0
                written += [CLOSE, operand] if op == ADVANCE_WITH_LENGTH else []
        elif in_main_part:
            written += [op, operand]
    return b"".join(map(_packed, written))


def _row(step, line_change):
    line = -2 * line_change + 1 if line_change < 0 else 2 * line_change
    return [ADVANCE_AND_CHANGE_LINE, line << 4 | step] if step < 16 else [CHANGE_LINE, line, ADVANCE, step]


def _numbers(data):
    while data:
        size, mask = (1, 0x7F) if data[0] < 0x80 else (2, 0x3FFF) if data[0] < 0xC0 else (4, 0x1FFFFFFF)
        yield int.from_bytes(data[:size], "big") & mask
        data = data[size:]


def _packed(number):
    size, mark = (1, 0) if number < 0x80 else (2, 0x8000) if number < 0x4000 else (4, 0xC0000000)
    return (number | mark).to_bytes(size, "big")


def _signed(number):
    return -(number >> 1) if number & 1 else number >> 1
