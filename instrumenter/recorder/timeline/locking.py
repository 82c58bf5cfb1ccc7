"""Tells from the code on a lock owner's stack which function took the lock.

A function is taken to hold a lock if it has more calls that take one than that give one back, at lower
addresses than where it is. The variables that its code names tell which of several has this lock.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from instrumenter.errors import SymbolError
from instrumenter.log import ignoring
from instrumenter.places.references import addresses_taken_in, calls_in
from instrumenter.places.symbol import Symbol
from instrumenter.sampler.waiting_functions import gives_lock, takes_lock
from instrumenter.symbols.model import Function, Module

_DEEPEST_HELPER, _LARGEST_HELPER = 3, 512  # calls; bytes
_ARGUMENT_REACH = 24  # bytes, from an argument to the end of its call
_LOCK_WORDS = 16  # bytes at the start of a lock, among which is the word that threads wait on


class Frame(NamedTuple):
    base: int  # its module's
    offset: int
    symbol: Symbol


class _LockingCall(NamedTuple):
    address: int
    takes: bool  # or else it gives a lock back
    is_on_variable: bool  # as against a lock that was passed in, or that lies on the heap


class _Locking(NamedTuple):
    """A function's, with that of its helpers."""

    calls: list[_LockingCall]  # by address
    variables: set[int]

    def names(self, lock: int) -> bool:
        return not self.variables.isdisjoint(range(lock - _LOCK_WORDS + 1, lock + 1))

    def held_at(self, offset: int) -> list[_LockingCall]:
        held: list[_LockingCall] = []
        for call in self.calls:
            if call.address < offset:
                held = [*held, call] if call.takes else held[:-1]
        return held


_NONE = _Locking([], set())


class LockTakers:
    def __init__(self) -> None:
        self._read = cache(self._read_function)

    def is_seen_to_lock(self, symbol: Symbol) -> bool:
        return bool(self._of(symbol).calls)

    def find(self, stack: Iterable[Frame], lock: int) -> Iterator[int]:
        """The calls that may have taken the lock at that address, the likeliest first. Nothing is read
        until the first is asked for."""
        ranked = []
        for depth, (base, offset, symbol) in enumerate(stack):
            locking = self._of(symbol)
            held, is_named = locking.held_at(offset), locking.names(lock - base)
            # The order of addresses misleads where code gives a lock back and tries again.
            taking = held or [call for call in locking.calls if call.takes and is_named]
            if taking:
                is_another = not is_named and all(call.is_on_variable for call in held)
                ranked.append((is_another, not held, not is_named, depth, base + taking[-1].address))
        for *_, address in sorted(ranked):
            yield address

    def _of(self, symbol: Symbol) -> _Locking:
        if symbol.is_own and symbol.module and isinstance(symbol.function, Function):
            return self._read(symbol.module, symbol.function, _DEEPEST_HELPER)
        return _NONE

    def _read_function(self, module: Module, function: Function, depth: int) -> _Locking:
        with ignoring(SymbolError, doing="looking for a function's locks"):
            loads = [*addresses_taken_in(module, function)]
            calls, variables = [], {variable for _, variable in loads}
            for address, name, callee in calls_in(module, function):
                is_on_variable = any(0 <= address - end < _ARGUMENT_REACH for end, _ in loads)
                if takes_lock(name) or gives_lock(name):
                    calls.append(_LockingCall(address, not gives_lock(name), is_on_variable))
                elif depth and callee and sum(end - at for at, end, _ in callee.pieces) <= _LARGEST_HELPER:
                    # A helper only takes locks, or only gives them back.
                    helper = self._read(module, callee, depth - 1)
                    if len({call.takes for call in helper.calls}) == 1:
                        is_on_variable |= helper.calls[0].is_on_variable
                        calls.append(_LockingCall(address, helper.calls[0].takes, is_on_variable))
                        variables |= helper.variables
            return _Locking(sorted(calls), variables) if calls else _NONE
        return _NONE
