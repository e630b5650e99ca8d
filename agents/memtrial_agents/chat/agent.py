"""The chat: who answers a message, and why."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from memtrial_agents.chat import grammar, turns
from memtrial_agents.chat.editor import Editor
from memtrial_agents.chat.exchange import Exchange
from memtrial_agents.chat.model_replies import TASK_TOOLS, ModelReplies
from memtrial_agents.chat.redaction import redacted
from memtrial_agents.chat.rules import Rules
from memtrial_agents.chat.spending import CappedModel, DailyCapError, spent_today
from memtrial_agents.chat.turns import Turn
from memtrial_agents.core.secrets import REDACTED
from memtrial_agents.models.base import ModelConfig
from memtrial_agents.tools.memory_tools import ToolFunction
from memtrial_memory import Assessment, ConflictError, InputError, Kind, Memory, ModelError
from memtrial_memory.internal import checked, checked_limit, excerpt, storable

LONGEST_MESSAGE = 4000
LONGEST_CONVERSATION_NAME = 200
_NOT_FOR_MODELS = "Changing or forgetting a belief is never left to the model."
_SHOWN_TO_JUDGE = 8


class Chat:
    """An agent that keeps all that it knows in `memory`. Threads can share it, and closing it leaves `memory` open.

    `daily_cap` is in US dollars for the namespace and the UTC day. `tools` are annotated functions with docstrings,
    which the model may call.
    """

    def __init__(
        self,
        memory: Memory,
        model: ModelConfig | None = None,
        daily_cap: float = 1.0,
        tools: Iterable[ToolFunction] = (),
    ) -> None:
        if isinstance(daily_cap, bool) or not isinstance(daily_cap, int | float) or not daily_cap >= 0:
            raise InputError(f"The daily cap is a number of US dollars, 0 or more, not {excerpt(repr(daily_cap))}.")
        self._memory = memory
        self._state = threading.Condition()
        self._answering: list[object] = []
        self._closed = False
        self._replies = ModelReplies(tools) if model else None
        self._model: CappedModel | None = None
        self._no_model = "No model is configured."
        try:
            self._model = CappedModel(model, memory.namespace, daily_cap) if model else None
        except InputError as error:
            self._no_model = f"The model cannot be used: {redacted(str(error))}"

    @property
    def model(self) -> CappedModel | None:
        """The model under the daily cap, which can also be a memory's judge. It closes with the chat."""
        return self._model

    @property
    def why_no_model(self) -> str | None:
        """Why plain rules answer every message, if they do."""
        return None if self._model else self._no_model

    @property
    def price_is_assumed(self) -> bool:
        """Whether the model's price is unknown, so that the cap counts its calls at a high one."""
        return bool(self._model and self._model.price_is_assumed)

    def say(
        self, message: str, conversation: str = "default", *, user_id: str | None = None, seen: str | None = None
    ) -> Turn:
        """Learn from a message and reply to it. Conversations share their beliefs, and each has its own turns.

        With `user_id`, it changes only that user's records, and reads those and the shared ones. Without, it keeps to
        the shared ones. `seen` is the id of the last turn that the sender saw, or "" for none: a message that is sent
        again then gets the same turn back, and one that is behind the conversation raises ConflictError.
        """
        text, name = _accepted(message, "message", LONGEST_MESSAGE), _conversation(conversation)
        memory = self._view(user_id)
        with self._in_use(object() if seen is None else (memory.engine.user, name)):
            if seen is not None:
                last = self.turns(name, 2, user_id=user_id)
                *_, before, latest = ["", "", *(turn.id for turn in last)]
                if seen != latest and seen == before and last[-1].message == text:
                    return last[-1]
                if seen != latest:
                    raise ConflictError("The conversation has moved on, so this was not sent. Read it, and send again.")
            exchange = Exchange(memory, name, text)
            if self._model and self._replies and not _ends_something(exchange):
                replies = self._replies if user_id is None else self._replies.confined_to(memory)
                return _by_model(exchange, self._model, replies)
            Rules(exchange).answer()
            return exchange.reply(notice=_NOT_FOR_MODELS if self._model else self._no_model)

    def turns(
        self, conversation: str = "default", limit: int = 50, *, offset: int = 0, user_id: str | None = None
    ) -> list[Turn]:
        """The last turns before the last `offset`, oldest first, without those that were erased."""
        name, most, skipped = _conversation(conversation), checked_limit(limit), checked_limit(offset or 0)
        return self._view(user_id).engine.read(lambda reader: turns.history(reader, name, most, skipped))

    def spent_today(self) -> float:
        """US dollars, by every chat on this namespace since midnight UTC. A call under way counts at its most."""
        namespace = self._memory.namespace
        return namespace.database.read(lambda tx: spent_today(tx, namespace.id))

    def close(self) -> None:
        """Waits for the replies that are under way."""
        with self._state:
            self._closed = True
            self._state.wait_for(lambda: not self._answering)
            if self._model:
                self._model.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _view(self, user_id: str | None) -> Memory:
        return self._memory if user_id is None else self._memory.scoped(user_id=user_id)

    @contextmanager
    def _in_use(self, place: object) -> Iterator[None]:
        """Messages for the same `place` take turns."""
        with self._state:
            self._state.wait_for(lambda: place not in self._answering)
            if self._closed:
                raise ConflictError("This chat is closed. Open another on the same memory.")
            self._answering.append(place)
        try:
            yield
        finally:
            with self._state:
                self._answering.remove(place)
                self._state.notify_all()


