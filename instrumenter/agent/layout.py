"""The constants and structures of agent/runtime/layout.h, for Python and the assembly."""

import re
import zlib
from dataclasses import dataclass

from instrumenter.agent.source import read_source

FIELD_BYTES = 8

_HEADER = re.sub(r"/\*.*?\*/", "", read_source("runtime/layout.h"), flags=re.DOTALL)
_FIELD = re.compile(r"(\w+)\)?(?:\[(\w+)\])?;")

CONSTANTS = {name: int(value, 0) for name, value in re.findall(r"#define (\w+) (\w+)", _HEADER)}


@dataclass(frozen=True)
class Struct:
    """Positions count in fields, which makes them indexes into an array of 64-bit words."""

    positions: dict[str, int]
    words: int

    def __getitem__(self, field: str) -> int:
        return self.positions[field]

    @property
    def size(self) -> int:
        return self.words * FIELD_BYTES

    def offset(self, field: str) -> int:
        return self.positions[field] * FIELD_BYTES

    def pack(self, **values: int) -> bytes:
        words = [0] * self.words
        for field, value in values.items():
            words[self[field]] = value % 2**64
        return b"".join(word.to_bytes(FIELD_BYTES, "little") for word in words)

    def unpack(self, data: bytes, field: str) -> int:
        return int.from_bytes(data[self.offset(field) :][:FIELD_BYTES], "little")


def _parse(body: str) -> Struct:
    positions, words = {}, 0
    for name, count in _FIELD.findall(body):
        positions[name] = words
        words += CONSTANTS.get(count) or int(count or 1)
    return Struct(positions, words)


STRUCTS = {name: _parse(body) for name, body in re.findall(r"struct (\w+) \{(.*?)\};", _HEADER, re.DOTALL)}
# Any change to the layout makes a new version. The high bit tells it from the size that once lay there.
VERSION = 1 << 62 | zlib.crc32(repr((CONSTANTS, STRUCTS)).encode())

COSTS = STRUCTS["Costs"]
EVENT = STRUCTS["Event"]
FRAME = STRUCTS["Frame"]
FUNCTION_SLOTS = STRUCTS["FunctionSlots"]
HISTOGRAM = STRUCTS["Histogram"]
LINE_SLOTS = STRUCTS["LineSlots"]
LOGGED_LIBRARY = STRUCTS["LoggedLibrary"]
MODULE = STRUCTS["Module"]
NODE = STRUCTS["Node"]
PROCESS = STRUCTS["Process"]
RECORD = STRUCTS["Record"]
SEED = STRUCTS["Seed"]
SHARED = STRUCTS["Shared"]
SITE_COUNT = STRUCTS["SiteCount"]
SITE_TABLE = STRUCTS["SiteTable"]
SLOW_CALL = STRUCTS["SlowCall"]
STRAY_COUNT = STRUCTS["StrayCount"]
THREAD = STRUCTS["Thread"]
WINDOWS = STRUCTS["Windows"]
