"""The `instrument` command. Each subcommand's module is imported only when it is used."""

import errno
import gc
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import takewhile
from typing import TYPE_CHECKING, NoReturn

import click

from instrumenter import progress, ulimits
from instrumenter.cli import diagnostics
from instrumenter.errors import InstrumenterError, LimitError, ProfileError, ProgramNotFoundError
from instrumenter.log import log, step
from instrumenter.reports.messages import say

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each module exposes `command`, or a function of the command's name. Help lists them in this order.
COMMANDS = {
    "run": "instrumenter.cli.run",
    "rerun": "instrumenter.cli.rerun",
    "top": "instrumenter.cli.top",
    "attach": "instrumenter.cli.attach",
    "detach": "instrumenter.cli.detach",
    **dict.fromkeys(("pause", "resume", "reset", "mark"), "instrumenter.cli.control"),
    "plan": "instrumenter.cli.plan",
    "report": "instrumenter.cli.report",
    "lines": "instrumenter.cli.lines",
    "tree": "instrumenter.cli.tree",
    "callers": "instrumenter.cli.callers",
    "slowest": "instrumenter.cli.slowest",
    "waits": "instrumenter.cli.waits",
    "threads": "instrumenter.cli.threads",
    "phases": "instrumenter.cli.phases",
    "skipped": "instrumenter.cli.skipped",
    "runs": "instrumenter.cli.runs",
    "sql": "instrumenter.cli.sql",
    "diff": "instrumenter.cli.diff",
    "view": "instrumenter.cli.view",
    "export": "instrumenter.cli.export",
    "selftest": "instrumenter.cli.selftest",
}
# These pass on a program's status, so their own failures must not look like a program's 1 or 2.
_RECORDING = ("run", "rerun", "attach")
_USING_NUMPY = (*_RECORDING, "detach", "plan", "top", "selftest")
_OWN_FLAGS = ("-h", "--help", "--version")
_OUTPUT_FAILURES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF)
_INTERRUPTED = 130
_PIPE_CLOSED = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(COMMANDS[cmd_name])
        command: click.Command = getattr(module, "command", None) or getattr(module, cmd_name)
        if diagnostics.VERBOSE not in command.params:
            command.params.append(diagnostics.VERBOSE)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        verbosity = list(takewhile(re.compile("-v+|--verbose").fullmatch, args))
        if (rest := args[len(verbosity) :]) and rest[0] in COMMANDS:  # as in `instrument -v report`
            args = [rest[0], *verbosity, *rest[1:]]
        if args and args[0] not in (*COMMANDS, *_OWN_FLAGS):
            ctx.meta["first_word"] = rest[0] if rest else ""
            args = ["run", *args]
        ctx.meta["command"] = args[0] if args else None
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """The first word is a command, or else one of `run`'s: an option or a program."""
        run = self.get_command(ctx, "run")
        assert run
        options = run.shell_complete(click.Context(run, ctx), incomplete)
        return (
            options
            or super().shell_complete(ctx, incomplete)
            or click.Path().shell_complete(ctx, run.params[0], incomplete)
        )

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        if run := self.get_command(ctx, "run"):
            run.format_options(ctx, formatter)

    def invoke(self, ctx: click.Context) -> int:
        try:
            with _logging_failure(), step("the whole command"):
                _prepare(ctx.meta["command"])
                status = super().invoke(ctx)
            sys.stdout.flush()
        except click.UsageError as error:
            error.show()
            return _own_failure(ctx, error.exit_code)
        except (click.exceptions.Exit, click.Abort, click.ClickException):
            raise
        except KeyboardInterrupt:
            return _INTERRUPTED
        except BrokenPipeError:
            return _PIPE_CLOSED
        except LimitError as error:
            say(str(error))
            return _own_failure(ctx, ProfileError.exit_code)
        except InstrumenterError as error:
            advice = _misspelling(ctx) if isinstance(error, ProgramNotFoundError) else ""
            if limit := ulimits.limit_behind(error):
                advice = f"\nThe cause is that {limit.too_low()}"
            say(f"{error}{advice}")
            return _own_failure(ctx, error.exit_code) if isinstance(error, ProfileError) else error.exit_code
        except Exception as error:
            _explain(error)
            return _own_failure(ctx, ProfileError.exit_code)
        return int(status or 0)


