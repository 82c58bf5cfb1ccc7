"""Works out which addresses an ifunc's resolver can return, by reading its code. Running it could change
the program, and would tell the choice of one processor only."""

import re
from collections.abc import Callable

import capstone

from instrumenter.architecture import X86_64
from instrumenter.symbols.elf.image import ElfImage
from instrumenter.symbols.model import Range

# The constants that a register or a stored word may hold, as linked; None stands for any other value.
Values = frozenset[int | None]
# By register, address or text of a stack operand. A register that is missing may hold anything.
State = dict[str | int, Values]

_ANYTHING: Values = frozenset({None})
# Further keys of a state.
_OWN_ADDRESS = "own address"  # what a call of the next instruction has pushed
_STACK_IS_SHARED = "stack is shared"  # present once the address of a local variable has been taken
_MOST_STEPS = 20_000
_DEEPEST_CALL = 3
_LONGEST_INSTRUCTION = 15
_NUMBER = r"-?(?:0x[0-9a-f]+|\d+)"
_MEMORY = re.compile(r"\[(?:([a-z]\w*)(?: ([+-]) |(?=\])))?(0x[0-9a-f]+|\d+)?\]")
_REGISTER = re.compile(r"(r\d+)[dwb]?|[re]?([abcd])[xlh]|[re]?(si|di|bp|sp)l?")
_STOPS = {"ud2", "hlt", "int3"}
_READ_ONLY = {"cmp", "test", "bt", "push", "nop"}
_HIDDEN_RESULTS = {"cpuid": "abcd", "xgetbv": "ad", "rdtsc": "ad", "mul": "ad", "div": "ad", "idiv": "ad"}
_PC_THUNK = re.compile(rb"\x8b[\x04\x0c\x14\x1c\x2c\x34\x3c]\x24\xc3")  # mov REGISTER, [esp]; ret


