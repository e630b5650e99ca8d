"""A turn in the store: the message is an episode, and the reply is a decision."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from memtrial_memory import Belief, BeliefStatus, Decision, Memory
from memtrial_memory.internal import Change, Reader, decisions, find_text_id

CHAT = "chat"
"""The source of what the chat learns, and the agent of its replies."""
_ERASED_MEANWHILE = "Something that I had read was erased while I answered, so I dropped my reply. Please ask again."
_CHANGED_MEANWHILE = " (Some of this changed in my memory while I answered.)"


@dataclass(frozen=True)
class Turn:
    id: str
    """The reply's decision: `memory.why(turn.id)` is its audit."""
    message: str
    reply: str
    answered_by: Literal["model", "rules"]
    notice: str
    """Why the rules answered, if they did. The reply ends with it too."""
    tools: tuple[str, ...]
    learned: tuple[str, ...]
    """The ids of the beliefs and tasks that the message taught."""
    at: datetime


@dataclass
class Grounding:
    """What a reply has drawn on so far. Each list holds ids or names, and may repeat them."""

    because: list[str] = field(default_factory=list)
    recalled: list[str] = field(default_factory=list)
    learned: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)


def record(memory: Memory, conversation: str, message: Belief, answer: str, notice: str, grounding: Grounding) -> Turn:
    """A reply is recorded whatever has happened to its beliefs since they were read."""

    def work(change: Change) -> Turn:
        reader = Reader.of(change)
        ids = dict.fromkeys([message.id, *grounding.because, *grounding.learned, *grounding.recalled])
        read = {belief.id: belief for belief in reader.beliefs_by_id(list(ids))}
        cited = [read[id] for id in dict.fromkeys(grounding.because)]
        because = [each.id for each in cited if each.status == BeliefStatus.ACTIVE and not each.quarantined]
        text = answer if len(because) == len(cited) else answer + _CHANGED_MEANWHILE
        if any(belief.status == BeliefStatus.ERASED for belief in read.values()):
            text, because = _ERASED_MEANWHILE, []
        output = {
            "notice": notice,
            "tools": list(dict.fromkeys(grounding.tools)),
            "learned": list(dict.fromkeys(grounding.learned)),
        }
        recalled = [id for id in read if id not in because]
        id = decisions.decide(change, text + _footnote(notice), because, recalled, CHAT, output=output)
        row = {"id": id, "conversation_text_id": change.text_id(conversation), "episode_id": message.id}
        change.insert("turns", row)
        return _turn(reader.decisions_by_id([id])[0], read[message.id])

    return memory.engine.change("reply", work)


def history(reader: Reader, conversation: str, limit: int) -> list[Turn]:
    """The last turns, oldest first."""
    sql = "SELECT id, episode_id FROM turns WHERE conversation_text_id = ? ORDER BY seq DESC LIMIT ?"
    rows = reader.tx.rows(sql, find_text_id(reader.tx, reader.namespace_id, conversation) or "", limit)[::-1]
    replies, messages = reader.decisions_by_id([id for id, _ in rows]), reader.beliefs_by_id([id for _, id in rows])
    return [_turn(reply, message) for reply, message in zip(replies, messages, strict=True)]


def without_footnote(turn: Turn) -> str:
    return turn.reply.removesuffix(_footnote(turn.notice))


def sources(reader: Reader, turn_id: str) -> list[Belief]:
    """A turn's message, and all that its reply rested on or learned."""
    sql = """SELECT episode_id FROM turns WHERE namespace_id = ? AND id = ?
             UNION SELECT parent_id FROM links WHERE child_id = ? AND relation = 'because'
             UNION SELECT belief_id FROM evidence
                   WHERE episode_id = (SELECT episode_id FROM turns WHERE namespace_id = ? AND id = ?)"""
    rows = reader.tx.rows(sql, reader.namespace_id, turn_id, turn_id, reader.namespace_id, turn_id)
    return reader.beliefs_by_id(sorted(id for (id,) in rows))


def withheld(reader: Reader, turn_ids: Sequence[str]) -> set[str]:
    """The turns that drew on something which has since been forgotten or quarantined, and so may repeat it."""
    sql = """SELECT child_id FROM links l WHERE (SELECT 1 FROM beliefs b WHERE b.namespace_id = l.namespace_id
             AND b.id = l.parent_id AND (b.status IN ('retracted', 'erased') OR b.quarantined = 1)) = 1
             AND child_id IN (...)"""
    return {id for (id,) in reader.tx.rows_in(sql, among=turn_ids)}


def outdated(reader: Reader, episode_ids: Sequence[str]) -> set[str]:
    """The episodes that would bring back what is no longer believed, and the messages of erased turns."""
    taught = """SELECT episode_id FROM evidence e WHERE (SELECT 1 FROM beliefs b WHERE b.namespace_id = e.namespace_id
                AND b.id = e.belief_id AND (b.status <> 'active' OR b.quarantined = 1)
                AND (e.stance <> 'contradicted' OR b.status IN ('retracted', 'erased'))) = 1 AND episode_id IN (...)"""
    erased = """SELECT episode_id FROM turns r WHERE (SELECT 1 FROM texts t WHERE t.namespace_id = r.namespace_id
                AND t.id = r.conversation_text_id AND t.body IS NULL) = 1 AND episode_id IN (...)"""
    return {id for sql in (taught, erased) for (id,) in reader.tx.rows_in(sql, among=episode_ids)}


def _footnote(notice: str) -> str:
    return f"\n\n(Answered by plain rules. {notice})" if notice else ""


def _turn(reply: Decision, message: Belief) -> Turn:
    notice, tools, learned = (reply.output[name] for name in ("notice", "tools", "learned"))
    by: Literal["model", "rules"] = "rules" if notice else "model"
    return Turn(reply.id, message.text, reply.text, by, notice, tuple(tools), tuple(learned), reply.recorded_at)
