"""What every binary and debug format is reduced to.

All addresses are offsets from the module's load base: the lowest mapped address of an ELF file, or a
PE file's image base.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from sys import intern
from typing import Any, Literal, NamedTuple

from instrumenter.architecture import Architecture
from instrumenter.symbols.mangling import Name


class Range(NamedTuple):
    start: int
    end: int


class SourceLine(NamedTuple):
    file: str
    line: int


class Checksum(NamedTuple):
    """Of a source file's bytes, as the compiler read them."""

    algorithm: str  # as hashlib names it
    digest: bytes


class Piece(NamedTuple):
    """A stretch of a function's code.

    `main` and `clone` (.isra, .constprop, a static function's copy in another unit) are called at their
    start. A `part` is a tail that the compiler split off, and is called at its start too. A `cold` piece
    is only jumped to. A `funclet` is called by the Windows exception machinery, on its function's behalf.
    """

    start: int
    end: int
    kind: Literal["main", "clone", "part", "cold", "funclet"]


class Alias(NamedTuple):
    """Another function that the linker folded into the same code."""

    name: str
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Definition:
    """A function as the source has it. Within a module, all its inlined copies have equal ones."""

    name: str
    signature: str
    file: str | None
    line: int | None

    def to_row(self) -> list[Any]:
        """For JSON."""
        return list(vars(self).values())


@dataclass(frozen=True, slots=True)
class Function:
    name: str  # qualified, without parameters
    signature: str  # the name with its parameters, where they are known
    file: str | None
    line: int | None
    pieces: tuple[Piece, ...]  # the first is called at its start; no two functions' pieces overlap
    aliases: tuple[Alias, ...] = ()
    unit: str | None = None  # the Delphi or Pascal unit
    # From a C, C++ or Rust compiler: passes nothing in the flags, and no other function jumps into it.
    compiled: bool = True
    # Set if it has inlined copies too. `function_at` may miss those in other units; `functions` and
    # `compiled_form` do not.
    inlined_as: Definition | None = None
    unsafe_reason: str | None = None  # why the debug information rules out rewriting it

    @property
    def address(self) -> int:
        return self.pieces[0].start

    def __hash__(self) -> int:
        return self.pieces[0].start

    def to_row(self) -> list[Any]:
        """For JSON."""
        names, inlined_as = (self.name, self.signature), self.inlined_as and self.inlined_as.to_row()
        code = self.pieces, self.aliases, self.unit, self.compiled
        return [*names, self.file, self.line, *code, inlined_as, self.unsafe_reason]

    @classmethod
    def from_row(cls, row: Sequence[Any]) -> "Function":
        name, signature, file, line, pieces, aliases, unit, compiled, inlined_as, unsafe_reason = row
        pieces, aliases = tuple(map(Piece._make, pieces)), tuple(map(Alias._make, aliases)) if aliases else ()
        file, inlined_as = file and intern(file), inlined_as and Definition(*inlined_as)
        return cls(name, signature, file, line, pieces, aliases, unit, compiled, inlined_as, unsafe_reason)

    def by_plainest_name(self) -> "Function":
        """A C library gives one function many names: `nanosleep` says it as well as `__GI___nanosleep`.

        Aliases with a source of their own are other functions, and stay.
        """
        if any(alias.file for alias in self.aliases):
            return self
        names = self.name, *(alias.name for alias in self.aliases)
        name = min(names, key=lambda name: (name.startswith("_"), len(name)))
        return replace(self, name=name, signature=self.signature if name == self.name else name, aliases=())


class InlinedCopy(NamedTuple):
    """One place that a function was inlined at."""

    definition: Definition
    parent: int  # the position of the copy that it lies in, or -1
    call: SourceLine | None  # the line that calls it
    ranges: tuple[Range, ...]  # with those of the copies within it
    entry: int | None  # where the compiler says that it begins
    # gcc gives the place of the function's own name as that of the call, if this is a part that it split off.
    is_called_at_name: bool = False


