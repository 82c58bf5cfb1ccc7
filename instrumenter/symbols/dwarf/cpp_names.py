"""Spells a C++ function from its entries, as the demangler would spell its symbol.

gcc records no symbol for what other units cannot call: static functions, anonymous namespaces, most
lambdas, and templates of any of those. Once such a function is inlined everywhere, only its entries name it.
"""

import re
from collections.abc import Iterator, Mapping

from instrumenter.symbols.dwarf.codes import At, Form, Tag
from instrumenter.symbols.dwarf.scopes import CLASSES, Scopes, linkage_name, origins, plain_name
from instrumenter.symbols.dwarf.units import Entry, Unit
from instrumenter.symbols.mangling import Name, demangle, is_mangled, without_enclosing_parameters

_UNKNOWN = "?"
_DEEPEST = 48
_LONGEST = 16384
_MARKS = {Tag.POINTER: "*", Tag.REFERENCE: "&", Tag.RVALUE_REFERENCE: "&&"}
_QUALIFIERS = {Tag.CONST: " const", Tag.VOLATILE: " volatile"}
_TRANSPARENT = {Tag.TYPEDEF, Tag.RESTRICT}
_TEMPLATE_PARAMETERS = {Tag.TEMPLATE_TYPE, Tag.TEMPLATE_VALUE, Tag.GNU_TEMPLATE_TEMPLATE}
_PARAMETERS = {Tag.FORMAL_PARAMETER, Tag.UNSPECIFIED_PARAMETERS}
_PACKS = {Tag.GNU_TEMPLATE_PACK, Tag.GNU_PARAMETER_PACK}
_RESPELLED = {
    "long long unsigned int": "unsigned long long",
    "long long int": "long long",
    "long unsigned int": "unsigned long",
    "long int": "long",
    "short unsigned int": "unsigned short",
    "short int": "short",
    "__int128 unsigned": "unsigned __int128",
    "decltype(nullptr)": "std::nullptr_t",
}
_RESPELLABLE = re.compile("|".join(rf"\b{re.escape(text)}(?!\w)" for text in _RESPELLED))
_LEADING_CONST = re.compile(r"const (.*?)([*&]*)")
_ABBREVIATED = {
    f"std::basic_{stream}<char, std::char_traits<char> >": f"std::{stream}"
    for stream in ("istream", "ostream", "iostream")
}
# Before this version, gcc numbers all of a function's lambdas together; from it on, those of each signature.
_NUMBERS_BY_SIGNATURE = 13

_Key = tuple[Unit, int]


