"""Names the global variable at an address of a process."""

import re
from bisect import bisect_right
from functools import cache

from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.places.binaries import Binary
from instrumenter.places.modules import Modules
from instrumenter.symbols.mangling import demangle
from instrumenter.symbols.model import Module, Variable
from instrumenter.unwinding.code_map import CodeMap

_LARGEST_LOCK = 64  # bytes. A larger variable is a structure or an array, with the lock as a part.
_FARTHEST = 1 << 16  # from the start of a variable whose size is not known
# As gcc has a static variable of a function, and LLVM one that it shares between units.
_NUMBERED = re.compile(r"(\.llvm)?\.\d+$")


class Variables:
    def __init__(self, modules: Modules) -> None:
        self._modules = modules
        self._sorted = cache(_sorted_variables)

    def name_at(self, code_map: CodeMap[Binary], address: int) -> str | None:
        for region in code_map.regions:
            with ignoring(SymbolError, doing="naming a variable"):
                offset = address - region.base
                if 0 <= offset < region.owner.image.size and (module := self._modules.module(region.owner)):
                    return _name_in(self._sorted(module), offset)
        return None


def _sorted_variables(module: Module) -> list[Variable]:
    return sorted(module.variables())


def _name_in(variables: list[Variable], offset: int) -> str | None:
    if not (index := bisect_right(variables, offset, key=lambda each: each.address)):
        return None
    address, size, symbol = variables[index - 1]
    if offset - address >= (size or _FARTHEST):
        return None
    name = demangle(_NUMBERED.sub("", symbol)).name
    is_part = offset > address and max(size, offset - address) > _LARGEST_LOCK
    return f"{name}+0x{offset - address:x}" if is_part else name
