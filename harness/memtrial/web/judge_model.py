"""The chat's model as the app's judge too, and what is known of whether it works."""

from contextlib import suppress

from memtrial.status import Check
from memtrial.wording import dollars
from memtrial_agents.chat import Chat
from memtrial_agents.chat.spending import DailyCapError
from memtrial_agents.models.base import ModelConfig, Question
from memtrial_memory import ModelError

_NO_MODEL = (
    "none is configured, so the chat uses plain rules and free text is kept as pending. "
    "Give `--model`, or add `[model]` to the suite."
)


class JudgeModel:
    def __init__(self, chat: Chat, config: ModelConfig | None, daily_cap: float) -> None:
        self.model = chat.model
        self._chat = chat
        self._cap = daily_cap
        self._name = f"{config.type}:{config.model}" if config else ""

    def try_model(self) -> Check:
        """Only when asked, since a call costs money."""
        with suppress(ModelError):  # the model has noted it
            try:
                if self.model:
                    self.model.ask(Question("Answer in one word.", "Are you there?"))
            except DailyCapError as error:
                return Check("Model", "note", f"{self._name} was not tried. {error}")
        return self.check(self._chat.spent_today())

    def check(self, spent: float | None) -> Check:
        """From the latest call, whether the chat, the judge or the button made it."""
        if not self._name:
            return Check("Model", "note", _NO_MODEL)
        if not self.model:
            return Check("Model", "failed", f"{self._name}. {self._chat.why_no_model}")
        assumed = ", at an assumed price" if self.model.price_is_assumed else ""
        spending = "" if spent is None else f" {dollars(spent)} of today's {dollars(self._cap)} is spent{assumed}."
        if not (call := self.model.latest_call):
            return Check("Model", "note", f"{self._name} has not been tried from here.{spending}")
        when = f"{call.ended_at:%Y-%m-%d %H:%M:%S} UTC"
        if call.failure is None:
            return Check("Model", "ok", f"{self._name} answered at {when}.{spending}")
        return Check("Model", "failed", f"{self._name} failed at {when}. {call.failure}{spending}")
