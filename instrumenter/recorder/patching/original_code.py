"""Lets the sampler see a program with probes as if it had none."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from instrumenter.rewriter.plan import OVERLAPPED
from instrumenter.unwinding.stacks import IN_PROBE

if TYPE_CHECKING:  # a run that only samples need not wait for these
    from instrumenter.recorder.patching.deployment import Deployment
    from instrumenter.recorder.patching.install import Installed
    from instrumenter.rewriter.address_map import AddressMap
    from instrumenter.symbols.model import Function, Module


class OriginalCode:
    def __init__(self) -> None:
        self._deployments: list[Deployment] = []
        self._sample_spots: dict[Installed, dict[int, int]] = {}
        self._hooked: dict[Path, set[int]] = {}

    def add(self, deployment: Deployment) -> None:
        self._deployments.append(deployment)

    def address(self, pc: int) -> int | None:
        """As the unwinder's `Translate`."""
        for deployment in self._deployments:
            if deployment.runtime.start <= pc < deployment.runtime.end:
                return None
            # A copy, since the recorder adds libraries while the sampler's thread is here.
            for installed, addresses in reversed(deployment.address_maps.copy().items()):
                if 0 <= pc - installed.cache < installed.cache_size:
                    return self._in_cache(deployment, installed, addresses, pc)
                if reentry := addresses.reentry(pc):
                    return reentry
                if addresses.is_shared_jump(pc):
                    return IN_PROBE
        return pc

    def _in_cache(
        self, deployment: Deployment, installed: Installed, addresses: AddressMap, pc: int
    ) -> int | None:
        plan = deployment.hooks.modules[installed.key].plan
        if pc - installed.cache >= plan.routines_offset:
            return None
        if installed not in self._sample_spots:
            rows = plan.sample_spots.tolist()[
                ::-1
            ]  # where one probe ends and another begins, the first counts
            self._sample_spots[installed] = dict(rows)
        spot = self._sample_spots[installed].get(pc - installed.cache)
        if spot is None:
            return addresses.original(pc) or IN_PROBE
        return None if spot == OVERLAPPED else IN_PROBE if spot == IN_PROBE else installed.start + spot

    def is_hooked(self, module: Module, function: Function) -> bool:
        path = module.image.path
        for hooked in (each for deployment in self._deployments for each in deployment.hooks.modules):
            if path not in self._hooked and hooked.selection.module.image.build_id == module.image.build_id:
                functions = hooked.selection.functions
                self._hooked[path] = {
                    functions[position].address for position in hooked.plan.hooked_functions
                }
        return function.address in self._hooked.get(path, ())