@dataclass(frozen=True)
class FunctionList:
    functions: tuple[Function, ...]
    # Those that are no function's `inlined_as`: inlined everywhere, or folded into one of another name.
    inlined: tuple[Definition, ...] = ()


class Ifunc(NamedTuple):
    """A function with variants of its code, of which a resolver chooses one as the module is loaded."""

    resolver: int
    names: tuple[Name, ...]
    variants: tuple[Range, ...]  # every one that it may choose; none if they are not all known


class LineSpan(NamedTuple):
    start: int
    end: int
    # The line in the function itself, then the line within each level of inlined code.
    chain: tuple[SourceLine, ...]


def selected_chain(
    chain: tuple[SourceLine, ...], is_selected: Callable[[str], bool]
) -> tuple[SourceLine, ...]:
    """Without the levels of inlined code whose files are not selected."""
    return chain[:1] + tuple(source for source in chain[1:] if is_selected(source.file))


class Statement(NamedTuple):
    address: int
    source: SourceLine


@dataclass(frozen=True)
class LineTable:
    """The lines of one function, by address. Code that has no line is left out."""

    spans: tuple[LineSpan, ...]
    # Where statements begin, in order, several to an address. Only optimising gcc records this apart from
    # the line of each instruction; None for every other compiler.
    statements: tuple[Statement, ...] | None = None


class Location(NamedTuple):
    function: Function | None
    chain: tuple[SourceLine, ...]  # as in LineSpan; empty when the line is unknown


class HandlerStub(NamedTuple):
    """A jump to 32-bit Delphi's runtime, which finds the table or the second jump behind it by address."""

    code: Range
    # For a finally block, whose last instruction lies just ahead of the stub: where that goes on to.
    continuation: int | None = None


class Variable(NamedTuple):
    """A global or static one."""

    address: int
    size: int  # 0 when unknown
    symbol: str  # it may be mangled


class Import(NamedTuple):
    """A function that the loader looks up for a module."""

    symbol: str  # as the linker has it, without a version; "#12" for an import by ordinal
    library: str | None  # ELF does not say


