"""The answers that a long run keeps."""

from types import SimpleNamespace

from instrumenter import memo


def test_an_answer_stays_only_while_it_is_asked_for(monkeypatch):
    asked, now = [], [0]
    monkeypatch.setattr(memo, "time", SimpleNamespace(monotonic=lambda: now[0]))
    answers = memo.Memo(lambda key: asked.append(key) or -key)
    for now[0], keys in ((0, [1, 2]), (3, [3, 1]), (6, [4, 1, 2])):
        assert [answers[key] for key in keys] == [-key for key in keys]
    assert asked == [1, 2, 3, 4, 2]
