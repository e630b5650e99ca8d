"""The scoring in benchmarks/chat.py."""

from benchmarks.chat import Dialogue, play


def test_each_score_can_go_either_way():
    said, ask = ["The limit is 300.", "The limit is 200."], "What is the limit?"
    good, _ = play(Dialogue(said, ask, "200", change=[["300", "200"]]))
    bad, _ = play(Dialogue(said, ask, "300", keep=["300", "400"], change=[["200", "300"]]))
    names = ("destroyed", "never learned", "taken", "right", "cited")
    assert [(good[name], bad[name]) for name in names] == [(0, 1), (0, 1), (1, 0), (1, 0), (1, 0)]