class Image(ABC):
    """An executable or library, as the loader would map it."""

    path: Path
    system: Literal["linux", "windows"]
    arch: Architecture
    link_base: int  # the load base that absolute addresses in the file assume
    size: int
    entry: int | None
    build_id: str  # changes whenever the code does
    code_ranges: tuple[Range, ...]
    is_static = False  # a Linux program without a loader

    @abstractmethod
    def view(self, address: int, size: int) -> memoryview:
        """The file's bytes at an address; fewer, or none, where the file has none."""

    def read(self, address: int, size: int) -> bytes:
        """A copy of those."""
        return self.view(address, size).tobytes()

    def starts_programs(self) -> bool:
        """Whether it imports a function for that."""
        return False

    @abstractmethod
    def pointer_at(self, address: int) -> int | None:
        """The address in this module that a stored pointer holds once relocated, if it holds one."""

    @abstractmethod
    def pointers_into_code(self) -> Sequence[int]:
        """The addresses that the module's data holds, perhaps with others that only look like such."""

    def _words_that_read_as_code(self, data: Iterable[Range]) -> list[int]:
        import numpy as np

        size, found = self.arch.word_size, []
        code_end = max((code.end for code in self.code_ranges), default=0)
        for start, end in data:
            words = self.read(start + -start % size, end - start)
            addresses = np.frombuffer(words, f"<u{size}", len(words) // size) - np.uint64(self.link_base)
            found += addresses[addresses < code_end].tolist()
        return found

    @abstractmethod
    def relocations(self, code: Range) -> Sequence[int]:
        """Where the loader changes a word within this code."""

    @abstractmethod
    def landing_pads(self, code: Range) -> Sequence[int]:
        """Where the exception tables that cover this code resume execution."""

    def handler_stubs(self, code: Range) -> Sequence[HandlerStub]:
        """Those that this code registers. They must stay as they are; what they lead to are landing pads."""
        return ()

    @abstractmethod
    def imports(self) -> frozenset[str]:
        """The names of the functions taken from other modules."""

    def versioned_imports(self) -> frozenset[str]:
        """The symbols that it asks for in a certain version, as it does those of the C and C++ runtimes."""
        return frozenset()

    @abstractmethod
    def import_through(self, address: int) -> Import | None:
        """The function that the loader stores in this slot, or in the slot that this stub jumps through.

        An ELF library calls its own exports in this way too, since an earlier module may replace them.
        """

    @abstractmethod
    def loads_libraries(self) -> bool:
        """Whether its imports show that it may have further libraries loaded as it runs."""

    @abstractmethod
    def export(self, name: str) -> int | None:
        """The address of an exported symbol."""

    def resolvers(self) -> frozenset[int]:
        """The functions that the loader calls to choose an ifunc's code, before the module's own start."""
        return frozenset()

    @abstractmethod
    def libraries(self) -> Sequence[Path]:
        """The libraries that this program loads as it starts, indirect ones too, as far as they are found."""


class Module(ABC):
    """An image with whatever symbols were found for it. Debug information is decoded on demand."""

    image: Image
    debug_path: Path | None  # the file that the symbols come from
    has_symbols: bool  # more than the exports
    has_lines: bool
    problem: str | None  # why symbols or lines are missing, where we looked, and the remedy
    joined: tuple[Function, ...] = ()  # see `join`

    @property
    def name(self) -> str:
        return self.image.path.name

    @abstractmethod
    def source_files(self) -> Sequence[str]:
        """Every source file that the line tables name. Quick, also on a large module."""

    def source_checksums(self, file: str) -> Collection[Checksum]:
        """A file with any of these is the one that was compiled. Empty if the compiler recorded none."""
        return ()

    @abstractmethod
    def functions(self, wanted_file: Callable[[str], bool] | None = None) -> FunctionList:
        """At least the functions defined in the wanted files, or all of them, by address."""

    def unit_files(self) -> Mapping[str, Sequence[str]]:
        """Each Pascal unit's own file, then the others that its code comes from.

        Empty unless wanting a unit's own file gives all the unit's functions.
        """
        return {}

    def files_defining(self, identifier: str) -> set[str] | None:
        """At least the files of the functions with this unqualified name, inlined too, if quick to say.

        Those that have no file are then among `functions_without_file`.
        """
        return None

    def functions_without_file(self, identifier: str) -> Sequence[Function]:
        return ()

    def variables(self) -> Iterable[Variable]:
        return ()

    def ifuncs(self) -> Sequence[Ifunc]:
        return ()

    def join(self, function: Function) -> None:
        """From now on, an ifunc's variants belong to this function, which has all their pieces."""
        raise NotImplementedError("only a module with ifuncs joins functions")

    @abstractmethod
    def function_at(self, address: int) -> Function | None:
        """The function whose pieces hold the address; never merely the nearest one."""

    def is_compiler_helper(self, address: int) -> bool:
        """Whether a routine begins here that the compiler calls of its own accord, such as a stack check."""
        return False

    def inlined_copies(self, host: Function) -> Sequence[InlinedCopy]:
        """Those within any of its pieces. Each comes after the one that it lies in."""
        return ()

    def hosts(self, definitions: Collection[Definition]) -> Sequence[Function]:
        """The functions that hold a copy of any of these, at any depth, by address."""
        return ()

    def compiled_form(self, definition: Definition) -> Function | None:
        """The function whose `inlined_as` this is, if it has code of its own too."""
        return None

    @abstractmethod
    def line_table(self, function: Function) -> LineTable: ...

    @abstractmethod
    def locate(self, address: int) -> Location: ...

    def chain_at(self, address: int) -> tuple[SourceLine, ...]:
        return self.locate(address).chain
