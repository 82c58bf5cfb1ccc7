"""Lets the sampler see a program with probes as if it had none."""

from collections.abc import Sequence
from pathlib import Path

from instrumenter.recorder.deployment import Deployment
from instrumenter.recorder.installing import Installed
from instrumenter.symbols.model import Function, Module


class RewrittenCode:
    def __init__(self, deployments: Sequence[Deployment]) -> None:
        self._deployments = deployments
        self._thresholds: dict[Installed, dict[int, int]] = {}
        self._hooked: dict[Path, set[int]] = {}

    def original(self, pc: int) -> int | None:
        """None inside a probe."""
        for deployment in self._deployments:
            for code in (deployment.runtime, deployment.agent.system_routines):
                if code and code.start <= pc < code.end:
                    return None
            for installed, addresses in reversed(deployment.address_maps.items()):
                if 0 <= pc - installed.cache < installed.cache_size:
                    return addresses.original(pc) or self._threshold(deployment, installed, pc)
                if reentry := addresses.reentry(pc):
                    return reentry
        return pc

    def _threshold(self, deployment: Deployment, installed: Installed, pc: int) -> int | None:
        if installed not in self._thresholds:
            self._thresholds[installed] = dict(
                deployment.hooks.modules[installed.key].plan.thresholds.tolist()
            )
        address = self._thresholds[installed].get(pc - installed.cache)
        return None if address is None else installed.start + address

    def is_hooked(self, module: Module, function: Function) -> bool:
        path = module.image.path
        for hooked in (each for deployment in self._deployments for each in deployment.hooks.modules):
            if path not in self._hooked and hooked.selection.module.image.build_id == module.image.build_id:
                functions = hooked.selection.functions
                self._hooked[path] = {functions[position].address for position in hooked.plan.hooks[:, 0]}
        return function.address in self._hooked.get(path, ())