class ResolverReader:
    """Follows every path through a function, and keeps track of the constants that it moves about."""

    def __init__(self, image: ElfImage, extent_at: Callable[[int], Range | None]) -> None:
        """`extent_at` gives the piece of code that holds an address."""
        self._image, self._extent_at = image, extent_at
        mode = capstone.CS_MODE_64 if image.arch is X86_64 else capstone.CS_MODE_32
        self._decoder = capstone.Cs(capstone.CS_ARCH_X86, mode)
        self._results: dict[int, Values] = {}

    def choices(self, resolver: int) -> set[int] | None:
        """None if it may return something that its code does not spell out, as from a table or a look-up."""
        values = self._result(resolver, 0)
        return None if None in values else {value - self._image.link_base for value in values if value}

    def _result(self, start: int, depth: int) -> Values:
        if depth > _DEEPEST_CALL:
            return _ANYTHING
        if start not in self._results:
            self._results[start] = self._follow(start, depth)
        return self._results[start]

    def _follow(self, start: int, depth: int) -> Values:
        states: dict[int, State] = {start: {}}
        pending = [start]
        returned: Values = frozenset()
        for _ in range(_MOST_STEPS):
            if not pending:
                return returned
            address = pending.pop()
            state = dict(states[address])
            if (decoded := self._decode(address)) is None:
                break
            end, mnemonic, operands = decoded
            successors = [] if mnemonic in _STOPS else [end]
            if mnemonic == "ret":
                returned, successors = returned | state.get("a", _ANYTHING), []
            elif mnemonic.startswith(("j", "loop")):
                if (target := _number(operands[0])) is None:
                    break
                successors = [target] if mnemonic == "jmp" else [end, target]
            elif mnemonic == "call":
                self._call(state, _number(operands[0]), end, depth)
                if self._extent_at(end) != self._extent_at(address):  # so the callee never returns
                    successors = []
            else:
                self._execute(state, mnemonic, operands, end)
            for successor in successors:
                merged = self._merge(states[successor], state) if successor in states else state
                if merged != states.get(successor):
                    states[successor] = merged
                    pending.append(successor)
        return _ANYTHING

    def _decode(self, address: int) -> tuple[int, str, list[str]] | None:
        """An instruction's end, its mnemonic without prefixes, and its operands."""
        code = self._image.read(address, _LONGEST_INSTRUCTION)
        for _, size, mnemonic, operands in self._decoder.disasm_lite(code, address, 1):
            return address + size, mnemonic.rpartition(" ")[2], operands.split(", ")
        return None

    def _merge(self, first: State, second: State) -> State:
        return {place: self._held(first, place) | self._held(second, place) for place in first | second}

    def _call(self, state: State, target: int | None, end: int, depth: int) -> None:
        """32-bit code learns its own address from a call."""
        here = frozenset({end + self._image.link_base})
        if target == end:
            state[_OWN_ADDRESS] = here
        elif (
            target is not None
            and _PC_THUNK.match(self._image.read(target, 4))
            and (move := self._decode(target))
        ):
            state[_register(move[2][0]) or ""] = here
        else:
            # The callee may change any variable that it can reach.
            for place in list(state):
                if isinstance(place, int) or (place.startswith("[") and _STACK_IS_SHARED in state):
                    state[place] = _ANYTHING
            state["a"] = _ANYTHING if target is None else self._result(target, depth + 1)

    def _execute(self, state: State, mnemonic: str, operands: list[str], end: int) -> None:
        state.update(dict.fromkeys(_HIDDEN_RESULTS.get(mnemonic, ""), _ANYTHING))
        if mnemonic in _READ_ONLY or (place := self._place(state, operands[0], end)) is None:
            return
        source, result = operands[-1], _ANYTHING
        if mnemonic == "mov" and _register(source) == "sp" and place != "bp":
            state[_STACK_IS_SHARED] = _ANYTHING
        elif mnemonic in ("mov", "movabs"):
            result = self._value(state, source, end)
        elif mnemonic.startswith("cmov"):
            result = self._held(state, place) | self._value(state, source, end)
        elif mnemonic == "lea" and isinstance(self._place(state, source, end), str):
            state[_STACK_IS_SHARED] = _ANYTHING
        elif mnemonic == "lea":
            result = frozenset({self._address(state, source, end)})
        elif mnemonic == "xor" and source == operands[0]:
            result = frozenset({0})
        elif mnemonic == "pop":
            result = state.pop(_OWN_ADDRESS, _ANYTHING)
        elif mnemonic == "add":
            result = frozenset({self._sum(self._held(state, place), _number(source))})
        elif mnemonic == "xchg" and (other := self._place(state, source, end)):
            state[other] = _ANYTHING
        state[place] = result

    def _value(self, state: State, operand: str, end: int) -> Values:
        if (number := _number(operand)) is not None:
            return frozenset({number})
        place = self._place(state, operand, end)
        return _ANYTHING if place is None else self._held(state, place)

    def _held(self, state: State, place: str | int) -> Values:
        if place in state or isinstance(place, str):
            return state.get(place, _ANYTHING)
        base = self._image.link_base
        pointer = self._image.pointer_at(place - base) if self._image.is_constant(place - base) else None
        return _ANYTHING if pointer is None else frozenset({pointer + base})

    def _place(self, state: State, operand: str, end: int) -> str | int | None:
        if not (found := _MEMORY.search(operand)):
            return _register(operand)
        address = self._address(state, operand, end)
        is_on_stack = address is None and _register(found[1] or "") in ("sp", "bp")
        return found[0] if is_on_stack else address

    def _address(self, state: State, operand: str, end: int) -> int | None:
        if not (found := _MEMORY.search(operand)) or ":" in operand:  # a segment makes it thread-local
            return None
        base, sign, distance = found.groups("")
        start = {"": 0, "rip": end + self._image.link_base}.get(base)
        starts = state.get(_register(base) or "", _ANYTHING) if start is None else frozenset({start})
        return self._sum(starts, int(sign + (distance or "0"), 0))

    def _sum(self, values: Values, number: int | None) -> int | None:
        """Of a single constant only, so that a loop that counts comes to an end here."""
        value, *others = values or _ANYTHING
        if value is None or number is None or others:
            return None
        return (value + number) & self._image.arch.word_mask


def _number(operand: str) -> int | None:
    return int(operand, 0) if re.fullmatch(_NUMBER, operand) else None


def _register(operand: str) -> str | None:
    """One name for all its widths."""
    found = _REGISTER.fullmatch(operand)
    return next(filter(None, found.groups())) if found else None
