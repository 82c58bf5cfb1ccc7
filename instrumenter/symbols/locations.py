"""Remembers where a module's addresses lie. A program calls from the same places run after run, and
looking them up means decoding the line table of every caller."""

import json

from instrumenter import cache
from instrumenter.symbols.model import Function, Location, Module, SourceLine


def identity(module: Module) -> str:
    """For cache keys. A binary can be patched, and debug files replaced, under an unchanged build id."""
    paths = (path for path in (module.image.path, module.debug_path) if path and path.exists())
    stamps = [(status.st_size, status.st_mtime_ns) for status in (path.stat() for path in paths)]
    return repr((module.image.build_id, stamps, module.problem, module.source_files(), module.joined))


class Locations:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._key = f"locations {identity(module)}"
        rows, self._files, self._known = json.loads(cache.load(self._key) or "[[], [], {}]")
        self._functions = {function.address: function for function in map(Function.from_row, rows)}
        self._stored = len(self._known)

    def locate(self, address: int) -> Location:
        if str(address) not in self._known:
            function, chain = self._module.locate(address)
            if function:
                self._functions[function.address] = function
            self._files += [file for file in {file for file, _ in chain} if file not in self._files]
            lines = [(self._files.index(file), line) for file, line in chain]
            self._known[str(address)] = function and function.address, lines
        start, lines = self._known[str(address)]
        return Location(
            self._functions.get(start), tuple(SourceLine(self._files[at], line) for at, line in lines)
        )

    def function_at(self, address: int) -> Function | None:
        return self.locate(address).function

    def save(self) -> None:
        if len(self._known) > self._stored:
            rows = [function.to_row() for function in self._functions.values()]
            cache.save(self._key, json.dumps([rows, self._files, self._known]).encode())
            self._stored = len(self._known)
