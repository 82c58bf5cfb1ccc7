"""Opens a binary of any supported format."""

import stat
from collections.abc import Sequence
from pathlib import Path

from instrumenter.errors import SymbolError
from instrumenter.named_files import open_file
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.model import Image, Module
from instrumenter.symbols.servers.stores import Wanted


def open_image(path: Path, display_path: Path | None = None) -> Image:
    """`display_path` is what the program calls an ELF file that we read through /proc."""
    if _is_pe(path, display_path or path):
        from instrumenter.symbols.pe.image import PeImage

        return PeImage(path)
    return ElfImage(path, display_path)


def open_module(
    binary: Path | Image,
    symbol_dirs: Sequence[Path] = (),
    source_dirs: Sequence[Path] = (),
    display_path: Path | None = None,
) -> Module:
    image = open_image(binary, display_path) if isinstance(binary, Path) else binary
    if isinstance(image, ElfImage):
        from instrumenter.symbols.elf.loading import open_elf_module

        return open_elf_module(image, symbol_dirs)
    from instrumenter.symbols.pe.image import PeImage
    from instrumenter.symbols.pe.loading import open_pe_module

    assert isinstance(image, PeImage)
    return open_pe_module(image, symbol_dirs, source_dirs)


def missing_debug_file(path: Path, symbol_dirs: Sequence[Path], display_path: Path) -> Wanted | None:
    """What a symbol server could add to the files that `open_module` would find."""
    image = open_image(path, display_path)
    if isinstance(image, ElfImage):
        from instrumenter.symbols.elf.debug_files import DebugSearch

        return DebugSearch(image, symbol_dirs).missing_file()
    from instrumenter.symbols.pdb.search import missing_pdb
    from instrumenter.symbols.pe.image import PeImage

    assert isinstance(image, PeImage)
    return missing_pdb(image, symbol_dirs)


def check_profilable(image: Image) -> None:
    """Refuse a program that the agent cannot enter or would break."""
    if not isinstance(image, ElfImage):
        return
    if image.is_go:
        raise SymbolError(
            f"{image.path} is a Go program, and Go's runtime cannot run rewritten code. "
            "Use Go's own profiler, pprof."
        )
    if "__tsan_init" in image.imports() or image.export("__tsan_init"):
        raise SymbolError(
            f"{image.path} is built with ThreadSanitizer, which crashes on the agent's threads. "
            "Build it without -fsanitize=thread, or use --sample."
        )
    if image.interpreter is None and image.is_library:
        raise SymbolError(
            f"{image.path} is a library, not a program. "
            f"Profile a program that loads it, with --module {image.path.name}."
        )


def _is_pe(path: Path, shown: Path) -> bool:
    """Tell PE from ELF, and refuse whatever is neither."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise SymbolError(f"{shown} is not a file. Name the executable itself.")
        with open_file(path) as file:
            head = file.read(128)
    except OSError as error:
        raise SymbolError(
            f"cannot read {shown}: {error.strerror}. Check its path and permissions."
        ) from error
    if head.startswith((b"MZ", b"\x7fELF")):
        return head.startswith(b"MZ")
    if head.startswith(b"#!"):
        raise SymbolError(f"{shown} is a script, not a native program. Name the executable that it starts.")
    raise SymbolError(
        f"{shown} is not a Linux (ELF) or Windows (PE) executable. Name the program that your build links. "
        "A script needs a first line such as #!/bin/sh."
    )
