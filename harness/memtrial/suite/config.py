"""The settings of a suite file, and their validation."""

from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import BeforeValidator, model_validator

from memtrial.grading.fields import Field
from memtrial_agents.core.config import (
    AgentConfig,
    ModelConfig,
    Price,
    SecretReference,
    Settings,
    ValuesOrReferences,
    WebAddress,
)

MOST_FIELDS = 60  # a run's wrong fields are the bits of one database integer

Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]


class Delivery(Settings):
    """How memory reaches an agent: the [memory] table."""

    delivery: Literal["block", "recall", "agent"] = "block"
    top_k: int = pydantic.Field(5, ge=1)
    query: Names = ()
    """The columns to recall by. Empty is all but the id."""
    always: Names = ()
    scope: dict[str, str] = {}
    """For a name in entries' metadata, the column of the cases that it must equal."""
    embedder: str | None = None

    @model_validator(mode="after")
    def _settings_fit_the_delivery(self) -> Self:
        if self.delivery == "agent" and self.scope:
            raise ValueError('scope does nothing with delivery = "agent": filter in the agent\'s own retrieval')
        return self


class AgentSettings(Settings):
    """What a trial needs to know of an agent of any type. The rest of its table is `config`."""

    config: Annotated[AgentConfig, pydantic.Field(discriminator="type")]
    answer_key: str
    sheet: str | None = None
    version: Annotated[str, BeforeValidator(str)] | None = None
    depends: Names | None = None
    timeout: float = pydantic.Field(120, gt=0, le=86_400)
    retries: int = pydantic.Field(3, ge=0, le=20)
    concurrency: int | None = pydantic.Field(None, ge=1, le=1000)
    requests_per_minute: float | None = pydantic.Field(None, gt=0)
    price: Price | None = None
    memory: Delivery = Delivery()
    """The suite's [memory], under whatever the agent's own table of that name says."""


class PhoenixSettings(Settings):
    url: WebAddress
    api_key: SecretReference | None = None
    project: str | None = None


class CollectorSettings(Settings):
    """Any OTLP collector, over HTTP."""

    url: WebAddress
    headers: ValuesOrReferences = {}


class SuiteSettings(Settings):
    name: str = pydantic.Field(min_length=1, max_length=200)
    cases: str
    sheet: str | None = None
    id_column: str = "id"
    date_column: str | None = None
    columns: dict[str, str] = {}
    """For a name that memtrial uses, what the files call that column."""
    repetitions: int = pydantic.Field(5, ge=1, le=100, strict=True)
    reuse_days: float = pydantic.Field(7, ge=0, le=36_500)
    max_cost_rise: float = pydantic.Field(0.25, ge=0)
    """The rise in cost per correct answer, as a fraction, past which the report warns."""
    fields: dict[str, Field] = pydantic.Field(min_length=1, max_length=MOST_FIELDS)
    memory: Delivery = Delivery()
    agents: dict[str, AgentSettings] = pydantic.Field(min_length=1, max_length=50)
    model: Annotated[ModelConfig, pydantic.Field(discriminator="type")] | None = None
    """For work other than grading, such as rewording a sentence."""
    phoenix: PhoenixSettings | None = None
    collector: CollectorSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, table: dict[str, Any]) -> dict[str, Any]:
        table = dict(table)
        if isinstance(table.get("fields"), dict):
            table["fields"] = {name: _field_table(name, given) for name, given in table["fields"].items()}
        if isinstance(table.get("agents"), dict):
            shared = table.get("memory")
            table["agents"] = {name: _agent_table(given, shared) for name, given in table["agents"].items()}
        return table


def _field_table(name: str, given: Any) -> Any:
    if isinstance(given, list | str):
        given = {"values" if isinstance(given, list) else "type": given}
    return {**given, "name": name} if isinstance(given, dict) else given


def _agent_table(given: Any, shared_delivery: Any) -> Any:
    if not isinstance(given, dict):
        return given
    common = {name: value for name, value in given.items() if name in AgentSettings.model_fields and name != "config"}
    if isinstance(shared_delivery, dict) and isinstance(common.get("memory", {}), dict):
        common["memory"] = shared_delivery | common.get("memory", {})
    return {**common, "config": {name: value for name, value in given.items() if name not in common}}
