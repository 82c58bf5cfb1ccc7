"""A shared library with no code, only two thread-local words. Loading it reserves them in every thread."""

import struct

from instrumenter.architecture import X86_64, Architecture

_PT_LOAD, _PT_DYNAMIC, _PT_TLS, _PT_GNU_STACK = 1, 2, 7, 0x6474E551
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_SYMENT, _DT_FLAGS = 4, 5, 6, 10, 11, 30
_DT_RELA, _DT_REL = 7, 17  # each is followed by the tags of its size and its entry size
_DF_STATIC_TLS = 0x10
_R_X86_64_TPOFF64, _R_386_TLS_TPOFF = 18, 14
_READ_WRITE = 6

_DYNAMIC, _HASH, _ZEROS, _RELOCATION, _SIZE = 0x140, 0x200, 0x220, 0x260, 0x2A0
# The loader stores the words' offset from the thread pointer here.
SLOT_OFFSET_ADDRESS = 0x280


def thread_library(arch: Architecture) -> bytes:
    wide = arch is X86_64
    word = "Q" if wide else "I"

    def segment(kind: int, start: int, file_size: int, size: int, alignment: int) -> bytes:
        if wide:
            return struct.pack("<II6Q", kind, _READ_WRITE, start, start, start, file_size, size, alignment)
        return struct.pack("<8I", kind, start, start, start, file_size, size, _READ_WRITE, alignment)

    segments = [
        segment(_PT_LOAD, 0, _SIZE, _SIZE, 0x1000),
        segment(_PT_DYNAMIC, _DYNAMIC, _HASH - _DYNAMIC, _HASH - _DYNAMIC, 8),
        segment(_PT_TLS, _ZEROS, 0, 2 * arch.word_size, arch.word_size),
        segment(_PT_GNU_STACK, 0, 0, 0, 16),  # without it, the loader makes every stack executable
    ]
    header_size, machine = (64, 62) if wide else (52, 3)
    header = struct.pack(
        f"<4s3B9xHHI3{word}I6H",
        *(b"\x7fELF", arch.word_size // 4, 1, 1, 3, machine, 1, 0, header_size, 0, 0),
        *(header_size, len(segments[0]), len(segments), 0, 0, 0),
    )
    fields = (SLOT_OFFSET_ADDRESS, _R_X86_64_TPOFF64, 0) if wide else (SLOT_OFFSET_ADDRESS, _R_386_TLS_TPOFF)
    relocation = struct.pack(f"<{len(fields)}{word}", *fields)
    table = _DT_RELA if wide else _DT_REL
    tags = (
        *(
            _DT_HASH,
            _HASH,
            _DT_STRTAB,
            _ZEROS,
            _DT_STRSZ,
            1,
            _DT_SYMTAB,
            _ZEROS,
            _DT_SYMENT,
            24 if wide else 16,
        ),
        *(
            table,
            _RELOCATION,
            table + 1,
            len(relocation),
            table + 2,
            len(relocation),
            _DT_FLAGS,
            _DF_STATIC_TLS,
        ),
    )
    parts = {
        0: header + b"".join(segments),
        _DYNAMIC: struct.pack(f"<{len(tags)}{word}", *tags),
        _HASH: struct.pack("<2I", 1, 1),
        _RELOCATION: relocation,
    }
    library = bytearray(_SIZE)
    for start, part in parts.items():
        library[start : start + len(part)] = part
    return bytes(library)
