"""Shortens C++ and Rust names by their structure, and keeps what tells them apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

ELLIPSIS = "\N{HORIZONTAL ELLIPSIS}"
_SHORT = 40  # a name of this length keeps all its arguments
_DEEPEST = 100  # levels of brackets; Python would not recurse through many more

_OPERATOR = r"\boperator ?(?:<=>|<<=?|>>=?|->\*?|\(\)|[<>]=?|,)"
_TOKEN = re.compile(rf"({_OPERATOR}|<(?:lambda|unnamed)[\w-]*>|->|[<>(),])")
_BEFORE_ARGUMENTS = re.compile(rf"(?:[\w>]|::|{_OPERATOR} ?|operator\W+)$")
_CLOSERS = {"<": ">", "(": ")"}
_CLUTTER = re.compile(
    r"(?<=\bstd::)__(?:cxx11|1|ndk1)::|\(anonymous namespace\)::|`anonymous namespace'::"
    r"|\b(?:class|struct|enum|union) (?=\w)"
    r"|(?<=\{lambda)\((?:[^()]|\([^()]*\))*\)(?=#)"  # a lambda's parameters, and then its one method
    r"|(#\d+\}|<lambda_\w+>)::operator ?\(\)"
)
_DEFAULT_ARGUMENT = re.compile(
    r"std::(?:allocator|char_traits|less|hash|equal_to|default_delete)<"
    r"|(?:alloc::alloc::Global|std::[\w:]*RandomState)$"
)
_OF_CHARACTERS = re.compile(r"\bstd::basic_(\w+)$")
_NAMESPACES = re.compile(r"(?<![\w:>}])(?:\w+::)+(?=\w+(?:<|::[~{\w]))")  # before a class or a template
_SCOPES_OF_ARGUMENTS = re.compile(r"(?<=[< (])(?:\w+::)+(?=\w)")
_RUST_MODULES = re.compile(r"\b(?:[a-z_][a-z\d_]*::)+(?=[A-Z])")


class _Brackets(NamedTuple):
    opener: str
    items: tuple["_Name", ...]
    are_arguments: bool  # or else they are part of the name, as in Rust's `<T as Trait>::method`


_Name = tuple[str | _Brackets, ...]
_Place = tuple[int, ...]  # of an argument: for each level, the brackets' position and then its own


class ShortNames:
    """For a set of names. A name is parsed only when it, or one that begins like it, is asked for."""

    def __init__(self, names: Iterable[str]) -> None:
        self._alike: dict[str, set[str]] = defaultdict(set)
        for name in names:
            self._alike[_beginning(name)].add(name)
        self._known: dict[str, str] = {}

    def __call__(self, name: str) -> str:
        if name not in self._known:
            self._known |= _shortened({name, *self._alike[_beginning(name)]})
        return self._known[name]


def briefer(name: str) -> tuple[str, str]:
    """For narrow columns: without its namespaces, and also without its arguments' scopes."""
    return (plain := _NAMESPACES.sub("", name)), _SCOPES_OF_ARGUMENTS.sub("", plain)


def last_scope(name: str) -> int:
    """Where the function's own name begins: after the last `::` that is outside all brackets."""
    depth = start = 0
    for token in re.finditer(rf"{_OPERATOR}|\boperator .*|->|::(?!<|\{{)|[<>()\[\]]", name):
        depth += (token[0] in ("<", "(", "[")) - (token[0] in (">", ")", "]"))
        start = token.end() if token[0] == "::" and not depth else start
    return start


def _beginning(name: str) -> str:
    return _CLUTTER.sub(r"\1", name.partition("<")[0]).partition("(")[0]


def _shortened(names: set[str]) -> dict[str, str]:
    parsed = {name: _parsed(name) for name in sorted(names)}
    texts = {name: _spelled(tree, None) for name, tree in parsed.items()}
    texts |= _told_apart({name: tree for name, tree in parsed.items() if len(texts[name]) > _SHORT}, parsed)
    # Two names may differ only in what was taken for clutter.
    return {name: text if len(group) == 1 else name for text, group in _by_text(texts) for name in group}


