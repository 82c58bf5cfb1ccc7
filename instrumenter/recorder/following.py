"""Decides which of a command's programs get probes."""

from collections.abc import Collection, Sequence
from pathlib import Path

from instrumenter.errors import InstrumenterError
from instrumenter.hosts.model import LoadedImage, Wanted
from instrumenter.options import Options
from instrumenter.places.modules import Modules
from instrumenter.selection.installed import is_installed, is_interpreter, is_launcher


class SelectedPrograms(Wanted):
    """Those with selected code, or that may load some. An installed one must be named."""

    def __init__(self, modules: Modules, options: Options, command: Path) -> None:
        self._modules, self._has_modules, self._command = modules, bool(options.module), command
        self._named = None if is_launcher(command) else command.resolve()
        self._is_interpreter = is_interpreter(command)  # or a script that starts one, as pyenv's are
        self._has_seen_own = False

    def is_own(self, path: Path) -> bool:
        return (
            path == self._named or not is_installed(path) or (self._is_interpreter and is_interpreter(path))
        )

    def passes(self, path: Path) -> bool:
        return not self._has_modules and not self.is_own(path)

    def is_hooked(self, image: LoadedImage) -> bool:
        return self._modules.has_selected_code(image)

    def needs_agent(self, program: Path, images: Sequence[LoadedImage]) -> bool:
        self._has_seen_own |= not is_installed(program)
        self._modules.fetch_and_offer(images)
        return any(map(self.is_hooked, images)) or (
            not is_launcher(program) and self._modules.may_be_loaded_by(program, images)
        )

    def check_selection(self, exit_code: int, unfollowed: Collection[str], *, was_cut_short: bool) -> None:
        """Once the command has ended. If it has failed, the error has its status."""
        if not self._modules.is_empty:
            return
        name = self._command.name
        if was_cut_short:
            reason = f"--duration ran out before {name} had started a program with selected code."
        elif self._has_seen_own or self._has_modules or self._modules.selections:
            reason = self._modules.selector.explain_empty()
        elif unfollowed:
            reason = f"{name} started no program of your own that could be followed."
        elif exit_code:
            reason = f"{name} ended with status {exit_code} before it had started a program of your own."
        else:
            reason = (
                f"{name} started no program of your own, only installed ones. "
                "To profile one of those, or a library that it loads, name that with --module."
            )
        error = InstrumenterError("\n".join([reason, *sorted(unfollowed)]))
        error.exit_code = exit_code or error.exit_code
        raise error
