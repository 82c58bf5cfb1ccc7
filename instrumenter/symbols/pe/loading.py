"""Puts a PE image together with the best symbols that can be found for it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from instrumenter.errors import SymbolError
from instrumenter.symbols.file_finder import FileFinder
from instrumenter.symbols.model import Module
from instrumenter.symbols.pdb.search import open_pdb
from instrumenter.symbols.pe.image import PeImage
from instrumenter.symbols.pe.module import ExportsModule

# Sections that only Delphi's linker writes: up to Delphi 7, then on Win32, then on Win64 too.
_DELPHI_SECTIONS = ("CODE", ".itext", ".didata")


def open_pe_module(
    image: PeImage, symbol_dirs: Sequence[Path] = (), source_dirs: Sequence[Path] = ()
) -> Module:
    """Symbols that are missing, stale or damaged leave the exports, and the reason in `problem`."""
    refusals = []
    for open_symbols in _symbol_sources(image, symbol_dirs, source_dirs):
        try:
            return open_symbols()
        except SymbolError as error:
            refusals.append(str(error))
    problem = " ".join(refusals) or _no_symbols(image, symbol_dirs)
    if (
        image.path.suffix.lower() == ".bpl"
        or image.export("@GetPackageInfoTable")
        or image.is_from_cpp_builder
    ):
        from instrumenter.symbols.delphi.package import PackageModule

        return PackageModule(image, problem)
    return ExportsModule(image, problem)


def _symbol_sources(
    image: PeImage, symbol_dirs: Sequence[Path], source_dirs: Sequence[Path]
) -> Iterator[Callable[[], Module]]:
    file = image.file
    if image.pdb_reference and image.pdb_reference.path:
        # Any DWARF is then what mingw's libraries brought along, and not the program's own.
        yield partial(open_pdb, image, image.pdb_reference, symbol_dirs)
        if not _is_delphi(image):
            return
    elif file.section(".debug_info") or file.section(".gnu_debuglink") or file.has_coff_symbols:
        from instrumenter.symbols.pe.gnu import open_dwarf

        yield partial(open_dwarf, image, symbol_dirs)
    finder = FileFinder()
    maps = (finder.find(folder, f"{image.path.stem}.map") for folder in (image.path.parent, *symbol_dirs))
    for path in dict.fromkeys(filter(None, maps)):
        yield partial(_open_map, image, path, source_dirs)


def _open_map(image: PeImage, path: Path, source_dirs: Sequence[Path]) -> Module:
    from instrumenter.symbols.delphi.cpp_builder import CppBuilderModule
    from instrumenter.symbols.delphi.map_file import MapFile
    from instrumenter.symbols.delphi.module import DelphiModule

    map_file = MapFile(path)
    return (CppBuilderModule if map_file.is_from_cpp_builder else DelphiModule)(image, map_file, source_dirs)


def _is_delphi(image: PeImage) -> bool:
    return any(map(image.file.section, _DELPHI_SECTIONS))


def _no_symbols(image: PeImage, symbol_dirs: Sequence[Path]) -> str:
    from instrumenter.symbols.delphi import cpp_builder, module

    if not _is_delphi(image) and not image.is_from_cpp_builder:
        return (
            f"{image.path} has no symbols, and names no PDB. Compile it with /Zi and link it with "
            "/DEBUG:FULL (MSVC), or build it with -g and do not strip it."
        )
    option = (cpp_builder if image.is_from_cpp_builder else module).LINKER_OPTION
    places = ", ".join(map(str, [image.path.parent, *symbol_dirs]))
    return (
        f"{image.path} has no symbols: {image.path.stem}.map was not found. Looked in {places}. "
        f"Build with {option}, or name the map's folder with --symbols."
    )
