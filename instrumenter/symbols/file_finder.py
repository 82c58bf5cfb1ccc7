"""Finds files by the names that Windows programs record: in any letter case, and with either slash."""

import os
from pathlib import Path, PureWindowsPath


class FileFinder:
    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, folder: Path, *names: str) -> Path | None:
        """The file at a path below a folder."""
        for name in names:
            if not os.path.exists(folder / name):
                name = self._listing(folder).get(name.lower(), name)
            folder /= name
        return folder if os.path.isfile(folder) else None

    def find_recorded(self, path: str) -> Path | None:
        """The file at an absolute path that a linker wrote. Wine shows the root folder as drive Z."""
        recorded = PureWindowsPath(path)
        if os.name == "nt":
            return self.find(Path(recorded)) if recorded.root else None
        if recorded.anchor.upper() in ("\\", "Z:\\"):
            return self.find(Path("/"), *recorded.parts[1:])
        return None

    def _listing(self, folder: Path) -> dict[str, str]:
        if folder not in self._listings:
            try:
                self._listings[folder] = {name.lower(): name for name in sorted(os.listdir(folder))}
            except (OSError, ValueError):
                self._listings[folder] = {}
        return self._listings[folder]
