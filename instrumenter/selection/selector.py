"""Applies the selection options to one module after another."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from pathlib import Path

from instrumenter.options import Options
from instrumenter.selection.candidates import (
    Candidate,
    Matches,
    candidates_of,
    list_functions,
    match_all,
)
from instrumenter.selection.globs import split_function_list, split_list
from instrumenter.selection.ifuncs import IfuncCandidate, ifunc_candidates
from instrumenter.selection.pascal_units import own_units
from instrumenter.selection.patterns import (
    CodePattern,
    FilePattern,
    FunctionPattern,
    Match,
    ModulePattern,
    Pattern,
    pascal_unit_of,
)
from instrumenter.selection.suggestions import describe_unmatched
from instrumenter.selection.third_party import is_system_library, is_third_party_source, runtime_test
from instrumenter.symbols.model import Definition, Function, FunctionList, Module
from instrumenter.symbols.servers.stores import has_servers

# In `ModuleSelection.removed`, beside keys such as "--exclude dx*".
THIRD_PARTY = "third-party code"


@dataclass(frozen=True)
class ModuleSelection:
    module: Module
    functions: tuple[Function, ...]
    inlined: tuple[Definition, ...]  # selected, but inlined everywhere
    removed: Mapping[str, int]  # how many functions each exclusion took out
    removed_units: Mapping[str, int]  # and how many whole units, whose functions were never decoded
    _selects_file: Callable[[str], bool] = field(repr=False, compare=False)
    # The functions that hold measured copies of selected ones, whether they are selected themselves or not.
    hosts: tuple[Function, ...] = ()
    inside: frozenset[Definition] = frozenset()  # the inlined functions that --inside names

    @property
    def has_code(self) -> bool:
        return bool(self.functions or self.hosts)

    @cached_property
    def sources(self) -> tuple[Function | Definition, ...]:
        """All that a plan names by position: `functions`, `inlined`, and then the other hosts."""
        selected = {function.address for function in self.functions}
        return *self.functions, *self.inlined, *(each for each in self.hosts if each.address not in selected)

    @cached_property
    def host_addresses(self) -> frozenset[int]:
        return frozenset(host.address for host in self.hosts)

    def is_selected(self, position: int) -> bool:
        return position < len(self.functions) + len(self.inlined)

    @cached_property
    def positions(self) -> dict[Definition, int]:
        """Of the selected functions whose copies are measured."""
        return _positions(self.functions, self.inlined) if self.hosts else {}

    def counts_lines_of(self, file: str) -> bool:
        """Whether code inlined from this file keeps its own lines, or belongs to the line that used it."""
        return self._selects_file(file)


def _positions(functions: Sequence[Function], inlined: Sequence[Definition]) -> dict[Definition, int]:
    definitions = (*(function.inlined_as for function in functions), *inlined)
    return {definition: position for position, definition in enumerate(definitions) if definition}


def removed_amounts(selections: Sequence[ModuleSelection]) -> dict[str, str]:
    """What each exclusion took out, such as "2 units and 1 function"."""
    amounts: dict[str, list[str]] = {}
    for noun, counts in (
        ("unit", [each.removed_units for each in selections]),
        ("function", [each.removed for each in selections]),
    ):
        for reason, count in sum(map(Counter, counts), Counter[str]()).items():
            amounts.setdefault(reason, []).append(f"{count:,} {noun}{'s' * (count != 1)}")
    return {reason: " and ".join(parts) for reason, parts in amounts.items()}


class Selector:
    """Offer it the program first, then its own libraries, then the system's.

    A pattern reaches into third-party code only while it has matched none of the user's.
    """

    def __init__(self, options: Options, program: Path | None) -> None:
        self._program = program
        # These are asked of every function and call site.
        self._is_system = cache(partial(is_system_library, program=program))
        self._runtime_test, self._own_units = cache(runtime_test), cache(own_units)
        self._keep_third_party, self._follows_source = options.third_party, options.follows_source
        self._only = [FilePattern("--only", text) for text in split_list(options.only)]
        self._modules = [ModulePattern("--module", text) for text in split_list(options.module)]
        self._functions = _function_patterns("--function", options.function)
        # Their functions' calls turn collection on, or make phases. So they are selected in any case.
        self._triggers = [
            *_function_patterns("--inside", options.inside),
            *_function_patterns("--phase", options.phase),
        ]
        self._excluded_files = [FilePattern("--exclude", text) for text in split_list(options.exclude)]
        self._excluded_functions = _function_patterns("--exclude-function", options.exclude_function)
        self._typed_files = {"--only": options.only, "--exclude": options.exclude}
        self._matched: set[Pattern] = set()
        self._matched_own: set[Pattern] = set()
        self._triggering: set[tuple[str, Function | Definition]] = set()  # each with the option
        self._effective_triggers: set[Pattern] = set()  # those that selected a function with code
        # For the messages.
        self._module_names: set[str] = set()
        self._seen: list[tuple[ModuleSelection, Callable[[], list[Candidate]]]] = []

    @property
    def _inclusions(self) -> Sequence[CodePattern]:
        return (*self._only, *self._functions, *self._triggers)

    @property
    def _exclusions(self) -> Sequence[CodePattern]:
        return (*self._excluded_files, *self._excluded_functions)

    def _rejoin_names_with_commas(self, module: Module) -> None:
        """What looks like a list is one name, if the module has such a file."""
        ignore_case = module.image.system == "windows"
        for option, patterns in (("--only", self._only), ("--exclude", self._excluded_files)):
            for text in self._typed_files[option]:
                parts, whole = split_list([text]), FilePattern(option, text)
                split = [pattern for pattern in patterns if pattern.text in parts]
                if len(split) > 1 and any(
                    whole.match(file, None, ignore_case) for file in module.source_files()
                ):
                    patterns[:] = [*(pattern for pattern in patterns if pattern not in split), whole]

    def wants(self, path: Path) -> bool:
        """Whether a module could hold selected code, by its path alone."""
        self._module_names.add(path.name)
        return self.is_in_scope(path) or (self._is_system(path) and self.searches_system_libraries)

    @property
    def searches_system_libraries(self) -> bool:
        """Whether a pattern still looks into those that --module does not name."""
        searching = self._triggers if self._modules else self._inclusions
        return any(self._reaches_out(pattern) for pattern in searching)

    def is_in_scope(self, path: Path) -> bool:
        """Whether it is wanted whatever the patterns have matched: it is named, or the user's own."""
        is_own = not self._is_system(path)
        return self._is_named(path) or (is_own and (not self._modules or bool(self._triggers)))

    def select(self, module: Module) -> ModuleSelection:
        self._rejoin_names_with_commas(module)
        path, ignore_case = module.image.path, module.image.system == "windows"
        is_system, is_named = self._is_system(path), self._is_named(path)
        keep_third_party = self._keep_third_party or (is_system and is_named)
        listed, ruled_out, ifuncs = FunctionList(()), {}, []
        if self.wants(path):
            ruled_out = self._rule_out_units(module, keep_third_party)
            listed = list_functions(module, self._only, self._functions, self._triggers, ruled_out)
            by_name = [*self._functions, *self._triggers, *self._excluded_functions]
            unasked = () if self._functions else listed.functions
            ifuncs = [*ifunc_candidates(module, by_name, unasked, self._runtime_test(module), is_system)]
        candidates = (list_candidates := partial(self._candidates, module, listed, ifuncs))()
        matches = {
            each: match_all(each, candidates, ignore_case) for each in (*self._inclusions, *self._exclusions)
        }
        self._note_matches(module, matches, is_system)

        def names_explicitly(pattern: Pattern, match: Match) -> bool:
            return (match == Match.EXACT and not is_system) or bool(match and self._reaches_out(pattern))

        def is_kept(candidate: Candidate, patterns: Sequence[CodePattern]) -> bool:
            if (is_named or not is_system) and (keep_third_party or not candidate.third_party):
                return True
            return any(names_explicitly(each, matches[each].get(candidate, Match.NONE)) for each in patterns)

        @cache
        def selects_file(file: str) -> bool:
            if file in inlined_files:
                return True
            found = {pattern: pattern.match(file, None, ignore_case) for pattern in self._only}
            if found and not any(found.values()):
                return False
            if any(pattern.match(file, None, ignore_case) for pattern in self._excluded_files):
                return False
            explicit = any(names_explicitly(pattern, match) for pattern, match in found.items())
            return explicit or keep_third_party or not self.is_third_party(module, file)

        chosen: set[Function | Definition] = set()
        inside: set[Definition | None] = set()
        for pattern in self._triggers:
            for function in (each.function for each in matches[pattern] if is_kept(each, [pattern])):
                chosen.add(function)
                if pattern.option == "--inside":
                    inside.add(function.inlined_as if isinstance(function, Function) else function)
                if isinstance(function, Function) or self._follows_source:
                    self._triggering.add((pattern.option, function))
                    self._effective_triggers.add(pattern)
        reasons: dict[Function | Definition, str] = {}
        kinds = [kind for kind in (self._only, self._functions) if kind]
        including: list[CodePattern] = [*self._only, *self._functions]
        exclusions = self._exclusions
        for candidate in candidates if is_named or not self._modules else ():
            if kinds and not all(any(candidate in matches[pattern] for pattern in kind) for kind in kinds):
                continue
            if not is_kept(candidate, including):
                if not is_system:
                    reasons[candidate.function] = THIRD_PARTY
            elif exclusions and (
                exclusion := next((each for each in exclusions if candidate in matches[each]), None)
            ):
                reasons[candidate.function] = f"{exclusion.option} {exclusion.text}"
            else:
                chosen.add(candidate.function)
        joined = _replace_variants(module, ifuncs, chosen, reasons)
        functions = [*(function for function in listed.functions if function in chosen), *joined]
        removed = Counter(
            why for each, why in reasons.items() if isinstance(each, Function) and each not in chosen
        )
        inlined = tuple(function for function in listed.inlined if function in chosen)
        measured = _positions(functions, inlined) if self._follows_source else {}
        inlined_files = {definition.file for definition in measured}
        selection = ModuleSelection(
            module,
            tuple(sorted(functions, key=lambda function: function.address)),
            inlined,
            dict(removed),
            dict(Counter(ruled_out.values())),
            selects_file,
            tuple(module.hosts(measured.keys())) if measured else (),
            frozenset(measured.keys() & inside),
        )
        self._seen.append((selection, list_candidates))
        return selection

    def _candidates(
        self, module: Module, listed: FunctionList, ifuncs: list[IfuncCandidate]
    ) -> list[Candidate]:
        return [
            *candidates_of(listed, self._runtime_test(module), self._own_units(module)),
            *(each.candidate for each in ifuncs),
        ]

    def _rule_out_units(self, module: Module, keep_third_party: bool) -> dict[str, str]:
        """The units of which nothing can be selected, as their files alone tell, each with the reason."""
        ignore_case = module.image.system == "windows"

        def reason(file: str, unit: str) -> str | None:
            if not (keep_third_party or self._only) and self.is_third_party(module, file, unit):
                return THIRD_PARTY
            matching = (each for each in self._excluded_files if each.match(file, unit, ignore_case))
            return next((f"{each.option} {each.text}" for each in matching), None)

        ruled_out = {}
        for unit, files in () if self._functions or self._triggers else module.unit_files().items():
            if self._only and not any(
                each.match(file, None, ignore_case) for each in self._only for file in files
            ):
                continue
            first, *others = (reason(file, pascal_unit_of(file) or unit) for file in files)
            if first and all(others):
                ruled_out[unit] = first
        return ruled_out

    def is_third_party(self, module: Module, file: str, unit: str | None = None) -> bool:
        return is_third_party_source(file, unit, self._own_units(module))

    def is_own(self, module: Module, function: Function | Definition) -> bool:
        if self._is_system(module.image.path):
            return False
        if isinstance(function, Function) and function.file and function.line and not function.aliases:
            return not self.is_third_party(module, function.file, function.unit)
        candidates = candidates_of(_list_of(function), self._runtime_test(module), self._own_units(module))
        return not all(each.third_party for each in candidates)

    def is_inside(self, function: Function | Definition) -> bool:
        return self._is_named_by("--inside", function)

    def is_phase(self, function: Function | Definition) -> bool:
        return self._is_named_by("--phase", function)

    def _is_named_by(self, option: str, function: Function | Definition) -> bool:
        """`select` settles this for the modules that it has seen."""
        if (option, function) in self._triggering:
            return True
        unsettled = [each for each in self._triggers if each.option == option and each not in self._matched]
        candidates = candidates_of(_list_of(function), lambda name, signature: False) if unsettled else []
        return any(match_all(pattern, candidates, _is_windows(self._program)) for pattern in unsettled)

    def unmatched(self) -> list[str]:
        """A message for each pattern that has matched nothing in the modules seen so far."""
        patterns = (*self._modules, *self._inclusions, *self._exclusions)
        return [self._describe(pattern) for pattern in patterns if pattern not in self._matched]

    @property
    def has_triggers(self) -> bool:
        return bool(self._triggers)

    @property
    def lacks_trigger(self) -> bool:
        """Whether a pattern of --inside or --phase has selected no function, and so can never take effect."""
        return not self._effective_triggers.issuperset(self._triggers)

    @property
    def lacks_module(self) -> bool:
        return not self._matched.issuperset(self._modules)

    def explain_empty(self) -> str:
        """Why nothing would be measured, and what to do about it."""
        own = [selection for selection, _ in self._seen if self._is_offered(selection.module.image.path)]
        problems = [selection.module.problem for selection in own if selection.module.problem]
        if own and not any(selection.module.has_symbols for selection in own):
            return "\n".join(problems)
        for kind in (self._modules, self._only, self._functions):
            if kind and self._matched.isdisjoint(kind):
                return "\n".join([*map(self._describe, kind), *self._fetching_hint(), *problems[:3]])
        if idle := [pattern for pattern in self._triggers if pattern not in self._effective_triggers]:
            return "\n".join([*map(self._explain_trigger, idle), *problems[:3]])
        if removed := removed_amounts(own):
            counts = ", ".join(
                f"{amount} by {reason}" for reason, amount in removed.items() if reason != THIRD_PARTY
            )
            if counts:
                return f"every selected function was excluded: {counts}. Exclude less."
            remedy = "the selection holds only third-party code. Add --third-party to keep it."
            return "\n".join([remedy, *problems[:3]])
        inlined = sorted({each.name for selection, _ in self._seen for each in selection.inlined})
        if inlined and not self._follows_source:
            names = ", ".join(inlined[:3]) + (f" and {len(inlined) - 3} more" if len(inlined) > 3 else "")
            return (
                f"every selected function was inlined into its callers: {names}. "
                "This clock cannot time such a function. Leave out --clock."
            )
        if sum(map(bool, (self._modules, self._only, self._functions))) > 1:
            return "no function matches every kind of pattern, and they narrow each other. Drop one kind."
        return "the selection defines no function that is in the program. Select the files that use its code."

    def _fetching_hint(self) -> list[str]:
        if self._modules or not has_servers():
            return []
        return ["If it is in a system library, name that with --module, so that its symbols are fetched."]

    def _explain_trigger(self, pattern: FunctionPattern) -> str:
        if pattern not in self._matched:
            return self._describe(pattern)
        inlined = (each.name for selection, _ in self._seen for each in selection.inlined)
        if name := next((name for name in inlined if pattern.match(name, name, ignore_case=False)), None):
            return (
                f"{name} ({pattern.option}) was inlined into its callers, and this clock cannot follow it. "
                "Leave out --clock, or name a caller."
            )
        return (
            f'only third-party code matches "{pattern.text}" ({pattern.option}). '
            "Give the function's whole name, or add --third-party."
        )

    def _note_matches(self, module: Module, matches: Mapping[CodePattern, Matches], is_system: bool) -> None:
        ignore_case = module.image.system == "windows"
        for pattern, found in matches.items():
            third_party = {candidate.third_party for candidate in found}
            if isinstance(pattern, FilePattern):
                files = [file for file in module.source_files() if pattern.match(file, None, ignore_case)]
                third_party.update(map(is_third_party_source, files))
            if third_party:
                self._matched.add(pattern)
            if not is_system and (False in third_party or Match.EXACT in found.values()):
                self._matched_own.add(pattern)

    def _reaches_out(self, pattern: Pattern) -> bool:
        return pattern.is_anchored and pattern not in self._matched_own

    def _is_named(self, path: Path) -> bool:
        ignore_case = _is_windows(self._program) or _is_windows(path)
        naming = [pattern for pattern in self._modules if pattern.matches(path, ignore_case)]
        self._matched.update(naming)
        return bool(naming)

    def _is_offered(self, path: Path) -> bool:
        return self._is_named(path) if self._modules else not self._is_system(path)

    def _is_own_or_named(self, path: Path) -> bool:
        return self._is_named(path) or not self._is_system(path)

    def _describe(self, pattern: Pattern) -> str:
        if isinstance(pattern, ModulePattern):
            return describe_unmatched(pattern, self._module_names)
        # --inside and --phase look beyond the modules that --module names.
        is_searched = self._is_offered if pattern not in self._triggers else self._is_own_or_named
        seen = [each for each in self._seen if is_searched(each[0].module.image.path)]
        candidates = [candidate for _, list_candidates in seen for candidate in list_candidates()]
        if pattern in self._triggers or (pattern in self._functions and not self._only):
            # Only the functions with that name were read.
            own = (each.module for each, _ in seen if not self._is_system(each.module.image.path))
            candidates += (
                each for module in own for each in candidates_of(module.functions(), lambda *_: False)
            )
        if isinstance(pattern, FunctionPattern):
            narrowed = self._only or (self._functions and pattern in self._exclusions)
            among = " of the selected files" if narrowed and pattern not in self._triggers else ""
            return describe_unmatched(pattern, {name for each in candidates for name, _ in each.names}, among)
        files = {file for selection, _ in seen for file in selection.module.source_files()}
        return describe_unmatched(pattern, files | {each.unit for each in candidates if each.unit})


def _list_of(function: Function | Definition) -> FunctionList:
    return FunctionList((function,)) if isinstance(function, Function) else FunctionList((), (function,))


def _replace_variants(
    module: Module,
    ifuncs: Sequence[IfuncCandidate],
    chosen: set[Function | Definition],
    reasons: dict[Function | Definition, str],
) -> list[Function]:
    """What was decided for an ifunc holds for its variants. Returns the ifuncs that were chosen."""
    for ifunc in ifuncs:
        if ifunc.function in chosen or reasons.get(ifunc.function, THIRD_PARTY) != THIRD_PARTY:
            chosen.difference_update(ifunc.variants)
            for variant in ifunc.variants:
                reasons.pop(variant, None)
        if ifunc.function in chosen and ifunc.has_code:
            module.join(ifunc.function)
    return [ifunc.function for ifunc in ifuncs if ifunc.function in chosen]


def _function_patterns(option: str, typed: Sequence[str]) -> list[FunctionPattern]:
    return [FunctionPattern(option, text) for text in split_function_list(typed)]


def _is_windows(path: Path | None) -> bool:
    return path is not None and path.suffix.lower() in (".exe", ".dll", ".bpl")
