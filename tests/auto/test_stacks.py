"""Which sampled stacks are kept as one, and what is kept past the limit."""

from itertools import product
from types import SimpleNamespace

from instrumenter.recorder.sharing.frames import Frame
from instrumenter.recorder.sharing.stacks import SampledStacks
from instrumenter.store.call_tree import CallTree


class SortStacks:
    """main calls sort, which calls itself from a left and a right site."""

    MAIN, SORT = 1, 2
    FROM_MAIN, LEFT, RIGHT = 1, 2, 3

    def __init__(self):
        finder = SimpleNamespace(
            links=SimpleNamespace(version=0),
            key=lambda each: each.turns,
            forks=lambda _: (),
            frames=self._frames,
        )
        tree = SimpleNamespace(paths=CallTree(), first_paths={})
        self.stacks = SampledStacks(finder, SimpleNamespace(calls=[0, 1, 1, 1]), None, tree)

    def _frames(self, sample, drawn):
        sorts = (
            Frame(self.SORT, self.SORT, self.SORT, edge, False) for edge in (*sample.turns, self.FROM_MAIN)
        )
        return *sorts, Frame(self.MAIN, self.MAIN, self.MAIN, 0, False)

    def number(self, *turns):
        sample = SimpleNamespace(turns=turns, root=0, cpu_ns=1, in_probe=0, wait_ns=0, is_long=0, ready_ns=0)
        return self.stacks.add([sample])[0][0]


def test_recursion_through_two_call_sites_makes_few_stacks():
    sort = SortStacks()
    number, left, right = sort.number, sort.LEFT, sort.RIGHT
    numbers = {number(*turns) for depth in range(9) for turns in product((left, right), repeat=depth)}
    assert numbers == {number(), number(left), number(right), number(left, right)}
    assert len(numbers) == len(sort.stacks) == 4


def test_past_the_limit_a_known_stack_stays_whole_and_a_new_one_keeps_its_function(monkeypatch):
    monkeypatch.setattr("instrumenter.recorder.sharing.stacks._MOST_FRAMES", 2)
    sort = SortStacks()
    known = sort.number(sort.LEFT)
    assert sort.number(sort.LEFT, sort.LEFT) == known
    cut = sort.number(sort.RIGHT)
    assert cut == sort.number(sort.RIGHT, sort.LEFT) != known
    assert sort.stacks.stack(cut).function_id == sort.SORT
