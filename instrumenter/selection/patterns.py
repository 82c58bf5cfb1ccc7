"""What one pattern matches: a source file, a function or a module."""

import os
import posixpath
import re
from enum import IntEnum
from functools import lru_cache
from pathlib import Path

from instrumenter.selection.globs import has_wildcard, translate

_PASCAL_SOURCE = re.compile(r"([^/\\]+)\.(?:pas|pp|dpr|lpr|dpk)", re.IGNORECASE)
_STARRED_OPERATOR = re.compile(r"(\boperator(?:->)?\*)(?=$|[=(<])")
_TEMPLATE_ARGUMENTS = re.compile(r"(?<!operator)(?<!operator<)(?<=[^:])<[^<>]*>")
_MODULE_ENDING = re.compile(r"(\.(so|exe|dll|bpl|ocx|pyd))?(\.\d+)*$", re.IGNORECASE)


class Match(IntEnum):
    NONE = 0
    TAIL = 1  # a function's name without its outer scopes
    BROAD = 2  # through a wildcard or a folder
    EXACT = 3


def pascal_unit_of(file: str) -> str | None:
    found = _PASCAL_SOURCE.fullmatch(file, max(file.rfind("/"), file.rfind("\\")) + 1)
    return found[1] if found else None


def coroutine_of(name: str) -> str | None:
    """For the function that gcc or clang makes of a coroutine's body. The coroutine's own only starts it."""
    return name.rpartition(".")[0] if name.endswith((".actor", ".resume")) else None


class Pattern:
    def __init__(self, option: str, text: str) -> None:
        self.option = option
        self.text = text

    @property
    def is_anchored(self) -> bool:
        """`std::*` says where to look; `*sort*` does not."""
        return not self.text.startswith(("*", "?"))


class FilePattern(Pattern):
    def __init__(self, option: str, text: str) -> None:
        super().__init__(option, text)
        path = text.replace("\\", "/")
        self._is_glob = has_wildcard(path)
        forms = [posixpath.normpath(path)]
        if re.match(r"\.\.?(/|$)|~|/|[A-Za-z]:/", path):
            # As the compiler saw it, the folder may or may not have had its links resolved.
            expanded = os.path.expanduser(path)
            forms += [resolve(expanded).replace("\\", "/") for resolve in (os.path.abspath, os.path.realpath)]
        self._forms = list(dict.fromkeys(forms))
        self._literal = "|".join(_from_any_folder(form, re.escape(form.rstrip("/"))) for form in self._forms)
        self._glob = "|".join(_from_any_folder(form, translate(form, "[^/]")) for form in self._forms)
        self._folders_only = path.endswith("/")
        self._has_slash = "/" in path
        self._unit = re.compile(translate(path), re.IGNORECASE)
        self._seen: dict[tuple[str | None, str | None, bool], Match] = {}

    def match(self, file: str | None, unit: str | None, ignore_case: bool) -> Match:
        key = file, unit, ignore_case
        if key not in self._seen:
            by_unit = self._match_unit(unit or (file and pascal_unit_of(file)))
            self._seen[key] = max(by_unit, self._match_file(file, ignore_case)) if file else by_unit
        return self._seen[key]

    def _match_unit(self, unit: str | None) -> Match:
        if not unit or not self._unit.fullmatch(unit):
            return Match.NONE
        return Match.BROAD if self._is_glob else Match.EXACT

    def _match_file(self, file: str, ignore_case: bool) -> Match:
        path = file.replace("\\", "/")
        flags = re.IGNORECASE if ignore_case else 0
        if not self._folders_only:
            if re.search(f"(?:{self._literal})$", path, flags):
                return Match.EXACT
            # Map files and reproducible builds record less of the path than the user may type.
            if not self._is_glob and _same(self._forms[0][-len(path) - 1 :], "/" + path, ignore_case):
                return Match.EXACT
        if re.search(f"(?:{self._literal})/", path, flags):
            return Match.BROAD
        end = "/" if self._folders_only else "(?:/|$)" if self._has_slash else "$"
        return (
            Match.BROAD if self._is_glob and re.search(f"(?:{self._glob}){end}", path, flags) else Match.NONE
        )


