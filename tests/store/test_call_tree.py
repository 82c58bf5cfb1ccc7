"""Folding recursion loses no function and no caller, and bounds the tree."""

import random
from itertools import pairwise

import pytest

from instrumenter.store.call_tree import ROOT, CallTree

pytestmark = pytest.mark.quick


def path_of(stack, tree):
    path = ROOT
    for function in stack:
        path = tree.enter(path, function)
    return [tree.function(each) for each in tree.ancestry(path)][::-1]


@pytest.mark.parametrize(
    "stack, path", [("aaaa", "aa"), ("ababab", "ab"), ("ababa", "aba"), ("abac", "abac"), ("abcab", "abcab")]
)
def test_only_a_cycle_that_repeats_itself_is_folded(stack, path):
    assert bytes(path_of(stack.encode(), CallTree())).decode() == path


@pytest.mark.parametrize("seed", range(20))
def test_a_path_keeps_every_function_and_invents_no_call(seed):
    chance, tree = random.Random(seed), CallTree()
    for _ in range(20):
        stack = chance.choices(range(4), k=chance.randrange(2, 300))
        path = path_of(stack, tree)
        assert set(path) == set(stack)
        assert path[-2:] == stack[-2:]
        assert set(pairwise(path)) <= set(pairwise(stack))
        assert len(path) <= 1 + sum(count**2 + 1 for count in range(1, 5))
