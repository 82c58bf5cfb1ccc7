"""Reads the numbers that call frame information is made of."""

from instrumenter.unwinding.rules import BadTableError

_PC_RELATIVE = 0x10
_FIXED_SIZES = {2: 2, 3: 4, 4: 8}


class Cursor:
    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position

    def more(self) -> bool:
        return self.position < len(self.data)

    def take(self, size: int) -> bytes:
        start, self.position = self.position, self.position + size
        if not 0 <= start <= self.position <= len(self.data):
            raise BadTableError
        return self.data[start : self.position]

    def fixed(self, size: int, signed: bool = False) -> int:
        return int.from_bytes(self.take(size), "little", signed=signed)

    def leb(self, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.fixed(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (0x80 << shift) if signed and byte & 0x40 else value
        raise BadTableError

    def block(self) -> bytes:
        return self.take(self.leb())

    def pointer(self, encoding: int, word_size: int, origin: int, link_base: int) -> int:
        """A DW_EH_PE pointer, as an offset in the module. `origin` is that of the data's first byte."""
        base = origin + self.position if encoding & 0x70 == _PC_RELATIVE else -link_base
        return base + self.number(encoding, word_size)

    def number(self, encoding: int, word_size: int) -> int:
        form, signed = encoding & 7, bool(encoding & 8)
        if form == 1:
            return self.leb(signed)
        return self.fixed(_FIXED_SIZES.get(form, word_size), signed)
