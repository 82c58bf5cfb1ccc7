"""Assembles the agent's assembly files, once each, with marked fields that are filled in later."""

import re
from dataclasses import dataclass
from functools import cache

from instrumenter.agent.layout import CONSTANTS, STRUCTS
from instrumenter.agent.source import read_source
from instrumenter.architecture import X86_64
from instrumenter.rewriter.target import AX, CX, SP, Probing, Target

_NARROW_FIELDS = ("slot", "slot_high", "value", "place", "thread_slot", "amount")
_WORD_FIELDS = ("module_address", "process_address", "dispatch_address")
_FIELDS = _NARROW_FIELDS + _WORD_FIELDS


@dataclass(frozen=True)
class Template:
    code: bytes
    fields: tuple[tuple[str, int], ...]  # name and offset; the bytes there are zero
    labels: tuple[tuple[str, int], ...]


def _marker(field: str, target: Target) -> bytes:
    size = target.arch.word_size if field in _WORD_FIELDS else 4
    return bytes([0xA0 + _FIELDS.index(field)]) + b"\x5a" * (size - 2) + b"\x7a"


def _load_thread(register: int, target: Target) -> str:
    """Written as bytes, because keystone encodes a segment offset as relative to rip."""
    wide = target.arch is X86_64
    rex = bytes([0x48 | (register >> 3) << 2]) if wide else b""
    absolute = bytes([0x04 | (register & 7) << 3, 0x25]) if wide else bytes([0x05 | register << 3])
    code = bytes([target.thread_segment_prefix]) + rex + b"\x8b" + absolute
    slot = _marker("thread_slot", target)
    if target.slot_array_field is None:
        code += slot
    else:
        name = target.arch.register_names[register]
        fetch = _keystone(f"mov {name}, [{name} + {int.from_bytes(slot, 'little'):#x}]", target)
        code += target.slot_array_field.to_bytes(4, "little") + _keystone(f"test {name}, {name}", target)
        code += bytes([0x74, len(fetch)]) + fetch
    return ".byte " + ", ".join(map(hex, code))


def _expand(name: str, target: Target, register: int, switches: dict[str, bool]) -> str:
    wide = target.arch is X86_64
    head, _, tail = name.partition(".")
    if head == "load_thread":
        return _load_thread(register if tail == "r" else target.arch.register_names.index(tail), target)
    if head in STRUCTS:
        return hex(STRUCTS[head].offset(tail) if tail else STRUCTS[head].size)
    if name in _FIELDS:
        base = "rip + " if name == "place" and wide else ""
        return base + hex(int.from_bytes(_marker(name, target), "little"))
    if name == "has_teb":
        return hex(target.system == "windows")
    if name == "word":
        return "qword" if wide else "dword"
    if name in ("pushf", "popf"):
        return name + ("q" if wide else "d")
    if (number := {"r": register, "ax": AX, "cx": CX, "sp": SP}.get(name)) is not None:
        return target.arch.register_names[number]
    return hex({"wide": wide, "word_size": target.arch.word_size, **switches, **CONSTANTS}[name])


def _keystone(text: str, target: Target) -> bytes:
    import keystone

    mode = keystone.KS_MODE_64 if target.arch is X86_64 else keystone.KS_MODE_32
    return bytes(keystone.Ks(keystone.KS_ARCH_X86, mode).asm(text)[0] or b"")


def assemble(source: str, target: Target, register: int = AX, **switches: bool) -> Template:
    text = re.sub(r"#.*", "", source)
    text = re.sub(r"\$\{([\w.]+)\}", lambda found: _expand(found[1], target, register, switches), text)
    # Keystone reports no symbols, so a table of the exported ones is assembled behind the code.
    exported = re.findall(r"^\.globl (\w+)", text, re.MULTILINE)
    text = re.sub(r"^\.globl .*", "", text, flags=re.MULTILINE)
    table = "".join(f"\n.long {name} - template_start" for name in exported)
    output = _keystone(f"template_start:\n{text}{table}\n", target)
    size = len(output) - 4 * len(exported)
    code, offsets = output[:size], memoryview(output[size:]).cast("I")
    fields = []
    for field in _FIELDS:
        marker = _marker(field, target)
        fields += [(field, found.start()) for found in re.finditer(re.escape(marker), code)]
        code = code.replace(marker, bytes(len(marker)))
    return Template(code, tuple(fields), tuple(zip(exported, offsets, strict=True)))


@cache
def probe_sources() -> dict[str, str]:
    _, *parts = re.split(r"^== (\w+)$", read_source("probes.s"), flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@cache
def probe(name: str, target: Target, register: int = AX) -> Template:
    return assemble(probe_sources()[name], target, register)


@cache
def routines(target: Target, probing: Probing, *, keep_flags: bool, services: bool = False) -> Template:
    source = read_source(f"{target.arch.name}/routines.s")
    if services:
        source += read_source("services.s")
    lines, throttles = probing.lines, probing.throttles
    return assemble(
        source, target, lines=lines, throttles=throttles, keep_flags=keep_flags, calibrates=services
    )
