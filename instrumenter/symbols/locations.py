"""Remembers where a module's addresses lie. A program calls from the same places run after run, and
looking them up means decoding the line table of every caller."""

import json

from instrumenter import cache
from instrumenter.symbols.model import Function, Module, SourceLine


def identity(module: Module) -> str:
    """For cache keys. A binary can be patched, and debug files replaced, under an unchanged build id."""
    paths = (path for path in (module.image.path, module.debug_path) if path and path.exists())
    stamps = [(status.st_size, status.st_mtime_ns) for status in (path.stat() for path in paths)]
    return repr((module.image.build_id, stamps, module.problem, module.source_files(), module.joined))


class Locations:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._key = f"locations {identity(module)}"
        rows, self._files, self._starts, self._chains = json.loads(
            cache.load(self._key) or "[[], [], {}, {}]"
        )
        self._file_numbers = {file: number for number, file in enumerate(self._files)}
        self._functions = {function.address: function for function in map(Function.from_row, rows)}
        self._stored = len(self._starts) + len(self._chains)

    def function_at(self, address: int) -> Function | None:
        if str(address) not in self._starts:
            if function := self._module.function_at(address):
                self._functions[function.address] = function
            self._starts[str(address)] = function and function.address
        return self._functions.get(self._starts[str(address)])

    def chain_at(self, address: int) -> tuple[SourceLine, ...]:
        if str(address) not in self._chains:
            chain = self._module.chain_at(address)
            self._chains[str(address)] = [each for file, line in chain for each in (self._number(file), line)]
        numbers = iter(self._chains[str(address)])
        return tuple([SourceLine(self._files[at], next(numbers)) for at in numbers])

    def _number(self, file: str) -> int:
        if file not in self._file_numbers:
            self._file_numbers[file] = len(self._files)
            self._files.append(file)
        return self._file_numbers[file]

    def save(self) -> None:
        if (count := len(self._starts) + len(self._chains)) > self._stored:
            rows = [function.to_row() for function in self._functions.values()]
            cache.save(self._key, json.dumps([rows, self._files, self._starts, self._chains]).encode())
            self._stored = count
