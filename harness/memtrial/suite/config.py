"""The settings of a suite file, and their validation."""

from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import AfterValidator, BeforeValidator, SerializeAsAny, model_validator

from memtrial.files.text import code_page
from memtrial.grading.field_type import FIELD_TYPES, FieldType
from memtrial_agents.callers.agent_types import AGENT_TYPES, AgentConfig
from memtrial_agents.core.config import (
    CommandLine,
    Price,
    SecretReference,
    Settings,
    ValuesOrReferences,
    WebAddress,
    newer,
)
from memtrial_agents.models.base import MODEL_TYPES, ModelConfig

MOST_FIELDS = 60  # a run's wrong fields are the bits of one database integer

EVIDENCE = "evidence"
FILE_SETTINGS = ("workspace", "file", "include", "prepare", "restore", "home_files")


def _several(value: object) -> object:
    return (value,) if isinstance(value, str) else value


def _inner_path(text: str) -> str:
    path = PurePosixPath(text.removeprefix("~/"))
    if path.is_absolute() or not path.parts or {"..", ".git"}.intersection(path.parts):
        raise ValueError('write a path that starts from the folder and stays in it, such as "docs/AGENTS.md"')
    return str(path)


Names = Annotated[tuple[str, ...], BeforeValidator(_several)]
InnerPath = Annotated[str, AfterValidator(_inner_path)]
Encoding = Annotated[str, AfterValidator(code_page)]
AnyField = Annotated[SerializeAsAny[FieldType], BeforeValidator(FIELD_TYPES.validate)]
AnyAgentConfig = Annotated[SerializeAsAny[AgentConfig], BeforeValidator(lambda table: _agent_config(table))]
AnyModelConfig = Annotated[SerializeAsAny[ModelConfig], BeforeValidator(MODEL_TYPES.validate)]


class Delivery(Settings):
    """How memory reaches an agent: the [memory] table."""

    delivery: Literal["block", "recall", "agent", "files"] = "block"
    """An agent gets all the text ("block"), the best entries ("recall"), a store ("agent") or a workspace ("files")."""
    top_k: int = pydantic.Field(5, ge=1)
    """With "recall", or a memory system: how many entries a case gets."""
    query: Names = ()
    """With "recall", or a memory system: the columns to search by. The default is all but the id."""
    always: Names = ()
    """With "recall": the files of a memory folder that every case gets whole."""
    scope: dict[str, str] = {}
    """For a name in entries' metadata, the column of the cases that it must equal."""
    embedder: str | None = None
    """With "recall": also search by meaning, with "hashed", "minilm" or "titan"."""
    workspace: str | None = newer(None, min_length=1)
    """With "files": the folder, git:REV or git:REV:PATH that each run copies. The default is the suite's folder."""
    file: InnerPath | None = newer(None)
    """With "files": where in the workspace a memory of one file goes. The default is the control's path."""
    include: Names = newer(())
    """With "files": patterns for what else is memory in a folder, besides CLAUDE.md, AGENTS.md and their kin."""
    prepare: CommandLine = newer([])
    """With "files": a command that installs what a copy needs, before the agent starts."""
    restore: Names = newer(())
    """With "files": patterns for files that are put back before the grading commands run."""
    home_files: Annotated[tuple[InnerPath, ...], BeforeValidator(_several)] = newer(())
    """With "files": what to copy from your home folder into each run's empty one, such as a login."""

    @property
    def as_files(self) -> bool:
        return self.delivery == "files"

    @property
    def agent_retrieves(self) -> bool:
        """Whether the agent searches a store of its own, so that memtrial cannot see what it gets."""
        return self.delivery == "agent"

    @property
    def in_effect(self) -> dict[str, Any]:
        """The settings that this kind of delivery reads."""
        return self.model_dump(mode="json", include=None if self.delivery == "recall" else {"delivery", "scope"})

    def query_for(self, columns: Mapping[str, str]) -> str | None:
        """What the memory is searched by for a case, if memtrial searches it."""
        return "\n".join(columns[name] for name in self.query) if self.delivery == "recall" else None

    @model_validator(mode="after")
    def _settings_fit_the_delivery(self) -> Self:
        if self.delivery == "agent" and self.scope:
            raise ValueError('scope does nothing with delivery = "agent": filter in the agent\'s own retrieval')
        if self.as_files and self.scope:
            raise ValueError('scope does nothing with delivery = "files": every run gets the whole of each file')
        return self


class AgentSettings(Settings):
    """What a trial needs to know of an agent of any type. The rest of its table is `config`."""

    config: AnyAgentConfig
    answer_key: str | None = None
    """The file of this agent's right answers. It can be the file of cases. Fields with `expect` need none."""
    sheet: str | None = None
    """The answer key's sheet, in a workbook."""
    version: Annotated[str, BeforeValidator(str)] | None = None
    """Any text that you change whenever the agent changes. It lets later trials reuse this agent's runs."""
    depends: Names | None = None
    """Patterns for all other files that the agent reads. Like `version`, it lets its runs be reused."""
    timeout: float = pydantic.Field(120, gt=0, le=86_400)
    """Seconds for one call. A call that takes longer counts as a wrong answer."""
    retries: int = pydantic.Field(3, ge=0, le=20)
    """How often a call is tried again after a fault in transport."""
    concurrency: int | None = pydantic.Field(None, ge=1, le=1000)
    """Calls at a time. The default is 8."""
    requests_per_minute: float | None = pydantic.Field(None, gt=0)
    """The most calls to start in a minute."""
    price: Price | None = None
    """What the agent's tokens cost. The default is its model's list price."""
    placebo: bool | None = None
    """Whether a harmed case is also run with filler sentences, to see if it is fragile. True for a model agent."""
    memory: Delivery = Delivery()
    """Settings that replace those of the suite's [memory], for this agent."""
    turns_column: Names = newer(())
    """It replaces the suite's, for this agent."""


