"""The daily cap. It is kept in the store, so it holds across restarts, threads and processes."""

import json
from dataclasses import asdict

from memtrial_agents.core.attempt import Tokens, tokens_of
from memtrial_agents.core.config import Price
from memtrial_agents.core.prices import cost_at, token_cost
from memtrial_agents.models.base import ModelConfig, Question
from memtrial_agents.models.blocking import NotServed
from memtrial_agents.models.judge import ModelJudge
from memtrial_agents.protocol import Reply
from memtrial_memory import ModelError
from memtrial_memory.internal import DAY, Namespace, Transaction, lock_head, new_id

ASSUMED_PRICE = Price(input=15, output=75)
"""For a model whose price is neither given nor listed: that of one of the dearest."""
_MAX_TOKENS = 2048
_FRAMING_TOKENS = 1000  # what a provider adds around the messages and the tools
_TIMEOUT = 60


class DailyCapError(ModelError):
    """The call was not made."""


def spent_today(tx: Transaction, namespace_id: str) -> float:
    sql = "SELECT SUM(dollars) FROM spending WHERE namespace_id = ? AND reserved_at >= ?"
    return float(tx.rows(sql, namespace_id, tx.now() // DAY * DAY)[0][0] or 0)


class CappedModel(ModelJudge):
    """The chat's model and its judge. Each call reserves the most that it can cost, then settles for what it did."""

    def __init__(self, config: ModelConfig, namespace: Namespace, cap: float) -> None:
        self._config = config.model_copy(update={"max_tokens": config.max_tokens or _MAX_TOKENS})
        self._namespace = namespace
        self._cap = cap
        self.price_is_assumed = token_cost(Tokens(1, 1), config.price, config.model, config.price_list) is None
        super().__init__(self._config, _TIMEOUT)

    def ask(self, question: Question) -> Reply:
        """A call whose cost is never learned, as after a timeout or a crash, keeps its whole reservation."""
        # No token is shorter than a byte.
        most_read = len(json.dumps(asdict(question), ensure_ascii=False).encode()) + _FRAMING_TOKENS
        most = self._cost(Tokens(most_read, self._config.max_tokens))
        if not most:
            return super().ask(question)
        reservation = self._reserve(most)
        try:
            reply = super().ask(question)
        except NotServed:
            self._settle(reservation, 0)
            raise
        used = tokens_of(reply)
        if used.input and used.output is not None:
            self._settle(reservation, self._cost(used))
        return reply

    def _cost(self, tokens: Tokens) -> float:
        known = token_cost(tokens, self._config.price, self._config.model, self._config.price_list)
        return cost_at(ASSUMED_PRICE, tokens) if known is None else known

    def _reserve(self, dollars: float) -> str:
        id, namespace_id = new_id(), self._namespace.id

        def reserve(tx: Transaction) -> None:
            lock_head(tx, namespace_id)
            if tx.row("SELECT 1 FROM spending WHERE namespace_id = ? AND id = ?", namespace_id, id):
                return  # an earlier attempt committed
            if (spent := spent_today(tx, namespace_id)) + dollars > self._cap:
                raise DailyCapError(
                    f"The next call could pass the daily cap of ${self._cap:g}: ${spent:.4f} is spent, and it may cost "
                    f"${dollars:.4f}. The count starts again at midnight UTC."
                    + (" The model's price is unknown, so a high one is assumed." if self.price_is_assumed else "")
                )
            tx.execute("INSERT INTO spending VALUES (?, ?, ?, ?)", namespace_id, id, tx.now(), dollars)

        self._namespace.database.write(reserve)
        return id

    def _settle(self, id: str, dollars: float) -> None:
        sql = "UPDATE spending SET dollars = ? WHERE namespace_id = ? AND id = ?"
        self._namespace.database.write(lambda tx: tx.execute(sql, float(dollars), self._namespace.id, id))