class CppNames:
    def __init__(self, scopes: Scopes) -> None:
        self._scopes = scopes
        self._spelled: dict[_Key, str] = {}
        self._depth = 0

    def of(self, chain: list[Entry]) -> Name:
        name, parameters = self._function(chain)
        return Name(without_enclosing_parameters(name), name + parameters)

    def _function(self, chain: list[Entry]) -> tuple[str, str]:
        declared = chain[-1]
        name, parent = plain_name(chain) or "", self._scopes.parent(declared)
        is_method = parent is not None and parent.tag in CLASSES
        if not is_method and declared.values.keys() & {At.EXTERNAL, At.ARTIFICIAL} and "<" not in name:
            return self._prefix(declared) + name, ""  # extern "C", main, or the compiler's own
        children = _children(declared)
        if name.endswith(">"):
            described = (children if link is declared else _children(link) for link in reversed(chain))
            name = self._instance(name, next(filter(None, map(_template_parameters, described)), []))
        return self._prefix(declared) + name, self._parameters(children) + _method_qualifiers(
            declared, children
        )

    def _prefix(self, entry: Entry) -> str:
        parent = self._scopes.parent(entry)
        return f"{self._scope(parent)}::" if parent else ""

    def _scope(self, entry: Entry) -> str:
        key = entry.unit, entry.offset
        if key not in self._spelled and self._depth < _DEEPEST:
            self._spelled[key] = _UNKNOWN  # in case its name leads back to it
            self._depth += 1
            try:
                self._spelled[key] = self._spell_scope(origins(entry))[:_LONGEST]
            finally:
                self._depth -= 1
        return self._spelled.get(key, _UNKNOWN)

    def _spell_scope(self, chain: list[Entry]) -> str:
        entry, name, symbol = chain[0], plain_name(chain), linkage_name(chain) or ""
        if entry.tag == Tag.SUBPROGRAM:
            return demangle(symbol).signature if is_mangled(symbol) else "".join(self._function(chain))
        if entry.tag == Tag.NAMESPACE:
            name = name or "(anonymous namespace)"
        elif name is None and symbol[:1].isdigit() | symbol.startswith("N"):  # a typedef gave it a name
            return demangle(f"_Z{symbol}").name
        elif name is None:
            name = self._closure(entry) or "{unnamed}"
        elif name.endswith(">"):
            name = self._instance(name, _template_parameters(_children(entry)))
        name = self._prefix(chain[-1]) + name
        return _ABBREVIATED.get(name, name)

    def _closure(self, entry: Entry) -> str | None:
        """A lambda's class, as in `{lambda(int)#2}`."""
        parameters = self._closure_parameters(entry)
        if parameters is None:
            return None
        version = re.search(r" (\d+)\.", entry.unit.producer)
        by_signature = version is not None and int(version[1]) >= _NUMBERS_BY_SIGNATURE
        earlier = [
            other
            for other in self._scopes.siblings(entry)
            if other.tag in CLASSES and At.NAME not in other.values and _place(other) < _place(entry)
            if self._call_operator(other)
            and (not by_signature or self._closure_parameters(other) == parameters)
        ]
        return f"{{lambda{parameters}#{len(earlier) + 1}}}"

    def _call_operator(self, closure: Entry) -> Entry | None:
        members = (each for each in self._scopes.members(closure) if At.ARTIFICIAL in each.values)
        return next((each for each in members if (each.text(At.NAME) or "").startswith("operator()")), None)

    def _closure_parameters(self, closure: Entry) -> str | None:
        operator = self._call_operator(closure)
        if operator is None:
            return None
        children = _children(operator)
        # Only a generic lambda's instances are described, so each `auto` is known by the type that it became.
        deduced = [each.follow(At.TYPE) for each in _template_parameters(children)]
        spelled, used = [], 0
        for parameter in _written_parameters(children):
            core = _core(parameter.follow(At.TYPE))
            if used == len(deduced) or _core(deduced[used]) != core:
                spelled.append(self._parameter(parameter, {}))
                continue
            is_forwarded = (became := deduced[used]) and became.tag == Tag.REFERENCE  # only `auto&&` can be
            used += 1
            spelled.append(
                f"auto:{used}&&" if is_forwarded else self._parameter(parameter, {core: f"auto:{used}"})
            )
        return f"({', '.join(spelled)})"

    def _instance(self, name: str, parameters: list[Entry]) -> str:
        """gcc's own text has every argument, in another spelling. The entries may lack some."""
        template, texts = _split_arguments(name)
        if texts is None:
            return name
        if len(texts) == len(parameters):
            texts = [self._argument(each) or text for each, text in zip(parameters, texts, strict=True)]
        arguments = ", ".join(texts)
        return f"{template}<{arguments}{' ' * arguments.endswith('>')}>"

    def _argument(self, parameter: Entry) -> str | None:
        if parameter.tag == Tag.TEMPLATE_TYPE:
            spelled = self._type(parameter.follow(At.TYPE), {})
            return None if spelled == _UNKNOWN else spelled
        form, value = parameter.values.get(At.CONST_VALUE, (Form.BLOCK, 0))
        if form not in Form.CONSTANTS:
            return None
        kind = self._type(parameter.follow(At.TYPE), {}, is_parameter=True)
        return (
            str(bool(value)).lower()
            if kind == "bool"
            else str(value)
            if kind == "int"
            else f"({kind}){value}"
        )

    def _parameters(self, children: list[Entry]) -> str:
        return f"({', '.join(self._parameter(each, {}) for each in _written_parameters(children))})"

    def _parameter(self, parameter: Entry, stand_ins: Mapping[_Key | None, str]) -> str:
        if parameter.tag == Tag.UNSPECIFIED_PARAMETERS:
            return "..."
        return self._type(origins(parameter)[-1].follow(At.TYPE), stand_ins, is_parameter=True)

    def _type(
        self, entry: Entry | None, stand_ins: Mapping[_Key | None, str], is_parameter: bool = False
    ) -> str:
        """From the outside in. `declarator` is what follows the innermost type, such as `* const&`."""
        declarator, qualifiers, alias = "", set(), None
        for _ in range(_DEEPEST):
            if entry and (entry.tag in _QUALIFIERS or entry.tag in _TRANSPARENT):
                qualifiers.add(entry.tag)
                alias = entry.text(At.NAME) or alias
            elif entry and entry.tag == Tag.ARRAY:
                bounds = (each.number(At.UPPER_BOUND) for each in entry.children())
                sizes = "".join("[]" if bound is None else f"[{bound + 1}]" for bound in bounds)
                declarator = f" ({declarator}) {sizes}" if declarator else f" {sizes}"
            else:
                if declarator or not is_parameter:  # a parameter's own `const` is no part of the signature
                    declarator = (
                        "".join(_QUALIFIERS[tag] for tag in _QUALIFIERS if tag in qualifiers) + declarator
                    )
                if entry is None:
                    return "void" + declarator
                if stand_in := stand_ins.get((entry.unit, entry.offset)):
                    return stand_in + declarator
                if entry.tag in CLASSES:
                    name = self._scope(entry)
                    return (alias if alias and name.endswith("{unnamed}") else name) + declarator
                if (derived := self._derived(entry, declarator)) is None:
                    return _respelled(entry.text(At.NAME) or _UNKNOWN) + declarator
                declarator, qualifiers, alias = derived, set(), None
            target = entry.follow(At.TYPE)
            if target is None and At.TYPE in entry.values:  # it lies in a type unit
                return (alias or _UNKNOWN) + declarator
            entry = target
        return _UNKNOWN

    def _derived(self, entry: Entry, declarator: str) -> str | None:
        """The declarator with a pointer's mark, or a function's parameters."""
        if entry.tag in _MARKS:
            return _MARKS[entry.tag] + declarator
        if entry.tag == Tag.MEMBER_POINTER:
            owner = entry.follow(At.CONTAINING_TYPE)
            return f" {self._scope(owner) if owner else _UNKNOWN}::*{declarator}"
        if entry.tag != Tag.SUBROUTINE_TYPE:
            return None
        key = entry.unit, entry.offset
        if key not in self._spelled:
            self._spelled[key] = _UNKNOWN
            children = _children(entry)
            self._spelled[key] = (self._parameters(children) + _method_qualifiers(entry, children))[:_LONGEST]
        return f" ({declarator.lstrip()}){self._spelled[key]}" if declarator else f" {self._spelled[key]}"


