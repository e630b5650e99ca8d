"""Grading a reply that holds a secret: the grade comes from the reply itself, and what is stored from its redaction."""

from collections.abc import Sequence

from memtrial.grading.field_type import FieldType, GraderError
from memtrial.grading.grade import Answer, Expected, Invalid, read_answer, wrong_fields
from memtrial.grading.values import Value
from memtrial_agents.core.attempt import Unredacted
from memtrial_agents.core.secrets import REDACTED


def grade_unredacted(
    fields: Sequence[FieldType], expected: Expected, reply: Unredacted, redacted: Answer | None
) -> tuple[int, Answer | None]:
    """The wrong fields, and an answer that is fit to store. `redacted` was read from the reply as it is stored.

    Searching the answer for secrets would not do: reading can shorten or respell one, and a Dask worker has its own.
    """
    try:
        answer = read_answer(fields, reply.text, reply.tool_calls)
        wrong = wrong_fields(fields, expected, answer)
    except GraderError:  # whose message quotes the value
        raise GraderError(
            "A field type's own code failed on a reply that holds a secret, so it is not shown."
        ) from None
    if answer is None:
        return wrong, None
    if not redacted:  # blanking a bare number breaks the JSON
        redacted = dict.fromkeys(answer, REDACTED)
    return wrong, {name: _to_store(actual, redacted[name]) for name, actual in answer.items()}


def _to_store(actual: Value | Invalid, redacted: Value | Invalid) -> Value | Invalid:
    if isinstance(actual, Invalid):
        return redacted if isinstance(redacted, Invalid) else Invalid(REDACTED, "It holds a secret, and is no value.")
    if actual is None or actual == redacted:
        return actual
    if type(actual) is type(redacted):
        return redacted
    return (REDACTED,) if isinstance(actual, tuple) else REDACTED
