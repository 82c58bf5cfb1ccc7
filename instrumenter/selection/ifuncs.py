"""Makes one function of an ifunc and its variants, so that it is counted whichever of them runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from instrumenter.selection.candidates import Candidate
from instrumenter.selection.patterns import FunctionPattern, Match
from instrumenter.selection.third_party import RuntimeTest, is_third_party_source
from instrumenter.symbols.mangling import Name
from instrumenter.symbols.model import Function, Ifunc, Module, Piece, Range

_BETWEEN_NAMES = " / "  # as for functions that the linker folded
_UNKNOWN_VARIANTS = (
    "it is an ifunc whose code may be looked up elsewhere, as in a table or the kernel's vDSO; "
    "select that code by its own name, or use --sample"
)


@dataclass(frozen=True)
class IfuncCandidate:
    candidate: Candidate
    function: Function
    variants: tuple[Function, ...]  # those that have symbols; it takes their place
    has_code: bool  # whether its variants are known


def ifunc_candidates(
    module: Module,
    patterns: Sequence[FunctionPattern],
    unasked: Sequence[Function],
    is_runtime: RuntimeTest,
    is_system: bool,
) -> Iterator[IfuncCandidate]:
    """The ifuncs that a pattern names, and those with a resolver or a variant among the `unasked`.

    Variants that the user wrote and named stay apart, unless their ifunc alone is asked for.
    """

    def match(name: str, signature: str) -> Match:
        return max((pattern.match(name, signature, False) for pattern in patterns), default=Match.NONE)

    in_reach = {function.address for function in unasked}
    for group in _sharing_variants(module.ifuncs()):
        names = {name: match(*name) for ifunc in group for name in ifunc.names}
        code = sorted({variant for ifunc in group for variant in ifunc.variants})
        asked = max(names.values(), default=Match.NONE)
        starts = {*(ifunc.resolver for ifunc in group), *(each.start for each in code)}
        if not asked and not (names and code and starts & in_reach):
            continue
        variants = tuple(dict.fromkeys(filter(None, (module.function_at(each.start) for each in code))))
        plain = {name.name for name in names}
        have_own_names = not is_system and any(each.name.partition(".")[0] not in plain for each in variants)
        are_asked = any(match(each.name, each.signature) for each in variants)
        if (not asked and (have_own_names or are_asked)) or (
            asked == Match.BROAD and have_own_names and are_asked
        ):
            continue
        function = _function(module, group, _shown_name(group, names), code, variants)
        file = function.file
        third_party = is_third_party_source(file) if file else is_runtime(function.name, function.signature)
        candidate = Candidate(function, tuple(names), file, None, third_party)
        yield IfuncCandidate(candidate, function, variants, bool(code))


def _sharing_variants(ifuncs: Sequence[Ifunc]) -> list[list[Ifunc]]:
    """glibc's `memcpy` and `memmove` run the same code, so their calls cannot be told apart."""
    groups: list[tuple[set[Range], list[Ifunc]]] = []
    for ifunc in ifuncs:
        code, members = set(ifunc.variants), [ifunc]
        for other in [group for group in groups if not code.isdisjoint(group[0])]:
            groups.remove(other)
            code, members = code | other[0], other[1] + members
        groups.append((code, members))
    return [members for _, members in groups]


def _shown_name(group: Sequence[Ifunc], matches: dict[Name, Match]) -> Name:
    """For each ifunc the name that was typed, or else its plain ones: not `__sin` or `sinf64`, but `sin`."""
    shown: set[Name] = set()
    for ifunc in group:
        best = max((_rank(name, matches) for name in ifunc.names), default=None)
        names = [name for name in ifunc.names if _rank(name, matches) == best]
        shown.update(name for name in names if not any(each.name in name.name for each in {*names} - {name}))
    return Name(*(_BETWEEN_NAMES.join(column) for column in zip(*sorted(shown or matches), strict=True)))


def _rank(name: Name, matches: dict[Name, Match]) -> tuple[Match, bool]:
    return matches[name], not name.name.startswith("_")


def _function(
    module: Module, group: Sequence[Ifunc], name: Name, code: Sequence[Range], variants: Sequence[Function]
) -> Function:
    resolver = group[0].resolver
    in_one_file = len({each.file for each in variants}) == 1
    source = variants[0] if in_one_file else module.function_at(resolver)
    file, line = (source.file, source.line) if source else (None, None)
    if not code:
        pieces = (Piece(resolver, resolver + 1, "main"),)
        return Function(*name, file, line, pieces, unsafe_reason=_UNKNOWN_VARIANTS)
    described = [piece for variant in variants for piece in variant.pieces]
    starts = {piece.start for piece in described}
    nameless = [Piece(*each, "main") for each in code if each.start not in starts]
    # As parts, they count once where a variant hands some of its work to another.
    called = [piece._replace(kind="part") for piece in (*described, *nameless) if piece.kind != "cold"]
    called[0] = called[0]._replace(kind="main")
    reasons = (
        f"its variant {each.name} cannot be rewritten: {each.unsafe_reason}"
        for each in variants
        if each.unsafe_reason
    )
    return Function(
        *name,
        file,
        line,
        (*called, *(piece for piece in described if piece.kind == "cold")),
        compiled=not nameless and all(each.compiled for each in variants),
        inlined_as=next(filter(None, (each.inlined_as for each in variants)), None),
        unsafe_reason=next(reasons, None),
    )
