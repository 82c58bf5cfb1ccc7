"""Finds and reads the source files that debug information names, wherever they have moved."""

import codecs
import hashlib
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, islice, product
from pathlib import Path, PureWindowsPath

from instrumenter.errors import LimitError
from instrumenter.log import ignoring
from instrumenter.named_files import read_source_file
from instrumenter.symbols.file_finder import FileFinder
from instrumenter.symbols.model import Checksum

_BLOCK_CHARACTERS = 16 << 10
# Checkouts and archives write their files within moments of each other, in any order.
_CLOCK_SLACK_S = 2
# How far above a program its project's folder may be, as in x64/Debug or out/build/x64-Debug/app.
_BUILD_FOLDER_DEPTH = 4
_UTF16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}  # as Visual Studio can save


@dataclass(frozen=True)
class Source:
    path: Path
    text: str  # every line ends in a line feed
    rivals: Sequence[Path] = ()  # files that match the recorded path as well, and hold other text
    is_edited: bool = False  # it does not have the checksum that the compiler recorded
    newer_than_binary: bool = False  # which matters only where there is no checksum

    @cached_property
    def _starts(self) -> Sequence[int]:
        # str.splitlines would also break at form feeds, which compilers do not count as lines.
        return array("q", accumulate((len(line) + 1 for line in self.text.split("\n")[:-1]), initial=0))

    def line(self, number: int) -> str | None:
        starts = self._starts
        return self.text[starts[number - 1] : starts[number] - 1] if 0 < number < len(starts) else None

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

    def read(self, recorded: str, binary: Path | None, checksums: Collection[Checksum] = ()) -> Source | None:
        """The file with one of the checksums, or else the one whose path fits best.

        None if there is no such file, or none that may be read. `take_notices` tells of the latter.
        """
        parts = [part for part in re.split(r"[\\/]", recorded) if part not in ("", ".")]
        if not parts:
            return None
        for path in self._namesakes(recorded, parts, binary) if checksums else ():
            with ignoring(OSError, LimitError, doing="reading a source file for its checksum"):
                if _has_checksum(data := read_source_file(path), checksums):
                    return Source(path, _decode(data))
        refusal = None
        places = self._places(recorded, parts, binary)
        for found in chain(places, self._in_moved_project(parts, binary)) if checksums else places:
            contents = {}
            for path in found:
                try:
                    contents[path] = read_source_file(path)
                except (OSError, LimitError) as error:
                    refusal = refusal or _reason(error)
            if contents:
                path, data = next(iter(contents.items()))
                rivals = [other for other in contents if contents[other] != data]
                is_newer = not checksums and binary is not None and _is_newer(path, binary)
                return Source(path, _decode(data), rivals, bool(checksums), is_newer)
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

    def _places(self, recorded: str, parts: Sequence[str], binary: Path | None) -> Iterator[list[Path]]:
        """The best first. Each holds the files that match equally well."""
        yield self._at_recorded_path(recorded)
        yield self._in_source_dirs(parts)
        yield list(islice(self._by_tails([binary.parent] if binary else [], parts), 1))

    def _namesakes(self, recorded: str, parts: Sequence[str], binary: Path | None) -> Iterator[Path]:
        """A checksum tells the right file from any other, so these go further afield than `_places`."""
        yield from chain.from_iterable(self._places(recorded, parts, binary))
        yield from self._by_name.get(self._fold(parts[-1]), ())
        yield from self._by_tails(self._project_folders(binary), parts)

    def _in_moved_project(self, parts: Sequence[str], binary: Path | None) -> Iterator[list[Path]]:
        """Without the checksum, a file there may be a stranger, unless its folder has the right name too."""
        for path in self._by_tails(self._project_folders(binary), parts):
            if self._shared_tail(path.parts, parts) > 1:
                yield [path]

    def _project_folders(self, binary: Path | None) -> list[Path]:
        return [*(binary.absolute().parents[: 1 + _BUILD_FOLDER_DEPTH] if binary else ()), self._directory]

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

    def _by_tails(self, folders: Iterable[Path], parts: Sequence[str]) -> Iterator[Path]:
        """Below each folder, the longest tail of the path first."""
        for folder, start in product(folders, range(len(parts))):
            yield from self._below(folder, parts[start:])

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


def _has_checksum(data: bytes, checksums: Collection[Checksum]) -> bool:
    algorithms = {checksum.algorithm for checksum in checksums}
    return any(
        Checksum(algorithm, hashlib.new(algorithm, form, usedforsecurity=False).digest()) in checksums
        for form in _saved_forms(data)
        for algorithm in algorithms
    )


def _saved_forms(data: bytes) -> Iterator[bytes]:
    """The bytes, and what they may have been before git or an editor changed the line ends or the BOM."""
    yield data
    mark = data[:2] if data[:2] in _UTF16 else codecs.BOM_UTF8
    encoding = _UTF16.get(mark, "latin-1")  # which keeps the bytes of any other encoding as they are
    text = _with_line_feeds(data.removeprefix(mark).decode(encoding, "replace"))
    for line_end, start, whole in product(("\r\n", "\n", "\r"), (b"", mark), (text, text[:-1])):
        yield start + whole.replace("\n", line_end).encode(encoding)


def _decode(data: bytes) -> str:
    if data[:2] in _UTF16:
        text = data.decode("utf-16", "replace")
    else:
        data = data.removeprefix(codecs.BOM_UTF8)
        try:
            text = data.decode("utf-8")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    return _with_line_feeds(text)


def _with_line_feeds(text: str) -> str:
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text + "\n" if text and not text.endswith("\n") else text
