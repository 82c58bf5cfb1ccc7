"""The share of time for recurring work."""

from instrumenter.chores import Chore


def test_one_slow_turn_does_not_put_off_the_next():
    """A reading of the map that took 3 ms would hide a change of libraries for 60."""
    chore = Chore(20)
    chore.charge(0.003)
    assert chore.is_allowed


def test_work_beyond_the_savings_waits():
    chore = Chore(1000)
    for _ in range(10):
        chore.charge(0.003)
    assert not chore.is_allowed


def test_quick_work_waits_for_its_interval():
    chore = Chore(20, every_s=1000)
    assert chore.is_allowed
    chore.charge(0)
    assert not chore.is_allowed
