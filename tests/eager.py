"""The profiler, with an agent whose timers rest at their third pass.

Most test programs are over before a timer would rest. `python -m tests.eager ARGUMENTS` makes them meet that.
"""

from instrumenter.agent import source
from instrumenter.cli.main import main

CHANGES = {
    "#define PASSES_PER_CHECK 128": "#define PASSES_PER_CHECK 2",
    "if (shared->keeps_timers || wants_every_event(shared)) return 0;": "return elapsed != visit->tick;",
}
read_source = source.read_source


def read_changed_source(name):
    text = read_source(name)
    for usual, eager in CHANGES.items() if name == "runtime/throttle.c" else ():
        assert usual in text
        text = text.replace(usual, eager)
    return text


if __name__ == "__main__":
    source.read_source = read_changed_source
    main()
