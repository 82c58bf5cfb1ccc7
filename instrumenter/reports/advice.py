"""The command to try next: each step narrows the selection and looks closer."""

import os
import shlex
import subprocess
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from instrumenter.profile.figures import busy_ns
from instrumenter.profile.own_time import charged_to_own_code
from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function
from instrumenter.profile.short_names import ELLIPSIS
from instrumenter.reports.page import Paragraph

_BY_PERIOD = ("report", "lines", "tree", "callers", "slowest", "waits")


def command(profile: FrozenProfile, name: str, *words: str) -> str:
    """A command on this profile, quoted for the user's shell."""
    database = [] if profile.path == Path("profile.db") else ["--db", str(profile.path)]
    period = _period_words(profile) if name in _BY_PERIOD else []
    if name in _BY_PERIOD and profile.thread_asked is not None and "--thread" not in words:
        period += ["--thread", profile.thread_asked]
    return _quoted(
        ["instrument", name, *database, *period, *(word.replace(ELLIPSIS, "...") for word in words)]
    )


def _period_words(profile: FrozenProfile) -> list[str]:
    period = profile.period
    words = [] if period.phase is None else ["--phase", period.phase]
    for option, ns in (("--from", period.from_ns), ("--to", period.to_ns)):
        words += [] if ns is None else [option, f"{ns / 1e9:.9f}".rstrip("0").rstrip(".") + "s"]
    return words


def recording_command(profile: FrozenProfile, *options: str) -> str:
    """A command that records the same program again, with other options."""
    if not profile.recording.attached:
        return command(profile, "rerun", *options)
    if profile.recording.system == "windows" and os.name != "nt":  # under Wine, probes need a fresh start
        program, *arguments = profile.recording.argv
        wanted = (word for word in options if word != "--no-sample")
        return _quoted(["instrument", *wanted, PureWindowsPath(program).name, *arguments])
    pid = next((str(thread.pid) for thread in profile.threads() if thread.pid), "PID")
    return _quoted(["instrument", "attach", *(word for word in options if word != "--no-sample"), pid])


def next_step(profile: FrozenProfile, functions: Sequence[Function]) -> list[Paragraph]:
    step = _after_sampling(profile) if profile.recording.clock == "sample" else _closer(profile, functions)
    return [Paragraph(f"Next: {step}", "bold", wrap=False)] if step else []


def _after_sampling(profile: FrozenProfile) -> str | None:
    own = {id for id, traits in profile.traits.items() if traits.own}
    file = _hottest_file(profile, [row for row in charged_to_own_code(profile) if row.id in own])
    return file and recording_command(profile, "--no-sample", "--only", file)


def _closer(profile: FrozenProfile, functions: Sequence[Function]) -> str | None:
    ran = [row for row in functions if row.all_calls or row.self_ns]
    if not ran:
        return None
    if profile.recording.options.lines and (with_lines := [row for row in ran if row.file]):
        return command(profile, "lines", profile.label(max(with_lines, key=_weight).id))
    file = _hottest_file(profile, ran)
    if file is None:
        return command(profile, "tree" if profile.recording.has_times else "report")
    if len({row.file for row in ran if row.file}) > 1 and not profile.recording.options.only:
        return recording_command(profile, "--only", file)
    return recording_command(profile, *(["--only", file] if profile.recording.attached else []), "--lines")


def _hottest_file(profile: FrozenProfile, functions: Sequence[Function]) -> str | None:
    # A program that only waited still has a place where it did.
    busy = any(map(_weight, functions))
    weights: Counter[str] = Counter()
    for row in functions:
        if row.file:
            weights[row.file] += _weight(row) if busy else row.self_ns or 0
    return profile.labels.file(max(weights, key=weights.__getitem__)) if weights else None


def _weight(row: Function) -> int:
    return (row.instructions or row.all_calls or 0) if row.self_ns is None else busy_ns(row)


def _quoted(words: Sequence[str]) -> str:
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
