"""A growing code cache, with labels and the fields that linking fills in."""

from array import array
from collections.abc import Hashable
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import MODULE
from instrumenter.architecture import X86_64
from instrumenter.arrays import Numbers
from instrumenter.rewriter.emitting import templates
from instrumenter.rewriter.emitting.shortening import Alignment, Cuts, shorten
from instrumenter.rewriter.emitting.templates import Template
from instrumenter.rewriter.plan import FIXUP, FIXUP_KINDS
from instrumenter.rewriter.target import AX, Target

INT32 = Struct("<i")
TRAP = b"\xcc"
_KINDS = {name: kind for kind, name in enumerate(FIXUP_KINDS)}
_KINDS["slot_high"] = _KINDS["slot"]
_FIELDS_OF_VALUE = {"value": 0, "slot": 0, "slot_high": 4}  # with what each adds
_COMPARE_MEMORY = b"\x81\x3d" + bytes(8)  # cmp dword [address], value
ROUTINE_ALIGNMENT = 64
BLOCK_ALIGNMENT, CACHE_LINE = 16, 64
MAIN, TWIN = "main", "twin"
_JUMP, _CALL = b"\xe9\0\0\0\0", b"\xe8\0\0\0\0"
_BRANCHES = [bytes([0x0F, 0x80 | condition, 0, 0, 0, 0]) for condition in range(16)]


class Imports(NamedTuple):
    """Fields that name labels of other shards, or the probes' routines."""

    offsets: Numbers
    numbers: Numbers  # positions in `names`
    names: list[Hashable]


class _References:
    """Places in the code, and the label that each one names."""

    def __init__(self) -> None:
        self._offsets = array("q")
        self._names: list[Hashable] = []

    def add(self, offset: int, name: Hashable) -> None:
        self._offsets.append(offset)
        self._names.append(name)

    @property
    def offsets(self) -> Numbers:
        return np.frombuffer(self._offsets, np.int64)

    def goals(self, labels: dict[Hashable, int]) -> Numbers:
        return np.fromiter(map(labels.__getitem__, self._names), np.int64)

    def resolve(self, labels: dict[Hashable, int]) -> tuple[Numbers, Imports]:
        """The goal of each, or 0 for one that is left to the linker; and those."""
        foreign = {name: ~number for number, name in enumerate(set(self._names).difference(labels))}
        goals = self.goals(labels | foreign)
        return np.maximum(goals, 0), Imports(self.offsets[goals < 0], ~goals[goals < 0], list(foreign))


