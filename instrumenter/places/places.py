"""Names the function and the source line at an address of a module."""

from collections.abc import Hashable
from functools import partial
from weakref import WeakKeyDictionary

from instrumenter.errors import SymbolError
from instrumenter.places.binaries import Binary
from instrumenter.places.modules import Modules
from instrumenter.places.symbol import SIGNAL, UNKNOWN_CODE, Symbol
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.locations import Locations
from instrumenter.symbols.model import Definition, Function, Module, Piece, Range, SourceLine, selected_chain
from instrumenter.unwinding.rules import ComputedRule

_STUBS = "@plt"  # the linker wrote them, and not the user


class Places:
    """Addresses count from the module's start. Damaged symbols become a problem of `modules`."""

    def __init__(self, modules: Modules, *, remember: bool = False) -> None:
        """With `remember`, `save` keeps the answers for the next run. That suits addresses that recur."""
        self._modules, self._remembers = modules, remember
        self._locations: dict[Module, Locations] = {}
        self._symbols: dict[Hashable, Symbol] = {}
        self._by_binary: WeakKeyDictionary[Binary, Module | None] = WeakKeyDictionary()

    def _module_of(self, binary: Binary) -> Module | None:
        if binary not in self._by_binary:
            self._by_binary[binary] = self._modules.module(binary)
        return self._by_binary[binary]

    def symbol_at(self, binary: Binary, address: int) -> Symbol:
        module = self._module_of(binary)
        extent, suffix = Range(address, address + 1), None
        try:
            if module and (function := self._source(module).function_at(address)):
                return self._named(module, function)
            rule = binary.code.rule(address, False)
            if isinstance(rule, ComputedRule) and rule.interrupts:
                return SIGNAL
            if module and (stubs := _linkage_stubs(module, address)):
                extent, suffix = stubs, _STUBS
            elif (entry := binary.code.table.entry(address)) and not (
                module and self._source(module).function_at(entry.start)
            ):
                extent = entry
        except SymbolError as error:
            self._modules.note(str(error))
        return self._nameless(binary, module, extent, suffix or f"+0x{extent.start:x}")

    def line_at(self, binary: Binary, address: int) -> SourceLine | None:
        """The innermost line of inlined code that is selected, or else the line that used it."""
        module = self._module_of(binary)
        return self.line_in(module, address) if module else None

    def function_in(self, module: Module, address: int) -> Function | None:
        """Raises SymbolError."""
        return self._source(module).function_at(address)

    def symbol_in(self, module: Module, address: int) -> Symbol:
        """For an address that is known to lie in a function."""
        function = self.function_in(module, address)
        return self._named(module, function) if function else UNKNOWN_CODE

    def inlined_symbol(self, module: Module, function: Function | Definition) -> Symbol:
        if isinstance(function, Function):
            return self._named(module, function)
        if (key := (module.image.path, function)) not in self._symbols:
            is_own = self._is_own(module, function)
            self._symbols[key] = Symbol(function.name, module.name, module, function, is_own=is_own)
        return self._symbols[key]

    def line_in(self, module: Module, address: int) -> SourceLine | None:
        try:
            chain = self._source(module).chain_at(address)
        except SymbolError as error:
            self._modules.note(str(error))
            return None
        if len(chain) > 1:
            chain = selected_chain(chain, partial(self._modules.counts_lines_of, module))
        return chain[-1] if chain else None

    def save(self) -> None:
        for locations in self._locations.values():
            locations.save()

    def _source(self, module: Module) -> Module | Locations:
        if self._remembers and module not in self._locations:
            self._locations[module] = Locations(module)
        return self._locations.get(module, module)

    def _named(self, module: Module, function: Function) -> Symbol:
        if (key := (module.image.path, function.address, function.name, function.file)) not in self._symbols:
            is_own = self._is_own(module, function)
            name = function.name if is_own else function.by_plainest_name().name
            self._symbols[key] = Symbol(name, module.name, module, function, is_own=is_own)
        return self._symbols[key]

    def _nameless(self, binary: Binary, module: Module | None, extent: Range, suffix: str) -> Symbol:
        name = binary.path.name + suffix
        if (key := (module.image.path, extent.start) if module else name) not in self._symbols:
            function = Function(name, name, None, None, (Piece(*extent, "main"),))
            is_own = module is not None and suffix != _STUBS and self._is_own(module, function)
            self._symbols[key] = Symbol(
                name, binary.path.name, module, function, is_nameless=True, is_own=is_own
            )
        return self._symbols[key]

    def _is_own(self, module: Module, function: Function | Definition) -> bool:
        is_file = module.image.path.is_absolute()  # the vDSO is none
        return is_file and self._modules.selector.is_own(module, function)


def _linkage_stubs(module: Module, address: int) -> Range | None:
    """All of the procedure linkage table, if the address is in it."""
    if not isinstance(image := module.image, ElfImage):
        return None
    sections = filter(None, map(image.section, (".plt", ".plt.got", ".plt.sec")))
    parts = [Range(start, start + len(data)) for start, data in sections]
    if any(start <= address < end for start, end in parts):
        return Range(min(parts).start, max(parts).end)
    return None
