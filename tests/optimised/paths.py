"""What must hold between a profile's tree and its other views."""

from collections import Counter


def stacks(profile):
    """Each node's functions from the root, with its self time."""
    paths, found = {None: ()}, []
    for node in profile.rows("SELECT * FROM call_tree ORDER BY id"):
        paths[node.id] = (*paths[node.parent_id], node.function_id)
        found.append((paths[node.id], node.self_ns))
    return found


def time_beneath(weighted_stacks):
    totals = Counter()
    for stack, ns in weighted_stacks:
        totals.update(dict.fromkeys(stack, ns))
    return +totals


def assert_tree_agrees(profile):
    found = stacks(profile)
    assert time_beneath(found) == dict(profile.rows("SELECT id, total_ns FROM functions WHERE total_ns"))
    names = dict(profile.rows("SELECT id, name FROM functions"))
    callers = profile.rows("SELECT caller_id, callee_id FROM callers")
    named = {(names[caller], names[callee]) for caller, callee in callers if caller in names}
    in_tree = {(names[stack[-2]], names[stack[-1]]) for stack, _ in found if len(stack) > 1}
    # A function that library code calls back hangs under the one that called the library.
    called_back = {names[callee] for caller, callee in callers if caller not in names}
    assert named - in_tree == set()
    assert {pair for pair in in_tree - named if pair[1] not in called_back} == set()
