"""Puts plans into a process. The process's own list of rewritten modules is the only record of what it holds,
which stays true across forks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from instrumenter.agent.layout import FIELD_BYTES, MODULE, PROCESS
from instrumenter.hosts.model import Agent, Process
from instrumenter.hosts.runtime import linked_list, process_field, set_process_fields
from instrumenter.recorder.patching.code_changes import WatchedCode, groups_unlike_the_file
from instrumenter.recorder.patching.hooks import HookedModule
from instrumenter.recorder.patching.memory import Bytes, read_bytes, write_bytes
from instrumenter.recorder.patching.undo import Undo
from instrumenter.rewriter.fault_tables import fault_tables
from instrumenter.rewriter.plan import CLONED, Plan
from instrumenter.symbols.model import Range

_CHECK_BYTES = 12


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
    faults = fault_tables(plan, agent.target)
    sites = len(plan.code) + len(faults.data)
    checks = sites + 4 * len(plan.return_sites)
    undo = checks + len(plan.cloned) * _CHECK_BYTES
    size = undo + len(_undo_of(plan, plan.patch_bytes, plan.patch_bytes).to_bytes())
    cache = process.allocate_code(size, Range(start, end))
    code = plan.linked_code(agent.bases(start, cache, module.first_slot))
    code += faults.data + plan.return_sites.astype("<u4").tobytes()
    code[: MODULE.size] = MODULE.pack(
        next=process_field(process, agent.process_address, "modules"),
        start=start,
        end=end,
        cache_size=size,
        key=module.key,
        sites=cache + sites,
        site_count=len(plan.return_sites),
        undo=cache + undo,
        checks=cache + checks,
        fault_tables=len(plan.code),
        move_count=faults.move_count,
        reentry_count=faults.reentry_count,
    )
    process.write(cache, bytes(code))
    set_process_fields(process, agent.process_address, modules=cache)
    return Installed(module.key, start, cache, size)


@dataclass(frozen=True)
class Patching:
    """The patches that one process is about to get for one module."""

    module: HookedModule
    installed: Installed
    undo: Undo
    left_out: list[int]  # functions whose code, or that of their group, is no longer the file's


def prepare_patches(process: Process, agent: Agent, module: HookedModule, installed: Installed) -> Patching:
    plan = module.plan
    patches = plan.linked_patches(agent.bases(installed.start, installed.cache, module.first_slot))
    undo = _undo_of(plan, read_bytes(process, installed.start, plan.patch_addresses), patches)
    groups = groups_unlike_the_file(process, module, installed.start)
    functions = plan.cloned[np.isin(plan.cloned[:, CLONED.group], groups), CLONED.function]
    return Patching(module, installed, undo.without(groups), np.unique(functions[functions >= 0]).tolist())


def write_patches(process: Process, patching: Patching) -> WatchedCode:
    installed, undo = patching.installed, patching.undo
    head = process.read(installed.cache, MODULE.size)

    def fill(place: str, count_field: str, data: bytes, count: int) -> None:
        process.write(MODULE.unpack(head, place), data)
        process.write(installed.cache + MODULE.offset(count_field), count.to_bytes(FIELD_BYTES, "little"))

    fill("undo", "undo_size", record := undo.to_bytes(), len(record))
    write_bytes(process, installed.start, undo.addresses, undo.patched)
    watched = WatchedCode(process, patching.module, installed.start, undo.cloned)
    fill("checks", "check_count", watched.table(), len(undo.cloned))
    return watched


def _undo_of(plan: Plan, original: Bytes, patched: Bytes) -> Undo:
    return Undo(
        plan.patch_addresses, plan.patch_groups, original, patched, plan.cloned, plan.moves, plan.patch_jumps
    )


def unlist_cache(process: Process, agent: Agent, unloaded: Installed) -> None:
    """It stays mapped, since another thread may be walking the list."""
    modules = list(installed_modules(process, agent.process_address))
    position = modules.index(unloaded)
    link = (
        modules[position - 1].cache + MODULE.offset("next")
        if position
        else agent.process_address + PROCESS.offset("modules")
    )
    process.write(link, process.read(unloaded.cache + MODULE.offset("next"), FIELD_BYTES))
