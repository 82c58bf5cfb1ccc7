"""Chooses the unwind table that fits an image."""

from collections.abc import Callable
from contextlib import suppress

from instrumenter.architecture import X86, X86_64
from instrumenter.errors import SymbolError
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.model import Image
from instrumenter.unwinding import vdso
from instrumenter.unwinding.call_frames import CallFrameTable
from instrumenter.unwinding.code_map import Code
from instrumenter.unwinding.frame_chains import FrameChainTable
from instrumenter.unwinding.frame_entries import FrameEntries, FrameSection
from instrumenter.unwinding.pdata import PdataTable
from instrumenter.unwinding.rules import UnwindTable
from instrumenter.unwinding.stubs import StubTable


def code_of(image: Callable[[], Image]) -> Code:
    """`image` is called when first needed. If it raises SymbolError, the code has no rules."""
    return Code(lambda: _table(image), lambda address, size: image().read(address, size))


def _table(open_image: Callable[[], Image]) -> UnwindTable:
    try:
        image = open_image()
    except SymbolError:
        return CallFrameTable((), X86_64)
    return _elf_table(image) if isinstance(image, ElfImage) else _pe_table(image)


def _elf_table(image: ElfImage) -> UnwindTable:
    def section(name: str) -> FrameSection | None:
        try:
            found = image.section(name)
        except SymbolError:
            return None
        return FrameSection(*found) if found else None

    arch, base = image.arch, image.link_base
    sections = []
    if frames := section(".eh_frame"):
        sections.append(FrameEntries(frames, arch.word_size, base, header=section(".eh_frame_hdr")))
    if frames := section(".debug_frame"):
        sections.append(FrameEntries(frames, arch.word_size, base, debug=True))
    table = StubTable(image, CallFrameTable(sections, arch))
    with suppress(SymbolError):  # a damaged file is not the kernel's
        if arch is X86 and image.needs().soname == vdso.SONAME:
            return vdso.VdsoTable(image, table)
    return table


def _pe_table(image: Image) -> UnwindTable:
    from instrumenter.symbols.pe.image import PeImage

    assert isinstance(image, PeImage)
    if image.arch is X86_64:
        return PdataTable(image.function_table, image.read)
    # A section's name is cut to eight letters, unless the file keeps a string table.
    sections = [
        FrameEntries(FrameSection(start, image.read(start, end - start)), 4, image.link_base, debug=debug)
        for name, start, end, *_ in image.file.sections
        if (debug := name == ".debug_frame") or name.startswith(".eh_fram")
    ]
    return FrameChainTable(image.read, CallFrameTable(sections, X86))
