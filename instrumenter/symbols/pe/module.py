"""What the symbol formats of Windows have in common, and a module known by its exports alone."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property

from instrumenter.symbols.mangling import Name
from instrumenter.symbols.model import Alias, Function, FunctionList, LineTable, Location, Module, Range
from instrumenter.symbols.pe.flow import Outline, outline
from instrumenter.symbols.pe.image import PeImage
from instrumenter.symbols.pe.names import demangle, private_convention, undecorate


class PeModule(Module):
    image: PeImage

    def locate(self, address: int) -> Location:
        function = self.function_at(address)
        spans = self.line_table(function).spans if function else ()
        index = bisect_right(spans, address, key=lambda span: span.start) - 1
        return Location(function, spans[index].chain if index >= 0 and address < spans[index].end else ())

    def _holder(
        self, address: int, nearest: int | None, starting_at: Callable[[int], Function | None]
    ) -> Function | None:
        """The function that heads the address's unwind chain, or else the nearest, if it holds it."""
        table = self.image.function_table
        entry = table.at(address)
        for start in (entry and table.primary(entry).start, nearest):
            function = starting_at(start) if start else None
            if function and any(piece.start <= address < piece.end for piece in function.pieces):
                return function
        return None


def linked_function(names: Sequence[Name], shape: Outline) -> Function | None:
    """A function that only the linker's symbols tell of."""
    if not shape.pieces:
        return None
    first, *others = dict.fromkeys(names)
    reasons = [*(private_convention(name.name) for name in names), shape.unsafe_reason]
    return Function(
        *first,
        None,
        None,
        shape.pieces,
        tuple(dict.fromkeys(Alias(other.name, None, None) for other in others)),
        compiled=False,
        unsafe_reason=next(filter(None, reasons), None),
    )


class ExportsModule(PeModule):
    def __init__(self, image: PeImage, problem: str) -> None:
        self.image = image
        self.debug_path = None
        self.has_symbols = self.has_lines = False
        self.problem = problem
        self._functions: dict[int, Function | None] = {}

    def source_files(self) -> Sequence[str]:
        return ()

    def functions(self, wanted_file: Callable[[str], bool] | None = None) -> FunctionList:
        return FunctionList(() if wanted_file else tuple(filter(None, map(self._starting_at, self._starts))))

    def function_at(self, address: int) -> Function | None:
        index = bisect_right(self._starts, address) - 1
        return self._holder(address, self._starts[index] if index >= 0 else None, self._starting_at)

    def line_table(self, function: Function) -> LineTable:
        return LineTable(())

    def _is_function(self, symbol: str) -> bool:
        return True

    def _describe(self, symbols: Sequence[str], shape: Outline) -> Function | None:
        # A plain C export has already lost its underscore.
        plain = (undecorate(symbol, self.image.arch) if "@" in symbol else symbol for symbol in symbols)
        return linked_function([demangle(symbol) for symbol in plain], shape)

    def _starting_at(self, start: int) -> Function | None:
        if start not in self._functions and start in self._names:
            index = bisect_right(self._starts, start)
            following = self._starts[index : index + 1]
            shape = outline(
                self.image, Range(start, min([*following, self.image.size])), self._names.__contains__
            )
            if any(self._is_export_within(start, piece.start, piece.end) for piece in shape.pieces):
                shape = shape._replace(unsafe_reason="another export enters it in the middle")
            self._functions[start] = self._describe(self._names[start], shape)
        return self._functions.get(start)

    def _is_export_within(self, own: int, start: int, end: int) -> bool:
        inside = self._starts[bisect_right(self._starts, start - 1) : bisect_right(self._starts, end - 1)]
        return any(address != own for address in inside)

    @cached_property
    def _names(self) -> dict[int, list[str]]:
        names: dict[int, list[str]] = {}
        for name, address in self.image.exports.items():
            address = self.image.skip_thunk(address)
            if (
                self.image.file.is_code(address)
                and self._is_function(name)
                and not self.image.is_import_thunk(address)
            ):
                names.setdefault(address, []).append(name)
        return names

    @cached_property
    def _starts(self) -> list[int]:
        return sorted(self._names)