class FunctionPattern(Pattern):
    def __init__(self, option: str, text: str) -> None:
        super().__init__(option, text)
        self._plain = _without_spaces(text)
        self._with_parameters = "(" in re.sub(r"operator\(\)|\(anonymousnamespace\)|\{.*?\}", "", self._plain)
        parts = _STARRED_OPERATOR.split(self._plain)
        glob = "".join(re.escape(part) if index % 2 else translate(part) for index, part in enumerate(parts))
        self._globs = [re.compile(glob, flags) for flags in (0, re.IGNORECASE)]
        # The function's own name, without scopes or arguments, where the pattern spells it out.
        spelled = re.fullmatch(r"(?:[^*?]*(?:::|\.))?(?!operator)(\w+)", self._plain)
        self.identifier = spelled and spelled[1]
        self._tails = [re.compile(rf".*(?:::|\.){glob}", flags) for flags in (0, re.IGNORECASE)]

    def match(self, name: str, signature: str, ignore_case: bool) -> Match:
        if self.identifier and self.identifier.lower() not in name.lower():
            return Match.NONE
        if coroutine := coroutine_of(name):
            return max(
                self._match(name, signature, ignore_case),
                self._match(coroutine, coroutine_of(signature) or signature, ignore_case),
            )
        return self._match(name, signature, ignore_case)

    def _match(self, name: str, signature: str, ignore_case: bool) -> Match:
        spellings = _spellings(name)
        if self._with_parameters:
            full = _without_spaces(signature)
            spellings = (*spellings, full, full.removesuffix("const"))
        if any(_same(self._plain, spelling, ignore_case) for spelling in spellings):
            return Match.EXACT
        if any(map(self._globs[ignore_case].fullmatch, spellings)):
            return Match.BROAD
        return Match.TAIL if self._tails[ignore_case].fullmatch(spellings[-1]) else Match.NONE


CodePattern = FilePattern | FunctionPattern


class ModulePattern(Pattern):
    def matches(self, path: Path, ignore_case: bool) -> bool:
        flags = re.IGNORECASE if ignore_case else 0
        for spelling in {path.absolute().as_posix(), Path(os.path.realpath(path)).as_posix()}:
            if "/" in self.text or "\\" in self.text:
                if FilePattern(self.option, self.text).match(spelling, None, ignore_case):
                    return True
            elif any(
                _same(self.text, name, ignore_case) or re.fullmatch(translate(self.text), name, flags)
                for name in _module_names(posixpath.basename(spelling))
            ):
                return True
        # A running process shows only the file that a link has led to.
        return os.path.realpath(path.parent / self.text) == os.path.realpath(path)


def _module_names(name: str) -> list[str]:
    """libz.so.1.2 also answers to libz.so.1, libz.so, libz and z."""
    names = [name]
    while re.search(r"\.so(\.\d+)+$", names[-1]):
        names.append(names[-1].rpartition(".")[0])
    stem = _MODULE_ENDING.sub("", name, count=1)
    return [*names, stem, stem.removeprefix("lib")] if re.search(r"\.[A-Za-z]+(\.\d+)*$", name) else names


def _from_any_folder(form: str, expression: str) -> str:
    if re.match("[A-Za-z]:", form):
        return f"^{expression}"
    # Wine's programs see the host's root folder as a drive.
    return f"^(?:[A-Za-z]:)?{expression}" if form.startswith("/") else f"(?:^|/){expression}"


def _same(first: str, second: str, ignore_case: bool) -> bool:
    return first.lower() == second.lower() if ignore_case else first == second


def _without_spaces(text: str) -> str:
    return "".join(text.split())


@lru_cache(maxsize=1024)
def _spellings(name: str) -> tuple[str, ...]:
    """The name; then, if that differs, without template arguments and anonymous namespaces."""
    short, changes = re.sub(r"[(`]anonymous namespace[)']::", "", name), 1
    while changes and "<" in short:
        short, changes = _TEMPLATE_ARGUMENTS.subn("", short)
    return tuple(dict.fromkeys(map(_without_spaces, (name, short))))
