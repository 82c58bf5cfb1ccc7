"""A growing code cache, with labels and the fields that linking fills in."""

from collections.abc import Hashable
from struct import Struct

from instrumenter.agent.layout import MODULE
from instrumenter.rewriter import templates
from instrumenter.rewriter.plan import Bases
from instrumenter.rewriter.target import AX, Target
from instrumenter.rewriter.templates import Template

INT32 = Struct("<i")
_KINDS = {name: kind for kind, name in enumerate(Bases._fields)}
_JUMP, _CALL, _SHORT_JUMP = b"\xe9", b"\xe8", 0xEB


class CodeCache:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.data = bytearray(MODULE.size)
        self.labels: dict[Hashable, int] = {}
        self.fixups: list[tuple[int, int]] = []
        self._templates: dict[tuple[str, int], Template] = {}
        self._distances: list[tuple[int, Hashable]] = []
        self._addresses: list[tuple[int, Hashable]] = []
        self._constants: dict[tuple[str, Hashable], None] = {}

    def label(self, name: Hashable) -> None:
        self.labels[name] = len(self.data)

    def align(self, boundary: int) -> None:
        self.data += b"\xcc" * (-len(self.data) % boundary)

    def fix(self, offset: int, kind: str) -> None:
        self.fixups.append((_KINDS[kind], offset))

    def point_into_module(self, offset: int, instruction_end: int, address: int) -> None:
        INT32.pack_into(self.data, offset, address - instruction_end)
        self.fix(offset, "module_distance")

    def _branch(self, opcode: bytes, name: Hashable) -> None:
        self.data += opcode + bytes(4)
        self._distances.append((len(self.data) - 4, name))

    def jump(self, name: Hashable, condition: int | None = None) -> None:
        distance = self.labels.get(name, -1000) - len(self.data) - 2
        if distance >= -128:
            self.data += bytes([_SHORT_JUMP if condition is None else 0x70 | condition, distance & 0xFF])
            return
        self._branch(_JUMP if condition is None else bytes([0x0F, 0x80 | condition]), name)

    def call(self, name: Hashable) -> None:
        self._branch(_CALL, name)

    def jump_into_module(self, address: int) -> None:
        self.data += _JUMP + bytes(4)
        self.point_into_module(len(self.data) - 4, len(self.data), address)

    def module_constant(self, address: int) -> Hashable:
        """The label of a word that holds an address in the module."""
        return self._constant("module_address", address)

    def cache_constant(self, name: Hashable) -> Hashable:
        """The label of a word that holds a label's address, or with None the cache's."""
        return self._constant("cache_address", name)

    def _constant(self, kind: str, value: Hashable) -> Hashable:
        self._constants[kind, value] = None
        return kind, value

    def put(self, name: str, register: int = AX, *, value: int = 0, place: Hashable = None) -> None:
        """Appends a piece of probes.s. `value` is its slot or constant, `place` the label that it reads."""
        if (name, register) not in self._templates:
            self._templates[name, register] = templates.probe(name, self.target, register)
        self.put_template(self._templates[name, register], value, place)

    def put_template(self, template: Template, value: int = 0, place: Hashable = None) -> None:
        start = len(self.data)
        self.data += template.code
        for field, offset in template.fields:
            offset += start
            if field == "place":
                (self._distances if self.target.word_size == 8 else self._addresses).append((offset, place))
            elif field == "value":
                INT32.pack_into(self.data, offset, value)
            elif field in ("slot", "slot_high"):
                INT32.pack_into(self.data, offset, value + 4 * (field == "slot_high"))
                self.fix(offset, "slot")
            else:
                self.fix(offset, field)

    def finish(self) -> None:
        self.align(8)
        for kind, value in self._constants:
            self.label((kind, value))
            self.fix(len(self.data), kind)
            number = value if kind == "module_address" else 0 if value is None else self.labels[value]
            assert isinstance(number, int)
            self.data += number.to_bytes(self.target.word_size, "little")
        for offset, name in self._distances:
            INT32.pack_into(self.data, offset, self.labels[name] - offset - 4)
        for offset, name in self._addresses:
            INT32.pack_into(self.data, offset, self.labels[name])
            self.fix(offset, "cache_address")