class CodeCache:
    """One shard's. First come the functions, then `shorten_jumps`, then tables, then `finish`.

    A function's two clones use the same labels, each in its own scope.
    """

    def __init__(self, target: Target) -> None:
        self.target = target
        self.data = bytearray(MODULE.size)
        self.labels: dict[Hashable, int] = {}
        self.scope = MAIN
        self._fixups = array("q")
        self._templates: dict[tuple[str, int], Template] = {}
        self._aligned: list[Alignment] = []
        self._jumps, self._distances, self._addresses = _References(), _References(), _References()
        self._entry_checks = _References()
        self._constants: dict[tuple[str, Hashable], None] = {}

    @property
    def fixups(self) -> Numbers:
        return np.frombuffer(self._fixups, np.int64).reshape(-1, len(FIXUP))

    def scoped(self, name: Hashable, scope: str | None = None) -> Hashable:
        """Its key in `labels`."""
        return name if (scope or self.scope) == MAIN else (TWIN, name)

    def label(self, name: Hashable) -> None:
        self.labels[name if self.scope == MAIN else (TWIN, name)] = len(self.data)

    def has_label(self, name: Hashable) -> bool:
        return self.scoped(name) in self.labels

    def align(self, boundary: int) -> None:
        self.data += TRAP * (-len(self.data) % boundary)

    def align_code(self, boundary: int, like: int = 0) -> None:
        """Once the jumps are short, what follows lies as far past a boundary as that address does."""
        self.data += TRAP * (boundary - 1)
        self._aligned.append(Alignment(len(self.data), boundary, like % boundary))

    def fix(self, offset: int, kind: str) -> None:
        self._fixups.extend((_KINDS[kind], offset))

    def point_into_module(self, offset: int, instruction_end: int, address: int) -> None:
        """An address before the module has wrapped around, as that of a missing weak function does."""
        INT32.pack_into(self.data, offset, (address - instruction_end + 2**31) % 2**32 - 2**31)
        self.fix(offset, "module_distance")

    def jump(self, name: Hashable, condition: int | None = None, scope: str | None = None) -> None:
        self._jumps.add(len(self.data), self.scoped(name, scope))
        self.data += _JUMP if condition is None else _BRANCHES[condition]

    def long_jump(self, name: Hashable, scope: str | None = None) -> None:
        """One that keeps its five bytes. Only such a one can lead to another shard."""
        self.data += _JUMP
        self._distances.add(len(self.data) - 4, self.scoped(name, scope))

    def call(self, name: Hashable) -> None:
        self.data += _CALL
        self._distances.add(len(self.data) - 4, name)

    def jump_into_module(self, address: int, condition: int | None = None) -> None:
        self.data += _JUMP if condition is None else _BRANCHES[condition]
        self.point_into_module(len(self.data) - 4, len(self.data), address)

    def compare_with_jump(self, address: int, name: Hashable) -> None:
        """Sets the zero flag if the module's code at the address is still our jump to the label."""
        self.data += _COMPARE_MEMORY
        operand, value = len(self.data) - 8, len(self.data) - 4
        if self.target.arch is X86_64:
            self.point_into_module(operand, len(self.data), address)
        else:
            INT32.pack_into(self.data, operand, address)
            self.fix(operand, "module_address")
        INT32.pack_into(self.data, value, -address - len(_JUMP))
        self._entry_checks.add(value, name)
        self.fix(value, "jump_start")

    def module_constant(self, address: int) -> Hashable:
        """The label of a word that holds an address in the module."""
        return self._constant("module_address", address)

    def cache_constant(self, name: Hashable) -> Hashable:
        """The label of a word that holds a label's address, or with None the cache's."""
        return self._constant("cache_address", name)

    def _constant(self, kind: str, value: Hashable) -> Hashable:
        self._constants[kind, value] = None
        return kind, value

    def put(
        self, name: str, register: int = AX, *, value: int = 0, place: Hashable = None, amount: int = 0
    ) -> None:
        """Appends a piece of probes.s. `value` is its slot or constant, `place` the label that it reads."""
        template = self._templates.get((name, register))
        if template is None:
            template = self._templates[name, register] = templates.probe(name, self.target, register)
        if template.fields:
            self.put_template(template, value, place, amount)
        else:
            self.data += template.code

    def put_template(
        self, template: Template, value: int = 0, place: Hashable = None, amount: int = 0
    ) -> None:
        data = self.data
        start = len(data)
        data += template.code
        for field, offset in template.fields:
            offset += start
            if field == "place":
                (self._distances if self.target.arch is X86_64 else self._addresses).add(offset, place)
                continue
            if field == "amount":
                INT32.pack_into(data, offset, amount)
                continue
            if field in _FIELDS_OF_VALUE:
                INT32.pack_into(data, offset, value + _FIELDS_OF_VALUE[field])
            if field != "value":
                self._fixups.extend((_KINDS[field], offset))

    def put_table(self, name: Hashable, entries: Numbers, size: int) -> None:
        self.align(size)
        self.label(name)
        self.data += entries.astype(f"<u{size}").tobytes()

    def _fields(self) -> NDArray[np.int32]:
        """The 32 bits at each offset."""
        return np.ndarray(len(self.data) - 3, "<i4", self.data, strides=(1,))

    def shorten_jumps(self) -> Cuts:
        """Offsets that others have taken until now must be moved by the result."""
        code = np.frombuffer(self.data, np.uint8)
        self.data, cuts = shorten(code, self._jumps.offsets, self._jumps.goals(self.labels), self._aligned)
        kinds, offsets = self.fixups.T
        to_module = offsets[kinds == _KINDS["module_distance"]]
        self._fields()[cuts.moved(to_module)] += to_module - cuts.moved(to_module)
        for places in (offsets, self._distances.offsets, self._addresses.offsets, self._entry_checks.offsets):
            places[:] = cuts.moved(places)
        moved = cuts.moved(np.fromiter(self.labels.values(), np.int64))
        self.labels = dict(zip(self.labels, moved.tolist(), strict=True))
        return cuts

    def finish(self) -> tuple[Imports, Imports]:
        """Returns the distances, and the entry checks, that the linker must complete."""
        self.align(8)
        for kind, value in self._constants:
            self.label((kind, value))
            self.fix(len(self.data), kind)
            number = value if kind == "module_address" else 0 if value is None else self.labels[value]
            assert isinstance(number, int)
            self.data += self.target.arch.word(number)
        distances, addresses, checks = self._distances, self._addresses, self._entry_checks
        goals, foreign_distances = distances.resolve(self.labels)
        self._fields()[distances.offsets] = goals - distances.offsets - 4
        self._fields()[addresses.offsets] = addresses.goals(self.labels)
        goals, foreign_checks = checks.resolve(self.labels)
        self._fields()[checks.offsets] = (self._fields()[checks.offsets] + goals << 8 | _JUMP[0]).astype(
            np.int32
        )
        for offset in addresses.offsets.tolist():
            self.fix(offset, "cache_address")
        return foreign_distances, foreign_checks
