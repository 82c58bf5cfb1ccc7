"""The profiles that are exported: real runs, each recorded once, and one with troublesome names."""

from pathlib import Path

from tests.acceptance.sample import build_sample
from tests.auto import subject
from tests.profiling import Profile, record
from tests.reports.asking import ask
from tests.store.profiles import MS, Node, write
from tests.toolchain import build_once, compile_program

MARKUP = "</script><img src=x onerror=alert(1)>"
NAMES = ["operator<<", MARKUP, "(1) fill<[u8; 4]>", "stage 2", 'Größe::"計算"\\', "two\nlines"]


def _recorded(*words):
    return Profile(build_once(words, lambda folder: record(folder, "-q", *words)) / "profile.db")


def sorts(*options, items=1500):
    return _recorded(*options, build_sample(), items)


def frequent_calls():
    """With so many calls that their timer rests, however busy the machine is."""
    return _recorded(subject.program(), "deep")


def workers(*options):
    return _recorded(
        *options, compile_program("gcc", "-g", "-pthread", Path(__file__).with_name("workers.c"))
    )


def instances(*options):
    source = Path(__file__).with_name("instances.cpp")
    return _recorded(*options, compile_program("g++", "-O2", "-g", "-pthread", source))


def troublesome(folder):
    """Besides NAMES, it has two overloads and two static functions of one name."""
    source = folder / "odd.cpp"
    source.write_text(f'int a;\nputs("{MARKUP}");\n', encoding="utf-8")
    here = {"file": str(source)}
    children = [Node(name, (n + 2) * MS, **here, lines={2: (7, MS)}) for n, name in enumerate(NAMES)]
    children += [
        Node("draw", 20 * MS, **here, signature="draw(int)"),
        Node("draw", 30 * MS, **here, signature="draw(float)"),
        Node("init", 40 * MS, file="a.c", line=3),
        Node("init", 50 * MS, file="b.c", line=4),
    ]
    return write(
        folder / "profile.db", [Node("main", MS, children, **here)], argv=("app", MARKUP), lines=True
    )


def export(profile, format, folder, *options):
    path = folder / f"export.{format}"
    ask(folder, "export", "--db", profile.path, "--to", format, "-o", path, *options)
    return path
