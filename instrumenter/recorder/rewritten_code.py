"""Lets the sampler see a program with probes as if it had none."""

from collections.abc import Sequence
from pathlib import Path

from instrumenter.recorder.deployment import Deployment
from instrumenter.recorder.installing import Installed
from instrumenter.symbols.model import Function, Module


class RewrittenCode:
    def __init__(self, deployments: Sequence[Deployment]) -> None:
        self._deployments = deployments
        self._thresholds: dict[Installed, dict[int, tuple[int, int]]] = {}
        self._hooked: dict[Path, set[int]] = {}

    def original(self, pc: int) -> tuple[int, int] | None:
        """As the unwinder's `Translate`."""
        for deployment in self._deployments:
            if deployment.runtime.start <= pc < deployment.runtime.end:
                return None
            # A copy, since the recorder adds libraries while the sampler's thread is here.
            for installed, addresses in reversed(deployment.address_maps.copy().items()):
                if 0 <= pc - installed.cache < installed.cache_size:
                    address = addresses.original(pc)
                    return (address, 0) if address else self._thresholds_of(deployment, installed).get(pc)
                if reentry := addresses.reentry(pc):
                    return reentry, 0
                if addresses.is_shared_jump(pc):
                    return None
        return pc, 0

    def _thresholds_of(self, deployment: Deployment, installed: Installed) -> dict[int, tuple[int, int]]:
        if installed not in self._thresholds:
            rows = deployment.hooks.modules[installed.key].plan.thresholds.tolist()
            self._thresholds[installed] = {
                installed.cache + offset: (installed.start + address, pushed)
                for offset, address, pushed in rows
            }
        return self._thresholds[installed]

    def is_hooked(self, module: Module, function: Function) -> bool:
        path = module.image.path
        for hooked in (each for deployment in self._deployments for each in deployment.hooks.modules):
            if path not in self._hooked and hooked.selection.module.image.build_id == module.image.build_id:
                functions = hooked.selection.functions
                self._hooked[path] = {functions[position].address for position in hooked.plan.hooks[:, 0]}
        return function.address in self._hooked.get(path, ())
