"""Lists of patterns as users type them, and their wildcards."""

import re
from collections.abc import Iterable

_WILDCARD = re.compile(r"(\*+|\?|\[!?[^\]\[/!][^\]\[/]*\])")
_OPERATOR = r"\boperator\s*(?:<=>|<<=?|>>=?|->\*?|[<>]=?|\(\)|,(?=$|[(,;]))"
_LIST_TOKEN = re.compile(rf"{_OPERATOR}|->|.", re.DOTALL)


def split_list(typed: Iterable[str]) -> list[str]:
    return _cleaned(part for text in typed for part in re.split("[,;]", text))


def split_function_list(typed: Iterable[str]) -> list[str]:
    """A comma between template arguments or parameters separates nothing."""
    parts = []
    for text in typed:
        part, depth = "", 0
        for token in _LIST_TOKEN.findall(text):
            if token in (",", ";") and depth <= 0:
                parts.append(part)
                part, depth = "", 0
            else:
                part += token
                depth += (token in ("<", "(", "[")) - (token in (">", ")", "]"))
        parts.append(part)
    return _cleaned(parts)


def has_wildcard(text: str) -> bool:
    return _WILDCARD.search(text) is not None


def translate(glob: str, character: str = ".") -> str:
    """A regular expression for the glob. `*` and `?` stand for `character`; `**` stands for any."""
    parts = _WILDCARD.split(glob)
    expression = re.escape(parts[0])
    for index in range(1, len(parts), 2):
        wildcard, literal = parts[index : index + 2]
        if wildcard == "?":
            expression += character
        elif wildcard == "*":
            expression += character + "*"
        elif wildcard[0] == "[":
            expression += _character_class(wildcard[1:-1])
        elif literal.startswith("/") and parts[index - 1][-1:] in ("", "/"):
            expression += "(?:.*/)?"
            literal = literal[1:]
        else:
            expression += ".*"
        expression += re.escape(literal)
    return expression


def _character_class(members: str) -> str:
    ranges = re.findall(r"(.)(?:-(.))?", members.removeprefix("!"), re.DOTALL)
    listed = "".join("-".join(map(re.escape, sorted((low, high or low)))) for low, high in ranges)
    return f"[^{listed}]" if members.startswith("!") else f"[{listed}]"


def _cleaned(parts: Iterable[str]) -> list[str]:
    # cmd.exe passes single quotes on, and "C:\src\" arrives with its closing quote.
    return list(dict.fromkeys(filter(None, (part.strip().strip("'\"") for part in parts))))
