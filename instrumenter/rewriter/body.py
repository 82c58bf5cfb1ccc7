"""A function's bytes, decoded on demand."""

from instrumenter.rewriter.instructions import Instruction, decode
from instrumenter.rewriter.target import UnsafeCodeError
from instrumenter.symbols.model import Function, Image, Piece, Range

_FUNCTION_ALIGNMENT = 16
_LONG_PADDING = [*map(bytes.fromhex, ("0f1f840000000000", "0f1f8000000000", "0f1f440000", "cccccccccc"))]


class Body:
    def __init__(self, image: Image, function: Function) -> None:
        self.image = image
        self.function = function
        self._bytes = {piece: image.read(piece.start, piece.end - piece.start) for piece in function.pieces}
        if any(len(code) != piece.end - piece.start for piece, code in self._bytes.items()):
            raise UnsafeCodeError("its code lies outside the file")
        # A straight sweep is right up to the first data among the code; `at` decodes afresh beyond.
        self.swept: dict[int, Instruction] = {}
        for piece in function.pieces:
            self.swept.update(self._sweep(piece, piece.start))
        self._decoded = dict(self.swept)

    def _sweep(self, piece: Piece, start: int) -> dict[int, Instruction]:
        code = self._bytes[piece][start - piece.start :]
        return {instruction.address: instruction for instruction in decode(code, start, self.image.word_size)}

    def piece_at(self, address: int) -> Piece | None:
        for piece in self.function.pieces:
            if piece.start <= address < piece.end:
                return piece
        return None

    def at(self, address: int) -> Instruction | None:
        instruction = self._decoded.get(address)
        if instruction is None and (piece := self.piece_at(address)):
            self._decoded = self._sweep(piece, address) | self._decoded
            instruction = self._decoded.get(address)
        return instruction

    def padding_end(self, start: int, limit: int) -> int:
        """Where the run of padding that begins at `start` ends."""
        for instruction in decode(
            self.image.read(start, min(limit - start, 256)), start, self.image.word_size
        ):
            if not instruction.is_padding:
                break
            start = instruction.end
        return start

    def spare_behind(self, end: int) -> Range | None:
        """The padding up to the next function or section."""
        aligned = end + -end % _FUNCTION_ALIGNMENT
        if self.piece_at(end):
            return None
        sections = self.image.code_ranges
        if any(section.end == end for section in sections):
            aligned = min([aligned, *(section.start for section in sections if section.start >= end)])
            is_spare = self.image.read(end, aligned - end) == bytes(aligned - end)
        else:
            is_spare = self.padding_end(end, aligned) == aligned
        return Range(end, aligned) if is_spare and aligned > end else None


def spare_before(image: Image, start: int) -> Range | None:
    """Five bytes or more of the padding that aligns a function. Code cannot be decoded backwards."""
    if start % _FUNCTION_ALIGNMENT == 0:
        before = image.read(start - _FUNCTION_ALIGNMENT, _FUNCTION_ALIGNMENT)
        for padding in _LONG_PADDING:
            if before.endswith(padding):
                return Range(start - len(padding), start)
    return None
