"""Failures that the user can act on. Each message names the thing, the cause and the next step."""


class InstrumenterError(Exception):
    """A refusal or failure of the profiler itself."""

    exit_code = 125


class ProgramNotRunnableError(InstrumenterError):
    exit_code = 126


class ProgramNotFoundError(InstrumenterError):
    exit_code = 127


class LimitError(InstrumenterError):
    """One of the limits that `ulimit` sets leaves the profiler too little."""


class SymbolError(InstrumenterError):
    """A binary or its debug information is missing, stale or damaged."""


class ProfileError(InstrumenterError):
    """A stored profile cannot be opened or cannot answer the question."""

    exit_code = 1
