"""What a profile shows as a function."""

from dataclasses import dataclass

from instrumenter.symbols.model import Definition, Function, Module


@dataclass(frozen=True, eq=False)
class Symbol:
    """`Places` makes one for each function, so they compare by identity."""

    name: str
    module_name: str | None = None  # None for a marker
    module: Module | None = None  # None also where the symbols cannot be opened
    function: Function | Definition | None = None  # made up for code that no symbol covers
    is_nameless: bool = False
    is_own: bool = False


# Markers, which stand in a stack for what is no function.
SIGNAL = Symbol("[signal]")
UNKNOWN_CODE = Symbol("[unknown code]")
