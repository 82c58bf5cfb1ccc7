"""Runs reading commands in this process, which spares each test Python's start-up."""

import contextlib
import json

from click.testing import CliRunner

from instrumenter.cli.main import instrument
from tests.profiling import Outcome


def attempt(folder, *words, columns=200, env=None):
    with contextlib.chdir(folder):
        result = CliRunner().invoke(
            instrument,
            [str(word) for word in words],
            env={"COLUMNS": columns and str(columns), **(env or {})},
            standalone_mode=False,
            catch_exceptions=False,
            prog_name="instrument",
        )
    return Outcome(result.return_value, result.stdout, result.stderr, folder)


def ask(folder, *words, **how):
    outcome = attempt(folder, *words, **how)
    assert outcome.status == 0, outcome.stderr
    return outcome.stdout


def ask_json(folder, *words):
    return json.loads(ask(folder, *words, "--format", "json"))


def refusal(folder, *words, status=1):
    outcome = attempt(folder, *words)
    assert (outcome.status, outcome.stdout) == (status, ""), outcome
    return outcome.stderr


def row_of(output, text):
    """The words of the one line of output that holds the text."""
    lines = [line for line in output.splitlines() if text in line]
    assert len(lines) == 1, output
    return " ".join(lines[0].split())
