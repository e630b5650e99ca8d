"""A turn in the store: the message is an episode, and the reply is a decision."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Literal

from memtrial_agents.chat.words import CHAT, quoted
from memtrial_memory import Basis, Belief, BeliefStatus, Decision, Memory, Why
from memtrial_memory.internal import Change, Reader, Row, decisions, find_text_id

_ERASED_MEANWHILE = "Something that I had read was erased while I answered, so I dropped my reply. Please ask again."
_CHANGED_MEANWHILE = " (Some of this changed in my memory while I answered.)"


@dataclass(frozen=True)
class Edit:
    """The ids of an entry that ends and of the one that takes its place. Either can be empty."""

    old: str = ""
    new: str = ""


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
    edits: tuple[Edit, ...] = ()
    """What the message changed, which "Undo" takes back."""
    offer: Edit | None = None
    """What the reply asked about, which "Yes" carries out."""
    report: str = ""
    """The chat's own account of what changed, when a model wrote the reply. The reply ends with it too."""


@dataclass
class Grounding:
    """What a reply has drawn on so far. Each list holds ids or names, and may repeat them."""

    because: list[str] = field(default_factory=list)
    recalled: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    edits: list[Edit] = field(default_factory=list)
    offer: Edit | None = None


def record(
    memory: Memory, conversation: str, message: Belief, answer: str, notice: str, report: str, grounding: Grounding
) -> Turn:
    """A reply is recorded whatever has happened to its beliefs since they were read."""

    def work(change: Change) -> Turn:
        reader = Reader.of(change)
        learned = list(dict.fromkeys(edit.new for edit in grounding.edits if edit.new))
        ids = dict.fromkeys([message.id, *grounding.because, *learned, *grounding.recalled])
        read = {belief.id: belief for belief in reader.beliefs_by_id(list(ids))}
        cited = [read[id] for id in dict.fromkeys(grounding.because)]
        because = [each.id for each in cited if each.status == BeliefStatus.ACTIVE and not each.quarantined]
        text = answer if len(because) == len(cited) else answer + _CHANGED_MEANWHILE
        account, offer = report, grounding.offer
        if any(belief.status == BeliefStatus.ERASED for belief in read.values()):
            text, because, account, offer = _ERASED_MEANWHILE, [], "", None
        output = {
            "notice": notice,
            "tools": list(dict.fromkeys(grounding.tools)),
            "learned": learned,
            "edits": [asdict(edit) for edit in grounding.edits],
            "offer": offer and asdict(offer),
            "report": account,
        }
        recalled = [id for id in read if id not in because]
        id = decisions.decide(change, text + _footnote(notice, account), because, recalled, CHAT, output=output)
        row = {"id": id, "conversation_text_id": change.text_id(conversation), "episode_id": message.id}
        change.insert("turns", row)
        return _turn(reader.decisions_by_id([id])[0], read[message.id])

    return memory.engine.change("reply", work)


def history(reader: Reader, conversation: str, limit: int, offset: int = 0) -> list[Turn]:
    """The last turns before the last `offset`, oldest first."""
    where, params = in_conversation(reader, conversation)
    rows = reader.tx.rows(f"SELECT id, episode_id {where} ORDER BY seq DESC LIMIT ? OFFSET ?", *params, limit, offset)
    return from_rows(reader, rows[::-1])


def from_rows(reader: Reader, rows: Sequence[Row]) -> list[Turn]:
    """Each row starts with the ids of a reply and of its message."""
    replies, messages = reader.decisions_by_id([r[0] for r in rows]), reader.beliefs_by_id([r[1] for r in rows])
    return [_turn(reply, message) for reply, message in zip(replies, messages, strict=True)]


def own_turns(reader: Reader) -> tuple[str, list[str]]:
    """SQL from FROM on, and its parameters, for the turns `r` of the reader's user, or else those of no user."""
    user = "COALESCE(user_text_id, '')" if reader.tx.knows_users else "''"
    sql = (
        f"FROM turns r WHERE (SELECT {user} FROM decisions d WHERE d.namespace_id = r.namespace_id AND d.id = r.id) = ?"
    )
    return sql, [reader.user_text_id]


def in_conversation(reader: Reader, conversation: str) -> tuple[str, list[str]]:
    sql, params = own_turns(reader)
    name_id = find_text_id(reader.tx, reader.namespace_id, conversation) or ""
    return f"{sql} AND conversation_text_id = ?", [*params, name_id]


def without_footnote(turn: Turn) -> str:
    return turn.reply.removesuffix(_footnote(turn.notice, turn.report))


def disputed_sides(turn: Turn, why: Why) -> list[Basis]:
    """Those that the reply quoted. Nothing can rest on them, so they are not among its reasons."""
    sides = [each for each in why.recalled if each.then and each.then.status == BeliefStatus.DISPUTED]
    return [side for side in sides if side.then and (turn.notice or quoted(side.then) in turn.report)]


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


def _footnote(notice: str, report: str) -> str:
    return f"\n\n(Answered by plain rules. {notice})" if notice else f"\n\n{report}" if report else ""


def _turn(reply: Decision, message: Belief) -> Turn:
    output = reply.output  # that of an earlier release has no edits, offer or report
    return Turn(
        reply.id,
        message.text,
        reply.text,
        "rules" if output["notice"] else "model",
        output["notice"],
        tuple(output["tools"]),
        tuple(output["learned"]),
        reply.recorded_at,
        tuple(Edit(**edit) for edit in output.get("edits", ())),
        Edit(**output["offer"]) if output.get("offer") else None,
        output.get("report", ""),
    )
