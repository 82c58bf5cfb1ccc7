"""Puts plans into a process. The process's own list of rewritten modules is the only record of what it holds,
which stays true across forks."""

import mmap
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import FIELD_BYTES, MODULE, PROCESS
from instrumenter.hosts.model import Agent, Process
from instrumenter.hosts.runtime import linked_list, process_field, set_process_fields
from instrumenter.recorder.hooks import HookedModule
from instrumenter.recorder.undo import Undo
from instrumenter.rewriter.fault_tables import fault_tables
from instrumenter.rewriter.plan import Numbers
from instrumenter.symbols.model import Range

# Patches this close together are read and written as one span.
_JOINED_GAP = 4096


class Installed(NamedTuple):
    key: int
    start: int
    cache: int
    cache_size: int


def installed_modules(process: Process, process_address: int) -> Iterator[Installed]:
    first = process_field(process, process_address, "modules")
    for cache, head in linked_list(process, first, MODULE, MODULE.size):
        key, start, size = (MODULE.unpack(head, field) for field in ("key", "start", "cache_size"))
        yield Installed(key, start, cache, size)


def write_cache(process: Process, agent: Agent, module: HookedModule, start: int) -> Installed:
    """Nothing runs it until `write_patches`."""
    plan, end = module.plan, start + module.selection.module.image.size
    undo = Undo.of(plan, _read_bytes(process, plan.patch_addresses + start)).to_bytes()
    faults = fault_tables(plan, agent.target)
    cache = process.allocate_code(len(plan.code) + len(undo) + len(faults.data), Range(start, end))
    code = plan.linked_code(agent.bases(start, cache, module.first_slot)) + undo + faults.data
    code[: MODULE.size] = MODULE.pack(
        next=process_field(process, agent.process_address, "modules"),
        start=start,
        end=end,
        cache_size=len(code),
        key=module.key,
        sites=cache + plan.site_table[0],
        site_count=plan.site_table[1],
        undo=cache + len(plan.code),
        undo_size=len(undo),
        fault_tables=len(plan.code) + len(undo),
        move_count=faults.move_count,
        reentry_count=faults.reentry_count,
    )
    process.write(cache, bytes(code))
    set_process_fields(process, agent.process_address, modules=cache)
    return Installed(module.key, start, cache, len(code))


def _spans(process: Process, addresses: Numbers) -> Iterator[tuple[slice, Numbers, NDArray[np.uint8]]]:
    """For each cluster of addresses: its place among them, its offsets, and the memory that it covers."""
    bounds = [0, *(np.flatnonzero(np.diff(addresses) > _JOINED_GAP) + 1).tolist(), len(addresses)]
    for low, high in pairwise(bounds) if len(addresses) else ():
        offsets = addresses[low:high] - addresses[low]
        memory = process.read(int(addresses[low]), int(offsets[-1]) + 1)
        yield slice(low, high), offsets, np.frombuffer(bytearray(memory), np.uint8)


def _read_bytes(process: Process, addresses: Numbers) -> NDArray[np.uint8]:
    values = np.empty(len(addresses), np.uint8)
    for part, offsets, memory in _spans(process, addresses):
        values[part] = memory[offsets]
    return values


def write_bytes(process: Process, addresses: Numbers, values: NDArray[np.uint8]) -> None:
    for part, offsets, memory in _spans(process, addresses):
        memory[offsets] = values[part]
        process.write(int(addresses[part.start]), memory.tobytes())


def write_patches(process: Process, agent: Agent, module: HookedModule, installed: Installed) -> None:
    patches = module.plan.linked_patches(agent.bases(installed.start, installed.cache, module.first_slot))
    write_bytes(process, module.plan.patch_addresses + installed.start, patches)


def remove_cache(process: Process, agent: Agent, unloaded: Installed) -> None:
    """Its first page stays mapped, since another thread may be walking the list."""
    modules = list(installed_modules(process, agent.process_address))
    position = modules.index(unloaded)
    link = (
        modules[position - 1].cache + MODULE.offset("next")
        if position
        else agent.process_address + PROCESS.offset("modules")
    )
    process.write(link, process.read(unloaded.cache + MODULE.offset("next"), FIELD_BYTES))
    if unloaded.cache_size > mmap.PAGESIZE:
        process.free(unloaded.cache + mmap.PAGESIZE, unloaded.cache_size - mmap.PAGESIZE)
