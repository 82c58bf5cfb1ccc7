"""How reports tell of inlined functions."""

from collections.abc import Iterable

from instrumenter.profile.reader import FrozenProfile
from instrumenter.profile.rows import Function
from instrumenter.reports import units
from instrumenter.reports.page import Paragraph, note

DOUBT = (
    f"{units.IN_DOUBT} before a count: optimised code leaves in doubt how often the inlined copies ran, "
    "or a phase which calls fell in it."
)


def labelled(name: str, is_inlined: object) -> str:
    return f"{name} (inlined)" if is_inlined else name


def ran_inlined(profile: FrozenProfile, row: Function) -> bool:
    """Whether the row's figures are, wholly or in part, those of inlined copies."""
    if row.id in profile.only_inlined:
        return True
    has_copies = (traits := profile.traits.get(row.id)) and traits.also_inlined
    if row.inlined_calls is not None:
        return bool(row.inlined_calls or (row.inlined_calls_in_doubt and has_copies))
    return bool(profile.recording.follows_source and has_copies)


def calls_in_words(row: Function) -> str:
    """Such as "12 calls (5 inlined)". Empty where they were not counted."""
    if row.all_calls is None:
        return ""
    words = units.counted(row.all_calls, "call", row.inlined_calls_in_doubt)
    if not (row.calls and row.inlined_calls):
        return words
    return f"{words} ({units.count(row.inlined_calls, row.inlined_calls_in_doubt)} inlined)"


def doubts(shown: Iterable[Function | None]) -> list[Paragraph]:
    """Explains the mark of a count in doubt, if one of these functions has it."""
    return [note(DOUBT)] if any(row and row.inlined_calls_in_doubt for row in shown) else []
