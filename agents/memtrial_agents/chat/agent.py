"""The chat: who answers a message, and why."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from memtrial_agents.chat import grammar, turns
from memtrial_agents.chat.exchange import Exchange
from memtrial_agents.chat.model_replies import TASK_TOOLS, ModelReplies
from memtrial_agents.chat.redaction import redacted
from memtrial_agents.chat.rules import MOST_SENTENCES, Rules, forgettable
from memtrial_agents.chat.spending import CappedModel, DailyCapError, spent_today
from memtrial_agents.chat.turns import Turn
from memtrial_agents.core.secrets import REDACTED
from memtrial_agents.models.base import ModelConfig
from memtrial_agents.tools.memory_tools import ToolFunction
from memtrial_memory import Assessment, Belief, ConflictError, InputError, Memory, ModelError
from memtrial_memory.internal import checked, checked_limit, excerpt, storable

LONGEST_MESSAGE = 4000
LONGEST_CONVERSATION_NAME = 200
_FORGETTING = "Forgetting is never left to the model."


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
        self._answering = 0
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

    def say(self, message: str, conversation: str = "default") -> Turn:
        """Learn from a message and reply to it. Conversations share their beliefs, and each has its own turns."""
        text, name = _accepted(message, "message", LONGEST_MESSAGE), _conversation(conversation)
        with self._in_use():
            if self._model and self._replies and not self._asks_to_forget(text):
                return _by_model(Exchange(self._memory, name, text, for_judge=True), self._model, self._replies)
            exchange = Exchange(self._memory, name, text, for_judge=False)
            return exchange.reply(Rules(exchange).answer(), _FORGETTING if self._model else self._no_model)

    def turns(self, conversation: str = "default", limit: int = 50) -> list[Turn]:
        """The last turns, oldest first, without those that were erased."""
        name, most = _conversation(conversation), checked_limit(limit)
        return self._memory.engine.read(lambda reader: turns.history(reader, name, most))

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

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._state:
            if self._closed:
                raise ConflictError("This chat is closed. Open another on the same memory.")
            self._answering += 1
        try:
            yield
        finally:
            with self._state:
                self._answering -= 1
                self._state.notify_all()

    def _asks_to_forget(self, text: str) -> bool:
        """A judge would learn again what the message names."""
        return any(forgettable(self._memory, each.about) for each in grammar.commands(text, "forget")[:MOST_SENTENCES])


class _RedactingJudge:
    """Keeps the failure, of which the engine passes on only the words."""

    def __init__(self, model: CappedModel) -> None:
        self._model = model
        self.failure: ModelError | None = None

    def assess(self, text: str, beliefs: Sequence[Belief]) -> Assessment:
        try:
            assessment = self._model.assess(text, [replace(each, text=redacted(each.text)) for each in beliefs])
        except ModelError as error:
            self.failure = error
            raise
        claims = [claim for claim in assessment.claims if REDACTED not in redacted(f"{claim.key}\n{claim.text}")]
        return Assessment(assessment.findings, claims)


def _by_model(exchange: Exchange, model: CappedModel, replies: ModelReplies) -> Turn:
    judge = _RedactingJudge(model)
    seen = exchange.judge(judge)
    if seen.pending:
        return exchange.reply(Rules(exchange).answer(), _notice(judge.failure or ModelError(seen.pending)))
    try:
        return exchange.reply(replies.answer(model, exchange))
    except ModelError as error:
        tasks_changed = any(name in TASK_TOOLS for name in exchange.grounding.tools)
        return exchange.reply(Rules(exchange).answer(judged=seen.learned, tasks_changed=tasks_changed), _notice(error))


def _notice(error: ModelError) -> str:
    return str(error) if isinstance(error, DailyCapError) else f"The model failed: {excerpt(redacted(str(error)), 300)}"


def _conversation(name: str) -> str:
    return _accepted(name, "conversation's name", LONGEST_CONVERSATION_NAME)


def _accepted(text: str, what: str, longest: int) -> str:
    """A character that no database holds is replaced, and secrets are blanked."""
    return redacted(checked(storable(text) if isinstance(text, str) else text, what, longest=longest)).strip()
