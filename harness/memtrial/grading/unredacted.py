"""Grading a reply that holds a secret: the grade comes from the reply itself, and what is stored from its redaction."""

from collections.abc import Callable

from memtrial.grading.field_type import GraderError
from memtrial.grading.grade import Actual, Answer
from memtrial.grading.values import Checked, Invalid
from memtrial_agents.core.attempt import Attempt
from memtrial_agents.core.secrets import REDACTED

_NOT_SHOWN = "a reply that holds a secret, so it is not shown"


def grade_unredacted(attempt: Attempt, read: Callable[[Attempt], Answer | None]) -> tuple[Answer | None, Answer | None]:
    """The answer to grade, and one that is fit to store.

    Searching the answer for secrets would not do: reading can shorten or respell one, and a Dask worker has its own.
    """
    assert attempt.unredacted
    redacted = read(attempt)
    try:
        answer = read(attempt._replace(**vars(attempt.unredacted)))
    except GraderError as error:  # whose message quotes the value
        raise hidden(error) from None
    if answer is None:
        return None, None
    if not redacted:  # blanking a bare number breaks the JSON
        redacted = dict.fromkeys(answer, REDACTED)
    return answer, {name: _to_store(actual, redacted[name]) for name, actual in answer.items()}


def hidden(error: GraderError) -> GraderError:
    return type(error)(f"A field type's own code failed on {_NOT_SHOWN}.")


def _to_store(actual: Actual, redacted: Actual) -> Actual:
    if isinstance(actual, Checked):
        is_alike = isinstance(redacted, Checked) and redacted.passed == actual.passed
        return redacted if is_alike else Checked(actual.passed, _NOT_SHOWN, turn=actual.turn)
    if isinstance(actual, Invalid):
        return redacted if isinstance(redacted, Invalid) else Invalid(REDACTED, "It holds a secret, and is no value.")
    if actual is None or actual == redacted:
        return actual
    if type(actual) is type(redacted):
        return redacted
    return (REDACTED,) if isinstance(actual, tuple) else REDACTED
