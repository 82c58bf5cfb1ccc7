"""Variable-length numbers and strings. Each reader returns the value and the position after it."""

_MAX_SHIFT = 133


def unsigned_leb(data: bytes, position: int) -> tuple[int, int]:
    value = data[position]
    position += 1
    if value < 0x80:
        return value, position
    value &= 0x7F
    for shift in range(7, _MAX_SHIFT, 7):
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
    raise ValueError("a number never ends")


def signed_leb(data: bytes, position: int) -> tuple[int, int]:
    value, end = unsigned_leb(data, position)
    return (value - (1 << 7 * (end - position)) if data[end - 1] & 0x40 else value), end


def fixed(data: bytes | memoryview, position: int, size: int) -> tuple[int, int]:
    end = position + size
    if end > len(data):
        raise IndexError(position)
    return int.from_bytes(data[position:end], "little"), end


def string(data: bytes, position: int) -> tuple[str, int]:
    end = data.find(0, position)
    if end < 0:
        raise IndexError(position)
    return data[position:end].decode(errors="replace"), end + 1


def strings(data: bytes, positions: list[int]) -> list[str]:
    """As `string`, for many, and without the positions after them."""
    return [data[at : data.index(0, at)].decode(errors="replace") for at in positions]


def initial_length(data: bytes | memoryview, position: int) -> tuple[int, int, int]:
    """The start and end of a DWARF record's body, and the size of the offsets in it."""
    length, position = fixed(data, position, 4)
    offset_size = 4
    if length == 0xFFFFFFFF:
        length, position = fixed(data, position, 8)
        offset_size = 8
    if position + length > len(data):
        raise ValueError("a record runs past the end of its section")
    return position, position + length, offset_size
