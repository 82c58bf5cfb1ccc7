"""Finds the PDB that belongs to an image."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from instrumenter.errors import SymbolError
from instrumenter.symbols.damage import reporting_damage
from instrumenter.symbols.file_finder import FileFinder
from instrumenter.symbols.pdb.database import Pdb
from instrumenter.symbols.pdb.module import PdbModule
from instrumenter.symbols.pe.directories import PdbReference
from instrumenter.symbols.pe.image import PeImage


def open_pdb(image: PeImage, reference: PdbReference, symbol_dirs: Sequence[Path]) -> PdbModule:
    """The first PDB that matches. The error says what was wrong with each one found, and where we looked."""
    name = PureWindowsPath(reference.path).name
    refusals = []
    for path in dict.fromkeys(filter(None, _candidates(image, reference, name, symbol_dirs))):
        try:
            return PdbModule(image, _open_matching(path, image, reference))
        except SymbolError as error:
            refusals.append(str(error))
    places = ", ".join(dict.fromkeys(map(str, [image.path.parent, reference.path, *symbol_dirs])))
    if refusals:
        raise SymbolError(f"{' '.join(dict.fromkeys(refusals))} Looked for {name} in {places}.")
    raise SymbolError(
        f"{image.path} has no symbols: {name} was not found. Looked in {places}. "
        "Put the PDB beside the program, or name its folder with --symbols."
    )


def _candidates(
    image: PeImage, reference: PdbReference, name: str, symbol_dirs: Sequence[Path]
) -> Iterator[Path | None]:
    finder = FileFinder()
    names = name, f"{image.path.stem}.pdb"  # the two may have been renamed together
    yield from (finder.find(image.path.parent, each) for each in names)
    yield finder.find_recorded(reference.path)
    stored = name, str(reference.identity), name
    for folder in symbol_dirs:
        yield from (finder.find(folder, each) for each in names)
        yield finder.find(folder, *stored)
        yield finder.find(folder, name[:2], *stored)  # a symbol store with two tiers


def _open_matching(path: Path, image: PeImage, reference: PdbReference) -> Pdb:
    with reporting_damage(path, "headers"):
        database = Pdb(path, image.file.sections)
    if database.identity != reference.identity:
        raise SymbolError(
            f"{path} is from another build: its GUID and age are {database.identity}, but {image.path.name} "
            f"needs {reference.identity}. "
            "Link the program again, or name the right PDB's folder with --symbols."
        )
    database.check_usable()
    return database
