"""Made-up profiles that the tests of reports and of exports share."""

from tests.store.profiles import MS, LibraryCall, Node, write

_SOURCE = """\
static int key(int x) {
    return x * x;
}
static int clamp(int x) { return x < 0 ? 0 : x; }
int main() {
    each(items, [](int x) { return key(x); });
    copy();
}
static void unused() {}

void copy() {
    memcpy(malloc(size), from, size);
}
"""


def optimised(folder, clock="auto"):
    """`key` and `score`, the lambda, exist only inlined. `clamp` is inlined in one of two places."""
    (folder / "app.c").write_text(_SOURCE)

    def node(name, ms, line, *children, **more):
        return Node(name, ms * MS, list(children), file=str(folder / "app.c"), line=line, **more)

    key = node("key", 500, 1, calls=9000, inlined=True, lines={2: (9000, 500 * MS)})
    lambda_line = {6: (300, 100 * MS, 600 * MS)}
    score = node("score", 100, 6, key, calls=300, inlined=True, in_doubt=True, lines=lambda_line)
    library_calls = [LibraryCall("memcpy", 12, 40, 280 * MS), LibraryCall("malloc", 12, 40, 0)]
    clamp = node("clamp", 30, 4, calls=7, inlined=True)
    copy = node("copy", 300, 11, clamp, calls=40, library_calls=library_calls, lines={12: (40, 300 * MS)})
    others = node("clamp", 20, 4, calls=5), node("unused", 0, 9, calls=0, inlined=True)
    main = node("main", 50, 5, score, copy, *others, lines={6: (1, 0, 600 * MS), 7: (40, 50 * MS, 380 * MS)})
    return write(folder / "profile.db", [main], clock=clock, lines=True)


def reentrant(folder):
    """loop > dispatch > on_click > dispatch > on_paint"""
    on_click = Node("on_click", 30 * MS, [Node("dispatch", 7 * MS, [Node("on_paint", 60 * MS)])])
    return write(folder / "profile.db", [Node("loop", 0, [Node("dispatch", 3 * MS, [on_click])])])
