"""The model as the app uses it outside the chat, and what is known of whether it works."""

from datetime import UTC, datetime

from memtrial.status import Check
from memtrial.wording import dollars
from memtrial_agents.chat.spending import CappedModel, DailyCapError
from memtrial_agents.models.base import ModelConfig, Question
from memtrial_memory import InputError, Memory, ModelError

_NO_MODEL = (
    "none is configured, so the chat uses plain rules and free text is kept as pending. "
    "Give `--model`, or add `[model]` to the suite."
)


class JudgeModel:
    """Makes the model the memory's judge. Its calls count towards the same daily cap as the chat's."""

    def __init__(self, memory: Memory, config: ModelConfig | None, daily_cap: float) -> None:
        self.model: CappedModel | None = None
        self._cap = daily_cap
        self._name = f"{config.type}:{config.model}" if config else ""
        self._status = Check("Model", "note", f"{self._name} has not been tried from here." if config else _NO_MODEL)
        try:
            memory.judge = self.model = CappedModel(config, memory.namespace, daily_cap) if config else None
        except InputError as error:
            self._status = Check("Model", "failed", f"{self._name} cannot be used. {error}")

    def close(self) -> None:
        if self.model:
            self.model.close()

    def try_model(self) -> None:
        """Only when asked, since a call costs money."""
        if not self.model:
            return
        when = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        try:
            self.model.ask(Question("Answer in one word.", "Are you there?"))
            self._status = Check("Model", "ok", f"{self._name} answered at {when}.")
        except DailyCapError as error:
            self._status = Check("Model", "note", f"{self._name} was not tried at {when}. {error}")
        except ModelError as error:
            self._status = Check("Model", "failed", f"{self._name} failed at {when}. {error}")

    def check(self, spent: float | None) -> Check:
        if not self.model or spent is None:
            return self._status
        assumed = ", at an assumed price" if self.model.price_is_assumed else ""
        spending = f"{dollars(spent)} of today's {dollars(self._cap)} is spent{assumed}."
        return Check("Model", self._status.result, f"{self._status.detail} {spending}")
