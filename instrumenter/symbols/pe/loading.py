"""Puts a PE image together with the best symbols that can be found for it."""

from collections.abc import Sequence
from pathlib import Path

from instrumenter.errors import SymbolError
from instrumenter.symbols.model import Module
from instrumenter.symbols.pdb.search import open_pdb
from instrumenter.symbols.pe.image import PeImage
from instrumenter.symbols.pe.module import ExportsModule


def open_pe_image(path: Path) -> PeImage:
    return PeImage(path)


def open_pe_module(path: Path, symbol_dirs: Sequence[Path] = (), source_dirs: Sequence[Path] = ()) -> Module:
    """Symbols that are missing, stale or damaged leave the exports, and the reason in `problem`."""
    image = PeImage(path)
    try:
        return _with_symbols(image, symbol_dirs, source_dirs)
    except SymbolError as error:
        return ExportsModule(image, str(error))


def _with_symbols(image: PeImage, symbol_dirs: Sequence[Path], source_dirs: Sequence[Path]) -> Module:
    file = image.file
    has_dwarf = file.section(".debug_info") or file.section(".gnu_debuglink")
    if image.pdb_reference and image.pdb_reference.path:
        # With a PDB, the DWARF that mingw's libraries bring along is not the program's own.
        return open_pdb(image, image.pdb_reference, symbol_dirs)
    if has_dwarf or file.coff_symbols.start < file.coff_symbols.end:
        from instrumenter.symbols.pe.gnu import open_dwarf

        return open_dwarf(image, symbol_dirs)
    raise SymbolError(
        f"{image.path} has no symbols. Build it with /Zi and link it with /DEBUG:FULL (MSVC), or with -g."
    )