def _children(entry: Entry) -> list[Entry]:
    """Its parameters of both kinds, with each pack's in its place."""
    children = entry.children(_TEMPLATE_PARAMETERS | _PARAMETERS | _PACKS)
    return [each for child in children for each in (child.children() if child.tag in _PACKS else [child])]


def _template_parameters(children: list[Entry]) -> list[Entry]:
    found = [each for each in children if each.tag in _TEMPLATE_PARAMETERS]
    # gcc may list them twice.
    return list({each.text(At.NAME) or each.offset: each for each in found}.values())


def _written_parameters(children: list[Entry]) -> Iterator[Entry]:
    return (each for each in children if each.tag in _PARAMETERS and At.ARTIFICIAL not in each.values)


def _method_qualifiers(function: Entry, children: list[Entry]) -> str:
    this = next((each for each in children if each.tag == Tag.FORMAL_PARAMETER), None)
    if this is None or At.ARTIFICIAL not in this.values:
        return ""
    tags = [each.tag for each in _layers(this.follow(At.TYPE))]
    of_object = tags[tags.index(Tag.POINTER) :] if Tag.POINTER in tags else []
    marks = {At.REFERENCE: " &", At.RVALUE_REFERENCE: " &&"}
    return "".join(
        [text for tag, text in _QUALIFIERS.items() if tag in of_object]
        + [text for attribute, text in marks.items() if attribute in function.values]
    )


def _layers(entry: Entry | None) -> list[Entry]:
    """A type, and what it points to, qualifies or renames."""
    layers: list[Entry] = []
    while entry and len(layers) < _DEEPEST:
        layers.append(entry)
        is_layer = entry.tag in _MARKS or entry.tag in _QUALIFIERS or entry.tag in _TRANSPARENT
        entry = entry.follow(At.TYPE) if is_layer else None
    return layers


def _core(entry: Entry | None) -> _Key | None:
    """A type without its references and qualifiers."""
    cores = (each for each in _layers(entry) if each.tag == Tag.POINTER or each.tag not in _MARKS)
    core = next(
        (each for each in cores if each.tag not in _QUALIFIERS and each.tag not in _TRANSPARENT), None
    )
    return core and (core.unit, core.offset)


def _place(entry: Entry) -> tuple[int, int, int]:
    return entry.number(At.DECL_LINE) or 0, entry.number(At.DECL_COLUMN) or 0, entry.offset


def _split_arguments(name: str) -> tuple[str, list[str] | None]:
    """`pair<long int, char>` is `pair`, with `long` and `char`. `operator->` has no arguments."""
    depth, end, arguments = 0, len(name) - 1, []
    for mark in reversed(list(re.finditer(r"[<>(),]", name))):
        depth += (mark[0] in ">)") - (mark[0] in "<(")
        if depth == 0 or (depth == 1 and mark[0] == ","):
            arguments.append(_respelled(name[mark.end() : end].strip()))
            end = mark.start()
        if depth == 0:
            is_operator = name[:end] == "operator"  # operator<=>
            return name[:end], None if is_operator else list(filter(None, reversed(arguments)))
    return name, None


def _respelled(text: str) -> str:
    text = _RESPELLABLE.sub(lambda found: _RESPELLED[found[0]], text)
    constant = _LEADING_CONST.fullmatch(text)
    return f"{constant[1]} const{constant[2]}" if constant else text
