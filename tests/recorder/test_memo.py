"""The answers that a long run keeps."""

from instrumenter.memo import Memo


def test_an_answer_stays_only_while_it_is_asked_for():
    asked = []
    memo = Memo(lambda key: asked.append(key) or -key, period_s=0)
    assert [memo[key] for key in (1, 2, 1, 3, 1, 4, 1, 2)] == [-1, -2, -1, -3, -1, -4, -1, -2]
    assert asked == [1, 2, 3, 4, 2]
