"""Finds the functions that work only unchanged and in place, since someone goes by their addresses."""

from itertools import islice

from instrumenter.rewriter.analysis.instructions import JUMPS, decode
from instrumenter.symbols.model import Function, Module

# The kernel restarts a sequence only at a handler that stands behind this signature, which glibc registers.
_RSEQ_SIGNATURE = b"\x53\x30\x05\x53"
_LONGEST_HANDLER = 64


class PinnedCode:
    def __init__(self, module: Module) -> None:
        self._restartable = _places_of_restartable_sequences(module) if module.image.system == "linux" else []

    def reason(self, function: Function) -> str | None:
        if function.name.startswith("Builtins_") and not function.compiled:
            return "V8 copies its built-in code to another address, and runs it there"
        if any(start <= place < end for place in self._restartable for start, end, _ in function.pieces):
            return "it has a restartable sequence (rseq), which the kernel knows by its address"
        return None


def _places_of_restartable_sequences(module: Module) -> list[int]:
    """Each abort handler, and where it leads: it may lie in another section than its function."""
    image, places = module.image, []
    for start, end in image.code_ranges:
        code, found = image.read(start, end - start), -1
        while (found := code.find(_RSEQ_SIGNATURE, found + 1)) >= 0:
            handler = start + found + len(_RSEQ_SIGNATURE)
            instructions = decode(image.read(handler, _LONGEST_HANDLER), handler, image.arch)
            places += [handler, *islice((each.target for each in instructions if each.kind in JUMPS), 1)]
    return places