def _explain(error: Exception) -> None:
    """For an error that has no message of ours."""
    if limit := ulimits.limit_behind(error):
        say(limit.too_low())
    elif isinstance(error, MemoryError):
        say("the profiler ran out of memory. Select less, or free some memory.")
    elif isinstance(error, OSError) and error.errno in _OUTPUT_FAILURES and not error.filename:
        say(f"cannot write the output: {error.strerror}. Check where it is redirected to.")
    elif isinstance(error, ImportError) and (package := _dependency_behind(error)):
        advice = "Reinstall the profiler, and check that no security software blocks that package's files."
        say(f"Python cannot load {package}, which the profiler needs: {str(error).strip()}\n{advice}")
    else:
        diagnostics.report_unexpected(error)


def _dependency_behind(error: ImportError) -> str | None:
    """The package, other than ours, whose import failed."""
    from traceback import walk_tb

    frames = (frame for frame, _ in walk_tb(error.__traceback__) if frame.f_code.co_name == "<module>")
    modules = [*(frame.f_globals.get("__name__", "") for frame in frames), error.name or ""]
    packages = (module.partition(".")[0] for module in modules)
    return next((package for package in packages if package != "instrumenter"), None)


@contextmanager
def _logging_failure() -> Iterator[None]:
    """A message tells the user what to do. Its causes are for whoever must find out why."""
    try:
        yield
    except (InstrumenterError, OSError, MemoryError, ImportError):
        log.debug("the command failed", exc_info=True)
        raise


def _prepare(command: str | None) -> None:
    ulimits.make_room(ulimits.READING)
    if command in _USING_NUMPY:
        ulimits.make_room(ulimits.RECORDING)
        _import_numpy_without_threads()


def _import_numpy_without_threads() -> None:
    """Its linear algebra, which we never use, would start a spinning thread on every processor."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import_module("numpy")
        del os.environ["OPENBLAS_NUM_THREADS"]  # the program must not inherit it


def _own_failure(ctx: click.Context, status: int) -> int:
    return InstrumenterError.exit_code if ctx.meta["command"] in _RECORDING else status


def _misspelling(ctx: click.Context) -> str:
    from difflib import get_close_matches

    close = get_close_matches(ctx.meta.get("first_word", ""), COMMANDS, 1, 0.75)
    return f"\nDid you mean `instrument {close[0]}`?" if close else ""


@click.group(
    cls=_Commands,
    options_metavar="",
    subcommand_metavar="[OPTIONS] PROGRAM [ARGS]...  |  COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="instrumenter", message="%(package)s %(version)s")
def instrument() -> None:
    """Profile the functions and lines of an unmodified native program.

    \b
      instrument --only MainFrm.cpp ./app    time one file's functions
      instrument rerun --lines               again, line by line
      instrument lines                       show the hot source
    """


def main() -> NoReturn:
    gc.set_threshold(200_000)  # symbols and imports are many objects, and no garbage
    ulimits.expect_file_size_limit()
    diagnostics.start_log()
    progress.report_to(say)
    if sys.stdout is None:  # it was closed, so let writing fail as it would in any other program
        sys.stdout = io.TextIOWrapper(io.BufferedWriter(io.FileIO(os.open(os.devnull, os.O_RDONLY), "w")))
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        status = instrument.main(prog_name="instrument", standalone_mode=False, windows_expand_args=False)
    except click.UsageError as error:
        error.show()
        status = error.exit_code
    except click.Abort:
        status = _INTERRUPTED
    except Exception as error:
        _explain(error)
        status = ProfileError.exit_code
    _drop_unwritable_output()
    gc.freeze()  # or leaving would begin with a search for garbage
    # Windows' statuses are unsigned, as in 0xC0000005, and Python exits with a signed one.
    sys.exit(status - (1 << 32) if status >= 1 << 31 else status)


def _drop_unwritable_output() -> None:
    """Python would complain of it at exit, and change the status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            with suppress(OSError):  # there is nowhere left to say it
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
