"""A short tour of the profiler, for each kind of machine that it must work on."""

import json
from contextlib import contextmanager
from pathlib import Path

from tests.profiling import execute, finish, line_of, started
from tests.toolchain import compile_program
from tests.windows import build_mingw

SERVICE = Path(__file__).with_name("service.c")
ROUNDS = 40


def build_service(source=SERVICE):
    return compile_program("gcc", "-g", source, output="service")


def build_for_windows(folder):
    """A program that does as the service does for `ROUNDS`."""
    (source := folder / "app.c").write_text(
        "void serve(void) { for (volatile int n = 0; n < 1000000; n++); }\n"
        f"int main(void) {{ for (int n = 0; n < {ROUNDS}; n++) serve(); }}\n"
    )
    return build_mingw(source)


@contextmanager
def serving(folder, *argv):
    """The service's pid. Afterwards it must still end as usual."""
    with started(folder, *argv) as process:
        assert process.stdout.readline() == "ready\n"
        yield process.pid
        assert finish(process, folder).status == 0


class Tour:
    def __init__(self, folder, command, *, source=SERVICE, prefix=(), env=None):
        """`command` starts the profiler, and `prefix` goes before a program that it will attach to."""
        self._folder, self._command, self._prefix, self._env = folder, command, prefix, env
        self._program = build_service(source)

    def run(self, *arguments):
        outcome = execute(self._folder, *self._command, *arguments, env=self._env)
        assert (outcome.status, outcome.stderr) == (0, "")
        return outcome

    def export(self, kind):
        outcome = execute(self._folder, *self._command, "export", "--to", kind, "-o", kind, env=self._env)
        assert outcome.status == 0 and len(outcome.stderr.splitlines()) <= 1, outcome.stderr
        return (self._folder / kind).read_text()

    def probes(self):
        profile = self.run("-q", "--lines", self._program, ROUNDS).profile
        assert profile.calls() == {"main": 1, "serve": ROUNDS}
        assert profile.hits(SERVICE.name)[line_of(SERVICE, "the busy line")] == ROUNDS * 1_000_000

    def samples(self):
        profile = self.run("-q", "--sample", self._program, ROUNDS).profile
        assert profile.parents("serve") == {"main"}

    def attaching(self):
        with serving(self._folder, *self._prefix, self._program) as pid:
            assert self.run("attach", "-q", "--duration", "0.3", pid).profile.parents("serve") == {"main"}
            profile = self.run("attach", "-q", "--duration", "0.3", "--lines", pid).profile
            assert profile.function("serve").calls > 0

    def reading(self):
        assert "serve" in self.run("report").stdout
        assert "the busy line" in self.run("lines", "serve").stdout
        assert self.export("html").lower().startswith("<!doctype html>")
        frames = json.loads(self.export("speedscope"))["shared"]["frames"]
        assert "serve" in {frame["name"] for frame in frames}

    def everything(self):
        self.probes()
        self.samples()
        self.attaching()
        self.reading()
