"""A commit that takes effect, and whose answer never arrives."""

from contextlib import contextmanager


def lose_the_answer_to_a_commit(database, monkeypatch):
    writing, losses = database._writing, [1]

    @contextmanager
    def losing_the_answer(*arguments):
        with writing(*arguments) as tx:
            yield tx
        if losses and losses.pop():
            raise database.driver_error("the connection broke after COMMIT")

    monkeypatch.setattr(database, "_writing", losing_the_answer)
    monkeypatch.setattr(database, "_is_transient", lambda error: True)