def _ends_something(exchange: Exchange) -> bool:
    """Whether the message plainly asks for that, or answers the question about it."""
    editor = Editor(exchange)
    return any(
        editor.would_end(intent)
        if isinstance(intent, grammar.Statement)
        else intent.verb == "undo"
        or (intent.verb in ("yes", "no") and editor.offer)
        or (intent.verb == "forget" and editor.forgettable(intent.about))
        for intent in grammar.read(exchange.message.text)[: grammar.MOST_SENTENCES]
    )


def _by_model(exchange: Exchange, model: CappedModel, replies: ModelReplies) -> Turn:
    text, done = exchange.message.text, list[str]()
    intents = grammar.read(text)
    try:
        if len(intents) > 1 or not text.endswith(
            "?"
        ):  # from a question, a weak judge learns the answer that it guesses
            _judge(exchange, model)
            done += ["state", "unclear"] if exchange.lines else ["state"]
        answer = replies.answer(model, exchange)
    except ModelError as error:
        done += ["add_task", "finish"] if set(TASK_TOOLS) & set(exchange.grounding.tools) else []
        Rules(exchange).answer(done)
        return exchange.reply(notice=_notice(error))
    verbs = {intent.verb if isinstance(intent, grammar.Command) else "state" for intent in intents}
    if not exchange.lines and verbs & {"state", "forget", "add_task", "finish"}:  # whatever the model says it did
        exchange.lines.append("I changed nothing in my memory.")
    return exchange.reply(answer)


def _judge(exchange: Exchange, model: CappedModel) -> None:
    text = exchange.message.text
    shown = exchange.recall(text, Kind.BELIEF, _SHOWN_TO_JUDGE)
    exchange.saw(*shown)
    found = model.assess(text, [replace(each, text=redacted(each.text)) for each in shown])
    claims = [claim for claim in found.claims if REDACTED not in redacted(f"{claim.key}\n{claim.text}")]
    if all(each.status != "erased" for each in exchange.get(exchange.message.id, *(each.id for each in shown))):
        Editor(exchange).learn(Assessment(found.findings, claims), shown)


def _notice(error: ModelError) -> str:
    return str(error) if isinstance(error, DailyCapError) else f"The model failed: {excerpt(redacted(str(error)), 300)}"


def _conversation(name: str) -> str:
    return _accepted(name, "conversation's name", LONGEST_CONVERSATION_NAME)


def _accepted(text: str, what: str, longest: int) -> str:
    """A character that no database holds is replaced, and secrets are blanked."""
    return redacted(checked(storable(text) if isinstance(text, str) else text, what, longest=longest)).strip()
