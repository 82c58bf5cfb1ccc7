"""The rule by which a tree folds recursion, applied to a plain list."""


def folded(stack):
    """The path of a stack of functions, outermost first."""
    path = []
    for function in stack:
        newest = max(map(path.index, path), default=0)
        repeats = [
            at for at in range(max(newest, 1), len(path)) if path[at - 1 : at + 1] == [path[-1], function]
        ]
        path = path[: repeats[-1] + 1] if repeats else [*path, function]
    return path
