"""Plans a module in shards, on all processors.

First each shard is surveyed. Together the outlines tell how the functions call each other, and with that each
shard's clones are written. Only a part of a large module's flow graphs is ever in memory.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from instrumenter.progress import Progress
from instrumenter.rewriter.analysis.linkage import Linkage
from instrumenter.rewriter.analysis.module_code import ModuleCode
from instrumenter.rewriter.analysis.survey import Outline, Survey
from instrumenter.rewriter.linking import Fragment, link
from instrumenter.rewriter.measured_copies import MeasuredCopies
from instrumenter.rewriter.plan import HOOK, SCOPE, Plan
from instrumenter.rewriter.planner import plan_routines, plan_shard
from instrumenter.rewriter.shards import SHARD_WORK, Division, Shard
from instrumenter.symbols.model import Function, Range
from instrumenter.workers import Workers, usable_processors

# So many shards' surveys are kept for the second step, and the rest are made again. Each takes about 8 MB.
_KEPT_IN_ALL, _FEWEST_IN_A_PROCESS, _MOST_IN_A_PROCESS = 96, 12, 48
_WORK_FOR_A_WORKER = SHARD_WORK
_WRITING_TO_SURVEYING = 2  # how much longer that takes


class ShardError(Exception):
    """Its cause is the failure."""

    def __init__(self, shard: Shard) -> None:
        self.positions = shard.positions


class _Findings(NamedTuple):
    """Of all the surveys."""

    linkage: Linkage
    skipped: dict[int, str]
    borrowed_padding: list[Range]


class _ShardPlanner:
    """Each process has one."""

    def __init__(self, code: ModuleCode, refused: Mapping[int, str]) -> None:
        self._code, self._refused = code, refused
        self._surveys: dict[tuple[int, ...], Survey] = {}
        share = _KEPT_IN_ALL // usable_processors()
        self._room = min(max(share, _FEWEST_IN_A_PROCESS), _MOST_IN_A_PROCESS) * SHARD_WORK

    def outline(self, shard: Shard) -> Outline:
        survey = Survey(self._code, shard.positions, self._refused)
        if self._room > 0:
            self._surveys[shard.positions] = survey
            self._room -= shard.work
        return survey.outline()

    def learn(self, findings: _Findings) -> None:
        self._findings, self.copies = findings, MeasuredCopies(self._code.selection, findings.skipped)

    def fragment(self, shard: Shard) -> Fragment:
        linkage, _, borrowed_padding = self._findings
        try:
            survey = self._surveys.pop(shard.positions, None) or Survey(
                self._code, shard.positions, self._refused
            )
            survey.add_watched_callers(shard.callers, linkage, borrowed_padding)
            return plan_shard(survey, linkage, self.copies)
        except Exception as error:
            raise ShardError(shard) from error


def plan_module(code: ModuleCode, positions: Sequence[int], refused: Mapping[int, str]) -> Plan:
    """`positions` are those of the selection's sources that are to be rewritten. `refused` holds the reasons
    to leave functions alone, by address, from earlier plans."""
    selection, planner = code.selection, _ShardPlanner(code, refused)
    division = Division({at: each for at in positions if isinstance(each := selection.sources[at], Function)})
    work = sum(shard.work for shard in division.shards)
    with Workers(planner, work // _WORK_FOR_A_WORKER) as workers:
        progress = Progress(
            f"preparing {selection.module.name}",
            len(positions),
            "functions read",
            work * (1 + _WRITING_TO_SURVEYING),
        )
        findings = _survey(workers, division, code, progress)
        workers.tell(_ShardPlanner.learn, findings)
        shards = division.with_callers(code.callers_to_watch(findings.linkage))
        fragments = dict(_write(workers, shards, selection.module.name))
    in_order = [fragments.pop(id(shard)) for shard in shards]
    plan = link([*in_order, plan_routines(code.target, code.probing, in_order)])
    hooked = plan.hooks[:, HOOK.function].tolist()
    counted = {*hooked, *plan.scopes[1:, SCOPE.function].tolist()}
    early = code.early_addresses()
    return replace(
        plan,
        early=np.array(
            [at for at in hooked if selection.functions[at].address in early] if early else [], np.int64
        ),
        skipped=tuple(sorted(planner.copies.skipped(counted).items())),
        partly_counted=np.array(planner.copies.partly_counted(counted), np.int64),
    )


def _largest_first(shards: Sequence[Shard]) -> list[Shard]:
    """So that no processor is left with a huge function at the end."""
    return sorted(shards, key=lambda shard: -(shard.work // SHARD_WORK))


def _survey(
    workers: Workers[_ShardPlanner], division: Division, code: ModuleCode, progress: Progress
) -> _Findings:
    outlines: dict[tuple[int, ...], Outline] = {}
    while new := [shard for shard in division.shards if shard.positions not in outlines]:
        is_first = not outlines
        for shard, outline in workers.map(
            _ShardPlanner.outline, _largest_first(new), attrgetter("positions")
        ):
            outlines[shard.positions] = outline
            progress.advance(len(shard.positions) * is_first, shard.work * is_first)
        division.join_around(piece for shard in new for piece in outlines[shard.positions].cramped)
    final = [outlines[shard.positions] for shard in division.shards]
    return _Findings(
        Linkage.of([outline.calls for outline in final], code.references.branches.thunks),
        {position: reason for outline in final for position, reason in outline.skipped},
        [gap for outline in final for gap in outline.borrowed_padding],
    )


def _write(
    workers: Workers[_ShardPlanner], shards: Sequence[Shard], name: str
) -> Iterator[tuple[int, Fragment]]:
    count = sum(len(shard.positions) + len(shard.callers) for shard in shards)
    progress = Progress(
        f"preparing {name}", count, "functions rewritten", sum(shard.work for shard in shards)
    )
    for shard, fragment in workers.map(
        _ShardPlanner.fragment, _largest_first(shards), attrgetter("positions")
    ):
        progress.advance(len(shard.positions) + len(shard.callers), shard.work)
        yield id(shard), fragment
