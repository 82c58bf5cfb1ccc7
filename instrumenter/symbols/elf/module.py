"""An ELF module: DWARF and the linker's symbols, and the ifuncs that only ELF has."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cached_property

from instrumenter.symbols.dwarf.module import DwarfModule
from instrumenter.symbols.dwarf.stored import WORTH_CACHING
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.mangling import Name, demangle, is_mangled
from instrumenter.symbols.model import Function, Ifunc, Range

RESOLVER_SUFFIX = ".resolver"  # as compilers name theirs; an ifunc's own symbol gets it when it is read


class ElfModule(DwarfModule):
    image: ElfImage

    def ifuncs(self) -> Sequence[Ifunc]:
        if not self.image.resolvers():
            return ()
        with self._reading():
            rows = self._reader.remembered("ifuncs", WORTH_CACHING, self._read_ifuncs)
        return [
            Ifunc(resolver, tuple(map(Name._make, names)), tuple(map(Range._make, variants)))
            for resolver, names, variants in rows
        ]

    def join(self, function: Function) -> None:
        self.joined = (*self.joined, function)
        self._joined_pieces.extend((piece.start, piece.end, function) for piece in function.pieces)
        self._joined_pieces.sort(key=_start)

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self._joined_pieces, address, key=_start) - 1
        if index >= 0 and address < self._joined_pieces[index][1]:
            return self._joined_pieces[index][2]
        return super().function_at(address)

    @cached_property
    def _joined_pieces(self) -> list[tuple[int, int, Function]]:
        return []

    def _read_ifuncs(self) -> list[Ifunc]:
        from instrumenter.symbols.elf.resolvers import ResolverReader

        reader = ResolverReader(self.image, self._extent_at)
        ifuncs = []
        for resolver in sorted(self.image.resolvers()):
            starts = sorted(reader.choices(resolver) or ())
            variants = [code for start in starts if (code := self._extent_at(start)) and code.start == start]
            ifuncs.append(
                Ifunc(
                    resolver, self._names(resolver), tuple(variants) if len(variants) == len(starts) else ()
                )
            )
        return ifuncs

    def _names(self, resolver: int) -> tuple[Name, ...]:
        symbols = (symbol.name for symbol in self._symbols.at(resolver))
        plain = (each.removesuffix(RESOLVER_SUFFIX) for each in symbols if each.endswith(RESOLVER_SUFFIX))
        names = dict.fromkeys(demangle(each.removesuffix(".ifunc")) for each in plain)
        return tuple(each for each in names if not is_mangled(each.name))  # g++ mangles one of them twice

    def _extent_at(self, address: int) -> Range | None:
        """A stripped library's variants have no symbols, but they have unwind tables."""
        if (start := self._symbols.start_of(address)) is not None:
            return Range(start, start + self._symbols.size_at(start))
        return self.image.frame_extent(address)


def _start(piece: tuple[int, int, Function]) -> int:
    return piece[0]
