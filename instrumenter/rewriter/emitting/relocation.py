"""Copies instructions into the code cache so that they do what they did."""

from collections.abc import Collection

from instrumenter.rewriter.analysis.instructions import Instruction, Kind
from instrumenter.rewriter.analysis.library_calls import register_of_own_address
from instrumenter.rewriter.emitting.code_cache import CodeCache
from instrumenter.symbols.model import Image

_MOV, _INDIRECT, _JUMP_FORM, _PUSH_FORM = 0x8B, 0xFF, 4, 6


class Mover:
    def __init__(self, cache: CodeCache, image: Image) -> None:
        self._cache, self._image = cache, image
        self.moves: list[list[int]] = []  # each a Move, as a list since it may yet grow
        self.relocations: Collection[int] = ()

    def note(self, address: int, size: int) -> None:
        """The next `size` bytes of the cache stand for those at `address`."""
        offset = len(self._cache.data)
        last = self.moves[-1] if self.moves else None
        if last and last[0] + last[2] == address and last[1] + last[2] == offset:
            last[2] += size
        else:
            self.moves.append([address, offset, size])

    def copy(self, instruction: Instruction) -> None:
        if instruction.mnemonic == "nop" and instruction.operands:  # it would align nothing here
            return self.note(instruction.address, 1)
        self.note(instruction.address, len(instruction.code))
        if instruction.rip_field or self.relocations:
            self._put(instruction, instruction.code, 0)
        else:
            self._cache.data += instruction.code

    def copy_again(self, instruction: Instruction) -> None:
        """An address must lead to one place in the cache, so a second copy is not noted."""
        self._put(instruction, instruction.code, 0)

    def _put(self, instruction: Instruction, code: bytes, shift: int) -> None:
        cache = self._cache
        start = len(cache.data) + shift
        cache.data += code
        if instruction.rip_field:
            cache.point_into_module(start + instruction.rip_field, len(cache.data), instruction.target)
        for address in range(instruction.address, instruction.end) if self.relocations else ():
            if address in self.relocations:
                size, offset = cache.target.arch.word_size, start + address - instruction.address
                value = int.from_bytes(cache.data[offset : offset + size], "little") - self._image.link_base
                cache.data[offset : offset + size] = (value % 2 ** (8 * size)).to_bytes(size, "little")
                cache.fix(offset, "module_address")

    def push_target(self, jump: Instruction, pushed: int) -> None:
        if jump.kind in (Kind.INDIRECT_JUMP, Kind.INDIRECT_CALL):
            self._put(jump, *jump.with_operand(self._cache.target, _INDIRECT, _PUSH_FORM, pushed))
        else:
            self._cache.put("push_word", place=self._cache.module_constant(jump.target))

    def load_target(self, jump: Instruction, register: int, pushed: int) -> None:
        self._put(jump, *jump.with_operand(self._cache.target, _MOV, register, pushed))

    def load_own_address(self, call: Instruction) -> bool:
        """Does the work of a call that only asks where the code is, if it is one. Position-independent
        32-bit code makes it in nearly every function."""
        register = register_of_own_address(self._image, call.target) if call.kind is Kind.CALL else None
        if register is not None:
            self.note(call.address, 1)
            self._cache.put("load_word", register, place=self._cache.module_constant(call.end))
        return register is not None

    def push_return_address(self, call: Instruction) -> None:
        self._cache.put("push_return_address", place=self._cache.module_constant(call.end))

    def jump_as_call(self, call: Instruction) -> None:
        """The second half of a call whose return address has been pushed."""
        if call.kind is Kind.CALL:
            self._cache.jump_into_module(call.target)
        else:
            target = self._cache.target
            self._put(call, *call.with_operand(target, _INDIRECT, _JUMP_FORM, target.arch.word_size))
