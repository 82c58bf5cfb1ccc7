"""Finds and reads the source files that debug information names, wherever they have moved."""

import codecs
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from instrumenter.errors import LimitError
from instrumenter.named_files import read_source_file
from instrumenter.symbols.file_finder import FileFinder

_BLOCK_CHARACTERS = 16 << 10
# Checkouts and archives write their files within moments of each other, in any order.
_CLOCK_SLACK_S = 2


@dataclass(frozen=True)
class Source:
    path: Path
    text: str  # every line ends in a line feed
    rivals: Sequence[Path]  # files that match the recorded path as well, and hold other text
    newer_than_binary: bool

    @cached_property
    def lines(self) -> list[str]:
        # str.splitlines would also break at form feeds, which compilers do not count as lines.
        return self.text.split("\n")[:-1]

    def blocks(self) -> Iterator[tuple[int, int, str]]:
        """The text in pieces of whole lines, each after the numbers of its first line and its last."""
        start = last = 0
        while start < len(self.text):
            end = self.text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(self.text)
            block = self.text[start:end]
            first, last, start = last + 1, last + block.count("\n"), end
            yield first, last, block


class SourceFinder:
    def __init__(self, directory: Path, source_dirs: Sequence[str], *, ignore_case: bool) -> None:
        self._directory = directory
        self._source_dirs = [directory / folder for folder in source_dirs]
        self._ignore_case = ignore_case
        self._any_case = FileFinder()
        self._withheld: defaultdict[str, list[str]] = defaultdict(list)  # by reason

    def read(self, recorded: str, binary: Path | None) -> Source | None:
        """None if there is no such file, or none that may be read. `take_notices` tells of the latter."""
        refusal = None
        for found in self._places(recorded, binary):
            contents = {}
            for path in found:
                try:
                    contents[path] = read_source_file(path)
                except (OSError, LimitError) as error:
                    refusal = refusal or _reason(error)
            if contents:
                path, data = next(iter(contents.items()))
                rivals = [other for other in contents if contents[other] != data]
                return Source(path, _decode(data), rivals, binary is not None and _is_newer(path, binary))
        if refusal:
            self._withheld[refusal].append(recorded)
        return None

    def take_notices(self) -> list[str]:
        """Of the files that were found and not read, since the last call."""
        withheld, self._withheld = self._withheld, defaultdict(list)
        return [
            f"The source of {first}{f' and {len(others)} more' if others else ''} is left out: {reason}"
            for reason, (first, *others) in withheld.items()
        ]

    def _places(self, recorded: str, binary: Path | None) -> Iterator[list[Path]]:
        """The best first. Each holds the files that match equally well."""
        if parts := [part for part in re.split(r"[\\/]", recorded) if part not in ("", ".")]:
            yield self._at_recorded_path(recorded)
            yield self._in_source_dirs(parts)
            yield self._beside(binary, parts)

    def _at_recorded_path(self, recorded: str) -> list[Path]:
        windows = PureWindowsPath(recorded)
        if os.name != "nt" and windows.drive:
            # Wine shows the host's root as Z:, and keeps its other drives in the prefix.
            prefix = Path(os.environ.get("WINEPREFIX") or os.path.expanduser("~/.wine"))
            drive = windows.drive.lower()
            return self._below(
                Path("/") if drive == "z:" else prefix / "dosdevices" / drive, windows.parts[1:]
            )
        for spelling in (recorded, recorded.replace("\\", "/")):
            path = self._directory / spelling
            if found := self._below(Path(path.anchor), path.parts[bool(path.anchor) :]):
                return found
        return []

    def _in_source_dirs(self, parts: Sequence[str]) -> list[Path]:
        candidates = self._by_name.get(self._fold(parts[-1]), [])
        scores = [self._shared_tail(candidate.parts, parts) for candidate in candidates]
        best = max(scores, default=0)
        return [path for path, score in zip(candidates, scores, strict=True) if score == best]

    def _beside(self, binary: Path | None, parts: Sequence[str]) -> list[Path]:
        if binary:
            for start in range(len(parts)):
                if found := self._below(binary.parent, parts[start:]):
                    return found
        return []

    def _below(self, folder: Path, parts: Sequence[str]) -> list[Path]:
        path = self._any_case.find(folder, *parts) if self._ignore_case else folder.joinpath(*parts)
        return [path] if path and os.path.isfile(path) else []

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for root in self._source_dirs:
            for folder, subfolders, names in os.walk(root):
                subfolders[:] = sorted(name for name in subfolders if name != ".git")
                for name in names:
                    if os.path.isfile(path := Path(folder, name)):
                        index[self._fold(name)].append(path)
        return index

    def _shared_tail(self, one: Sequence[str], other: Sequence[str]) -> int:
        same = [self._fold(a) == self._fold(b) for a, b in zip(reversed(one), reversed(other), strict=False)]
        return [*same, False].index(False)

    def _fold(self, name: str) -> str:
        return name.lower() if self._ignore_case else name


def _reason(error: OSError | LimitError) -> str:
    if isinstance(error, LimitError):
        return str(error)
    remedy = " Name a folder that holds it, or a copy, with --source-dir."
    return f"{error.strerror}.{remedy if isinstance(error, PermissionError) else ''}"


def _is_newer(source: Path, binary: Path) -> bool:
    try:
        return source.stat().st_mtime > binary.stat().st_mtime + _CLOCK_SLACK_S
    except OSError:
        return False


def _decode(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as Visual Studio can save
        text = data.decode("utf-16", "replace")
    else:
        data = data.removeprefix(codecs.BOM_UTF8)
        try:
            text = data.decode("utf-8")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text + "\n" if text and not text.endswith("\n") else text