class PhoenixSettings(Settings):
    """The Phoenix server that each trial is published to."""

    url: WebAddress
    """The address of its home page."""
    api_key: SecretReference | None = None
    """The API key, as env:NAME or ssm:/path. The default is PHOENIX_API_KEY."""
    project: str | None = None
    """The project in Phoenix that gets the traces."""


class CollectorSettings(Settings):
    """Any OTLP collector, over HTTP, that each trial's traces are sent to."""

    url: WebAddress
    """The collector's address."""
    headers: ValuesOrReferences = {}
    """Further HTTP headers."""


class SuiteSettings(Settings):
    name: str = pydantic.Field(min_length=1, max_length=200)
    """What reports call the suite. The default is its folder's name."""
    cases: str
    """The file of cases. Paths start from the suite file's folder."""
    sheet: str | None = None
    """The cases' sheet, in a workbook."""
    encoding: Encoding | None = None
    """The code page of files that are not Unicode, such as "cp1250". It covers cases, keys, prompts and memories."""
    id_column: str = "id"
    """The column that names each case."""
    date_column: str | None = None
    """The column of each case's date, for `memtrial lint`. A memory system gives a case only earlier history."""
    turns_column: Names = ()
    """For conversations: a column with a JSON list of the user's messages, or several columns of one message each."""
    history: str | None = None
    """The file of dated conversations from which a memory system builds each user's memory."""
    columns: dict[str, str] = {}
    """Maps a column name that memtrial or an agent expects to the name in your files, or to a path into one."""
    repetitions: int = pydantic.Field(5, ge=1, le=100, strict=True)
    """How often each case is run with each memory, before any confirmation."""
    groups: Names = ()
    """Columns to group the cases by. The expected values of a field with a vocabulary are always groups."""
    reuse_days: float = pydantic.Field(7, ge=0, le=36_500)
    """For how many days a stored run may be reused."""
    max_cost_rise: float = pydantic.Field(0.25, ge=0)
    """The rise in cost per correct answer, as a fraction, past which the report warns."""
    untested: Literal["warn", "block"] = "warn"
    """Whether a change that the trial could not test only changes the headline, or leaves the gate undecided."""
    fields: dict[str, AnyField] = pydantic.Field(min_length=1, max_length=MOST_FIELDS)
    """What is graded in a reply."""
    memory: Delivery = Delivery()
    """How memory reaches the agents."""
    agents: dict[str, AgentSettings] = pydantic.Field(min_length=1, max_length=50)
    """The agents that share the memory."""
    model: AnyModelConfig | None = None
    """A model for work other than grading, such as rewording a sentence or answering in the chat."""
    phoenix: PhoenixSettings | None = None
    """The Phoenix server to publish to."""
    collector: CollectorSettings | None = None
    """The OTLP collector to publish to."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, table: dict[str, Any]) -> dict[str, Any]:
        table = dict(table)
        agents = table["agents"].values() if isinstance(table.get("agents"), dict) else ()
        if any(isinstance(agent, dict) and agent.get("type") == "retrieval" for agent in agents):
            given = table.get("fields", {})
            table["fields"] = {EVIDENCE: "evidence", **given} if isinstance(given, dict) else given
        if isinstance(table.get("fields"), dict):
            table["fields"] = {name: _field_table(name, given) for name, given in table["fields"].items()}
        if isinstance(table.get("agents"), dict):
            table["agents"] = {name: _agent_table(given, table) for name, given in table["agents"].items()}
        return table


def _agent_config(table: Any) -> AgentConfig:
    config = AGENT_TYPES.validate(table)
    for name in type(config).model_fields.keys() & AgentSettings.model_fields.keys():
        if not AGENT_TYPES.is_built_in(config.type):
            raise ValueError(f'every agent has the setting "{name}", so the class of "{config.type}" needs another')
    return config


def _field_table(name: str, given: Any) -> Any:
    if isinstance(given, list | str):
        given = {"values" if isinstance(given, list) else "type": given}
    return {**given, "name": name} if isinstance(given, dict) else given


def _agent_table(given: Any, suite: Mapping[str, Any]) -> Any:
    if not isinstance(given, dict):
        return given
    common = {name: value for name, value in given.items() if name in AgentSettings.model_fields and name != "config"}
    if isinstance(suite.get("turns_column"), str | list):
        common.setdefault("turns_column", suite["turns_column"])
    if isinstance(shared_delivery := suite.get("memory"), dict) and isinstance(common.get("memory", {}), dict):
        common["memory"] = shared_delivery | common.get("memory", {})
    return {**common, "config": {name: value for name, value in given.items() if name not in common}}
