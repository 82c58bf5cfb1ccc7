"""Lets the sampler see a program with probes as if it had none."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a run that only samples need not wait for these
    from instrumenter.recorder.patching.deployment import Deployment
    from instrumenter.recorder.patching.install import Installed
    from instrumenter.symbols.model import Function, Module


class OriginalCode:
    def __init__(self) -> None:
        self._deployments: list[Deployment] = []
        self._sample_spots: dict[Installed, dict[int, tuple[int, int]]] = {}
        self._hooked: dict[Path, set[int]] = {}

    def add(self, deployment: Deployment) -> None:
        self._deployments.append(deployment)

    def address(self, pc: int) -> tuple[int, int] | None:
        """As the unwinder's `Translate`."""
        for deployment in self._deployments:
            if deployment.runtime.start <= pc < deployment.runtime.end:
                return None
            # A copy, since the recorder adds libraries while the sampler's thread is here.
            for installed, addresses in reversed(deployment.address_maps.copy().items()):
                if 0 <= pc - installed.cache < installed.cache_size:
                    address = addresses.original(pc)
                    return (address, 0) if address else self._sample_spots_of(deployment, installed).get(pc)
                if reentry := addresses.reentry(pc):
                    return reentry, 0
                if addresses.is_shared_jump(pc):
                    return None
        return pc, 0

    def _sample_spots_of(self, deployment: Deployment, installed: Installed) -> dict[int, tuple[int, int]]:
        if installed not in self._sample_spots:
            rows = deployment.hooks.modules[installed.key].plan.sample_spots.tolist()
            self._sample_spots[installed] = {
                installed.cache + offset: (installed.start + address, pushed)
                for offset, address, pushed in rows
            }
        return self._sample_spots[installed]

    def is_hooked(self, module: Module, function: Function) -> bool:
        path = module.image.path
        for hooked in (each for deployment in self._deployments for each in deployment.hooks.modules):
            if path not in self._hooked and hooked.selection.module.image.build_id == module.image.build_id:
                functions = hooked.selection.functions
                self._hooked[path] = {
                    functions[position].address for position in hooked.plan.hooked_functions
                }
        return function.address in self._hooked.get(path, ())
