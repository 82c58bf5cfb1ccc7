"""Turns a Free Pascal program into one that is known only by a map in Delphi's format."""

from itertools import groupby
from pathlib import Path, PureWindowsPath

from instrumenter.architecture import X86_64
from instrumenter.symbols.loading import open_module
from tests.toolchain import require, run_tool


def strip_to_map(program, folder, name="app.exe"):
    """A copy of a program without its symbols, beside a detailed map that was written from them."""
    module = open_module(program)
    copy = Path(folder, name)
    run_tool(require("x86_64-w64-mingw32-strip", "binutils-mingw-w64-x86-64"), "-s", "-o", copy, program)
    publics, rows = [], []
    for function in module.functions().functions:
        unit = function.unit or "System"
        routine = f"{unit}.{function.name.removeprefix(f'{unit}.')}"
        publics.append((function.address, unit, routine))
        for piece in function.pieces[1:]:
            # As in Delphi, a finally block has no public where an unwind entry tells of it.
            publics.append((piece.start, unit, None if module.image.arch is X86_64 else f"{routine}$finally"))
        previous_end = None
        for start, end, (source, *_) in module.line_table(function).spans:
            # A map cannot say that code has no line, so such code joins the line behind it.
            same_piece = previous_end and any(
                first < previous_end <= start < last for first, last, _ in function.pieces
            )
            rows.append(
                (previous_end if same_piece else start, unit, PureWindowsPath(source.file).name, source.line)
            )
            previous_end = end
    copy.with_suffix(".map").write_bytes(map_text(module.image, publics, rows).encode())
    return copy


def map_text(image, publics, rows):
    """From (address, unit, name) for each public, and (address, unit, file, line) for each line."""
    start, end = image.code_ranges[0]
    publics = sorted(publics, key=lambda public: public[0])
    units = [(next(group)[0], unit) for unit, group in groupby(publics, lambda public: public[1])]
    named = [(name, f" 0001:{address - start:08X}       {name}") for address, _, name in publics if name]
    text = ["", " Start         Length     Name                   Class"]
    text += [f" 0001:{image.link_base + start:08X} {end - start:08X}H .text                   CODE"]
    text += ["", "", "Detailed map of segments", ""]
    for (first, unit), (limit, _) in zip(units, [*units[1:], (end, None)], strict=True):
        text += [
            f" 0001:{first - start:08X} {limit - first:08X} C=CODE     S=.text    G=(none)   M={unit} ACBP=A9"
        ]
    text += ["", "", "  Address             Publics by Name", "", *(row for _, row in sorted(named))]
    text += ["", "", "  Address             Publics by Value", "", *(row for _, row in named), ""]
    for (unit, file), group in groupby(sorted(rows), lambda row: row[1:3]):
        pairs = [f"{line:6} 0001:{address - start:08X}" for address, _, _, line in group]
        text += ["", f"Line numbers for {unit}({file}) segment .text", ""]
        text += ["".join(pairs[index : index + 4]) for index in range(0, len(pairs), 4)]
    text += ["", "Bound resource files", "", "", f"Program entry point at 0001:{image.entry - start:08X}", ""]
    return "\r\n".join(text)
