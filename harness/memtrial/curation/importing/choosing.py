"""Which recorded conversations become cases, and under which ids."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from memtrial.curation.importing.cleaning import Cleaner
from memtrial.curation.importing.messages import Conversation, Turn
from memtrial.curation.importing.reading import Recordings
from memtrial.files.cells import wording
from memtrial.files.nested import nested_value
from memtrial.files.tables import Table
from memtrial.suite.conversations import MOST_TURNS
from memtrial_memory.internal import content_hash

_WHOLE_PROMPT = re.compile(
    r"(?s)\A\W*System: .*(?:\n|\\n)(?:Human|User): |<\|(?:im_start|start_header_id)\|>system|<\|system\|>|<<SYS>>"
)


@dataclass(frozen=True)
class Selection:
    """Which conversations become cases. The times are seconds since 1970."""

    limit: int
    since: float | None = None
    until: float | None = None
    known: Sequence[Table] = ()
    """Cases that the team has already."""


def chosen_cases(recordings: Recordings, selection: Selection, cleaner: Cleaner) -> dict[str, list[Conversation]]:
    """By case id, oldest first. Conversations in which the user says the same are one case."""
    left_out = recordings.left_out
    known = {case for table in selection.known for case in _known_ids(table)}
    cases: dict[str, list[Conversation]] = {}
    for conversation in sorted(recordings.conversations(), key=lambda each: each.started or 0):
        started = conversation.started
        turns = [cleaner.turn(turn) for turn in conversation.turns]
        if len(turns) > MOST_TURNS:
            left_out["later turn", f"over the limit of {MOST_TURNS} in a case"] += len(turns) - MOST_TURNS
            del turns[MOST_TURNS:]
        # What the user said after a failure depends on it.
        usable = turns[: next((at for at, turn in enumerate(turns) if _flaw(turn, turn is turns[-1])), len(turns))]
        if started is None and (selection.since or selection.until):
            left_out["conversation", "with no time to compare with --since or --until"] += 1
        elif not max(selection.since or 0, recordings.whole_since) <= (started or 0) < (selection.until or 1e12):
            left_out["conversation", "outside the period"] += 1
        elif not usable:
            left_out["conversation", _flaw(turns[0], True) if turns else "with no message from a user"] += 1
        elif (case := _case_id([turn.user for turn in usable])) in known:
            left_out["conversation", "already among your cases"] += 1
        else:
            if len(usable) < len(turns):
                left_out["later turn", f"from one {_flaw(turns[len(usable)], True)} onwards"] += len(turns) - len(
                    usable
                )
            cases[case] = cases.pop(case, [])
            cases[case].append(replace(conversation, turns=usable))
    left_out["older case", f"over the --limit of {selection.limit:,}"] += max(len(cases) - selection.limit, 0)
    return dict(list(cases.items())[-selection.limit :])


def _flaw(turn: Turn, is_last: bool) -> str:
    if turn.failed:
        return "that ended in an error"
    if turn.has_attachment or not turn.user:
        return "whose message is not just text"
    if _WHOLE_PROMPT.search(turn.user):
        return "whose message holds a system prompt"
    return "that got no answer" if is_last and not (turn.reply or turn.calls) else ""


def _case_id(messages: Sequence[str]) -> str:
    """From the words, so that a later import finds the same case again."""
    return "c" + content_hash([wording(message) or message for message in messages])[:10]


def _known_ids(table: Table) -> Iterator[str]:
    for row in table.rows:
        for cell in filter(None, row.cells.values()):
            messages = nested_value(cell)
            yield from (cell, _case_id([str(each) for each in messages] if isinstance(messages, list) else [cell]))
