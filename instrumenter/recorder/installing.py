"""Puts plans into a process. The process's own list of rewritten modules is the only record of what it holds,
which stays true across forks."""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from instrumenter.agent.layout import FIELD_BYTES, MODULE, PROCESS
from instrumenter.hosts.model import Agent, Process
from instrumenter.recorder.hooks import HookedModule
from instrumenter.rewriter.plan import Numbers
from instrumenter.symbols.model import Range

# Patches this close together are read and written as one span.
_JOINED_GAP = 4096


class Installed(NamedTuple):
    key: int
    start: int
    cache: int
    cache_size: int


def _link_address(agent: Agent, before: Installed | None) -> int:
    return (
        before.cache + MODULE.offset("next") if before else agent.process_address + PROCESS.offset("modules")
    )


def _first(process: Process, agent: Agent) -> int:
    return int.from_bytes(process.read(_link_address(agent, None), FIELD_BYTES), "little")


def installed_modules(process: Process, agent: Agent) -> Iterator[Installed]:
    cache = _first(process, agent)
    while cache:
        head = process.read(cache, MODULE.size)
        key, start, size = (MODULE.unpack(head, field) for field in ("key", "start", "cache_size"))
        yield Installed(key, start, cache, size)
        cache = MODULE.unpack(head, "next")


def write_cache(process: Process, agent: Agent, module: HookedModule, start: int) -> Installed:
    """Nothing runs it until `write_patches`."""
    plan, end = module.plan, start + module.selection.module.image.size
    cache = process.allocate_code(len(plan.code), Range(start, end))
    code = plan.linked_code(agent.bases(start, cache, module.first_slot))
    code[: MODULE.size] = MODULE.pack(
        next=_first(process, agent),
        start=start,
        end=end,
        cache_size=len(code),
        key=module.key,
        sites=cache + plan.site_table[0],
        site_count=plan.site_table[1],
    )
    process.write(cache, bytes(code))
    process.write(_link_address(agent, None), cache.to_bytes(FIELD_BYTES, "little"))
    return Installed(module.key, start, cache, len(code))


def exchange_bytes(process: Process, addresses: Numbers, values: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Writes scattered bytes, and returns those that were there."""
    earlier = np.empty_like(values)
    bounds = [0, *(np.flatnonzero(np.diff(addresses) > _JOINED_GAP) + 1).tolist(), len(addresses)]
    for low, high in zip(bounds, bounds[1:], strict=False) if len(addresses) else ():
        first, offsets = int(addresses[low]), addresses[low:high] - addresses[low]
        span = np.frombuffer(process.read(first, int(offsets[-1]) + 1), np.uint8).copy()
        earlier[low:high] = span[offsets]
        span[offsets] = values[low:high]
        process.write(first, span.tobytes())
    return earlier


def write_patches(process: Process, agent: Agent, module: HookedModule, installed: Installed) -> None:
    patches = module.plan.linked_patches(agent.bases(installed.start, installed.cache, module.first_slot))
    exchange_bytes(process, module.plan.patch_addresses + installed.start, patches)


def remove_cache(process: Process, agent: Agent, unloaded: Installed) -> None:
    """Its first page stays mapped, since another thread may be walking the list."""
    modules = list(installed_modules(process, agent))
    position = modules.index(unloaded)
    link = _link_address(agent, modules[position - 1] if position else None)
    process.write(link, process.read(unloaded.cache + MODULE.offset("next"), FIELD_BYTES))
    if unloaded.cache_size > mmap.PAGESIZE:
        process.free(unloaded.cache + mmap.PAGESIZE, unloaded.cache_size - mmap.PAGESIZE)
