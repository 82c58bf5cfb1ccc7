"""Links agent/wine_launcher.s into a Windows executable, since users have no compiler."""

import struct

from instrumenter.agent.source import read_source
from instrumenter.architecture import X86_64
from instrumenter.hosts.windows.routines import assembled
from instrumenter.hosts.windows.system import wide

_PAGE = 0x1000
_BASE, _DATA, _CODE = 0x140000000, _PAGE, 2 * _PAGE
MESSAGE_ADDRESS = _BASE + 3 * _PAGE
# The order of the imports, and the places in the page of data, are those that agent/wine_launcher.s names.
_IMPORTS = (
    *("LoadLibraryA", "GetProcAddress", "CreateFileW", "ReadFile", "WriteFile", "GetLastError"),
    *("SetConsoleCtrlHandler", "ExitProcess"),
)
_DESCRIPTOR, _LIBRARY_NAME, _IMPORT_NAMES, _REQUESTS_NAME, _ANSWERS_NAME = 0x80, 0xC0, 0x100, 0x400, 0x500
_NAME_BYTES = 0x20
_SECTION_BYTES = 1 << 20  # the data, the code, and room for any message
_AMD64, _FIXED_EXECUTABLE, _PE32_PLUS, _NX_COMPATIBLE, _ANY_ACCESS = 0x8664, 0x23, 0x20B, 0x100, 0xE0000060


def _headers(subsystem: int) -> bytes:
    optional = struct.pack("<H14xI4xQII", _PE32_PLUS, _CODE, _BASE, _PAGE, _PAGE)
    optional += struct.pack("<H6xH6xII4xHH", 6, 6, _PAGE + _SECTION_BYTES, _PAGE, subsystem, _NX_COMPATIBLE)
    optional += struct.pack("<4Q4xI8xII112x", 1 << 20, _PAGE, 1 << 20, _PAGE, 16, _DATA + _DESCRIPTOR, 40)
    file = struct.pack("<2s58xI4sHH12xHH", b"MZ", 64, b"PE", _AMD64, 1, len(optional), _FIXED_EXECUTABLE)
    return (
        file
        + optional
        + struct.pack("<8s4I12xI", b".text", _SECTION_BYTES, _DATA, 2 * _PAGE, _DATA, _ANY_ACCESS)
    )


def launcher_executable(requests: str, answers: str, subsystem: int) -> bytes:
    """`requests` and `answers` are the Windows paths of the pipes."""
    parts = {
        0: _headers(subsystem),
        _DATA + _DESCRIPTOR: struct.pack("<12xII", _DATA + _LIBRARY_NAME, _DATA),
        _DATA + _LIBRARY_NAME: b"kernel32.dll",
        _DATA + _REQUESTS_NAME: wide(requests),
        _DATA + _ANSWERS_NAME: wide(answers),
        _CODE: assembled(read_source("wine_launcher.s"), X86_64)[0],
    }
    for position, name in enumerate(_IMPORTS):
        hint = _DATA + _IMPORT_NAMES + position * _NAME_BYTES
        parts |= {_DATA + 8 * position: struct.pack("<Q", hint), hint + 2: name.encode()}
    image = bytearray(3 * _PAGE)
    for offset, data in parts.items():
        image[offset : offset + len(data)] = data
    return bytes(image)
