"""Lets the sampler see a program with probes as if it had none."""

from __future__ import annotations

from bisect import bisect_right
from typing import TYPE_CHECKING
from weakref import WeakSet

from instrumenter.arrays import as_sequence
from instrumenter.rewriter.plan import (
    BEHIND_PROBE,
    FREE_PROBE,
    PROBE_START,
    SAMPLE_SPOT,
    SCOPE,
    Plan,
    SampleSpot,
)
from instrumenter.symbols.model import Definition, Function, Module
from instrumenter.unwinding.unwinder import Origin

if TYPE_CHECKING:  # a run that only samples need not wait for these
    from instrumenter.recorder.patching.deployment import Deployment
    from instrumenter.recorder.patching.hooks import Hooks
    from instrumenter.recorder.patching.install import Installed
    from instrumenter.rewriter.address_map import AddressMap


class _Clones:
    def __init__(self, plan: Plan, addresses: AddressMap, module_start: int) -> None:
        self._plan, self._addresses, self._start = plan, addresses, module_start
        self._spots = as_sequence(plan.sample_spots[:, SAMPLE_SPOT.offset])

    def origin(self, offset: int) -> Origin | None:
        plan, index = self._plan, bisect_right(self._spots, offset) - 1
        spot = SampleSpot(*plan.sample_spots[index].tolist()) if index >= 0 else SampleSpot(-1, 0, 0, 0)
        address, start, length = self._addresses.move_before(offset)
        if offset < start + length:
            return Origin(
                self._start + address + offset - start, 0, (spot.offset, spot.kind) == (offset, BEHIND_PROBE)
            )
        if not spot.address or spot.offset <= start or offset >= plan.routines_offset:
            return None
        is_programs = spot.kind == FREE_PROBE or (spot.offset, spot.kind) == (offset, PROBE_START)
        return Origin(self._start + spot.address, spot.pushed, not is_programs)


class OriginalCode:
    """Of one program, and the processes that it forks."""

    def __init__(self, hooked: HookedCode) -> None:
        self._deployments: list[Deployment] = []
        self._clones: dict[Installed, _Clones] = {}
        self._hooked = hooked

    def add(self, deployment: Deployment) -> None:
        self._deployments.append(deployment)
        self._hooked.add(deployment.hooks)

    def address(self, pc: int) -> Origin | None:
        """As the unwinder's `Translate`."""
        for deployment in self._deployments:
            if deployment.runtime.start <= pc < deployment.runtime.end:
                return None
            # A copy, since the recorder adds libraries while the sampler's thread is here.
            for installed, addresses in reversed(deployment.address_maps.copy().items()):
                if 0 <= (offset := pc - installed.cache) < installed.cache_size:
                    if installed not in self._clones:
                        self._clones[installed] = _Clones(
                            deployment.hooks.modules[installed.key].plan, addresses, installed.start
                        )
                    return self._clones[installed].origin(offset)
                if reentry := addresses.reentry(pc):
                    return Origin(reentry)
                if addresses.is_shared_jump(pc):
                    return None
        return Origin(pc)


class HookedCode:
    """What has probes, in any program of the run."""

    def __init__(self) -> None:
        self._hooks: WeakSet[Hooks] = WeakSet()
        self._hooked: dict[str, set[int | Definition]] = {}  # by build id

    def add(self, hooks: Hooks) -> None:
        self._hooks.add(hooks)

    def has(self, module: Module, function: Function | Definition) -> bool:
        """For a function without code of its own: whether its copies are counted."""
        build = module.image.build_id
        for hooked in (each for hooks in self._hooks for each in hooks.modules):
            if build not in self._hooked and hooked.selection.module.image.build_id == build:
                selection, plan = hooked.selection, hooked.plan
                positions = {*plan.hooked_functions, *plan.scopes[1:, SCOPE.function].tolist()}
                self._hooked[build] = {_identity(selection.sources[position]) for position in positions}
        return _identity(function) in self._hooked.get(build, ())


def _identity(function: Function | Definition) -> int | Definition:
    return function if isinstance(function, Definition) else function.address