def _told_apart(long: dict[str, _Name], parsed: dict[str, _Name]) -> Iterator[tuple[str, str]]:
    """Starts with no argument shown. Names that then read alike show the one in which most of them differ."""
    pending: list[tuple[list[str], frozenset[_Place]]] = [([*parsed], frozenset())]
    while pending:
        names, shown = pending.pop()
        for text, group in _by_text({name: _spelled(parsed[name], shown) for name in names}):
            hidden = [dict(_hidden(parsed[name], shown)) for name in group] if len(group) > 1 else []
            places = sorted({place for each in hidden for place in each})
            variety = {place: _variety([each.get(place, ()) for each in hidden]) for place in places}
            if max(variety.values(), default=(1, 1)) > (1, 1):
                pending.append((group, shown | {max(places, key=variety.__getitem__)}))
            else:
                whole = len(group) > 1
                yield from (
                    (name, _spelled(long[name], None) if whole else text) for name in group if name in long
                )


def _variety(arguments: list[_Name]) -> tuple[int, int]:
    """How many differ at first sight, and how many at all."""
    return len({_spelled(each, frozenset()) for each in arguments}), len(set(arguments))


def _by_text(texts: dict[str, str]) -> Iterable[tuple[str, list[str]]]:
    groups = defaultdict(list)
    for name, text in texts.items():
        groups[text].append(name)
    return groups.items()


def _hidden(name: _Name, shown: frozenset[_Place], above: _Place = ()) -> Iterator[tuple[_Place, _Name]]:
    for position, part in enumerate(name):
        if isinstance(part, _Brackets):
            for number, item in enumerate(part.items):
                if (place := (*above, position, number)) in shown or not part.are_arguments:
                    yield from _hidden(item, shown, place)
                else:
                    yield place, item


def _spelled(name: _Name, shown: frozenset[_Place] | None, above: _Place = ()) -> str:
    """With only these arguments, or with all."""
    text = ""
    for position, part in enumerate(name):
        if isinstance(part, str):
            text += part
            continue
        items: list[str] = []
        for number, item in enumerate(part.items):
            place = (*above, position, number)
            if shown is None or place in shown or not part.are_arguments or not item:
                spelled = _spelled(item, shown, place)
                items.append(
                    spelled if shown is None or part.are_arguments else _RUST_MODULES.sub("", spelled)
                )
            elif items[-1:] != [ELLIPSIS]:
                items.append(ELLIPSIS)
        text += part.opener + ", ".join(items) + _CLOSERS[part.opener]
    return text


def _parsed(name: str) -> _Name:
    """Without default arguments and other clutter. One whose brackets do not match is plain text."""
    parts: list[str | _Brackets] = []
    items: list[_Name] = []
    around: list[tuple[str, list[str | _Brackets], list[_Name]]] = []
    for token in filter(None, _TOKEN.split(name := _CLUTTER.sub(r"\1", name))):
        if token in _CLOSERS:
            around.append((token, parts, items))
            parts, items = [], []
        elif token == "," and around:
            items.append(_trimmed(parts))
            parts = []
        elif token in _CLOSERS.values():
            if not around or _CLOSERS[around[-1][0]] != token or len(around) > _DEEPEST:
                return (name,)
            inner = [*items, _trimmed(parts)]
            opener, parts, items = around.pop()
            _add_brackets(parts, opener, inner)
        elif parts and isinstance(parts[-1], str):
            parts[-1] += token
        else:
            parts.append(token)
    return (name,) if around else tuple(parts)


def _trimmed(parts: list[str | _Brackets]) -> _Name:
    if parts and isinstance(parts[0], str):
        parts[0] = parts[0].lstrip()
    if parts and isinstance(parts[-1], str):
        parts[-1] = parts[-1].rstrip()
    return tuple(filter(None, parts))


def _add_brackets(parts: list[str | _Brackets], opener: str, items: list[_Name]) -> None:
    before = "" if not parts else parts[-1] if isinstance(parts[-1], str) else ">"
    while opener == "<" and items[1:] and _DEFAULT_ARGUMENT.match(_spelled(items[-1][:2], frozenset())):
        items.pop()
    if items in ([("char",)], [("wchar_t",)]) and _OF_CHARACTERS.search(before):
        parts[-1] = _OF_CHARACTERS.sub(r"std::\1" if items[0] == ("char",) else r"std::w\1", before)
        return
    is_impl = any(isinstance(part, str) and part.startswith("impl ") for part in items[0][:1])
    parts.append(
        _Brackets(opener, tuple(items), bool(_BEFORE_ARGUMENTS.search(before[-16:])) and not is_impl)
    )
