"""suite-file.md, from the pydantic models that check a suite file."""

import json
from collections.abc import Collection, Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from docs.reference.markdown import bounds, code, either, link, prose, split_default, table
from docs.reference.source import docstring, find
from memtrial.grading.field_type import FIELD_TYPES
from memtrial.plugins import FieldType
from memtrial.suite.config import AgentSettings, CollectorSettings, Delivery, PhoenixSettings, SuiteSettings
from memtrial_agents import Price
from memtrial_agents.callers.agent_types import AGENT_TYPES
from memtrial_agents.core.registry import SettingsRegistry
from memtrial_agents.models.base import MODEL_TYPES, ModelConfig

Model = type[BaseModel]

HEADINGS: dict[Model, str] = {
    FieldType: "Fields",
    AgentSettings: "Agents",
    Delivery: "Memory",
    ModelConfig: "Model",
    Price: "Price",
    PhoenixSettings: "Phoenix",
    CollectorSettings: "Collector",
}
TYPE_NAMES = {str: "text", int: "whole number", float: "number", bool: "`true` or `false`"}

INTRODUCTION = """\
A suite is a TOML file, usually `memtrial.toml`. [Write a suite](suite.md) shows how to make one, and this page lists
every setting. memtrial refuses a setting that it does not know. Where a setting holds a secret, write `env:NAME` or
`ssm:/path`, and memtrial reads the secret from that environment variable or AWS parameter."""

FIELDS = """\
Each entry of `[fields]` names one value that is graded in a reply. Write it as a table, or with a shorthand:

```toml
[fields]
refund = { type = "number", tolerance = 0.01 }
urgent = "boolean"          # short for { type = "boolean" }
decision = ["link", "new"]  # short for { type = "text", values = ["link", "new"] }
```

Every field takes these settings, and those of its type. A [plug-in](agents.md#plug-ins) can add types."""

AGENTS = """\
Each agent has a table `[agents.NAME]`. [Connect an agent](agents.md) has an example of each type, and a
[plug-in](agents.md#plug-ins) can add types. Every agent takes these settings, and those of its type."""

MEMORY = """\
`[memory]` says how the memory reaches the agents. `[agents.NAME.memory]` takes the same settings, and overrides them
for one agent. See [Choose memories](memories.md)."""

MODEL = """\
`[model]` names a model for work other than grading, such as rewording a sentence or answering in the chat. Every
model takes these settings, and those of its type."""


def all_settings() -> Iterator[tuple[Model, str]]:
    """Each setting that needs a description, with the class that holds it."""
    types = [each for registry in (FIELD_TYPES, AGENT_TYPES, MODEL_TYPES) for each in _built_in(registry).values()]
    models: list[Model] = [SuiteSettings, *HEADINGS, *types]
    for model in models:
        yield from ((model, name) for name in _writable(model))


def description(model: Model, name: str) -> str:
    return docstring(find(f"{model.__module__}.{model.__name__}.{name}"))


def blocks() -> Iterator[str]:
    yield INTRODUCTION
    yield from ("## Top level", _table(_rows(SuiteSettings)))
    yield from ("## Fields", FIELDS, *_types("field", FIELD_TYPES, FieldType))
    yield from ("## Agents", AGENTS, *_types("agent", AGENT_TYPES, AgentSettings))
    yield from ("## Memory", MEMORY, _table(_rows(Delivery)))
    yield from ("## Model", MODEL, *_types("model", MODEL_TYPES, ModelConfig))
    yield "## Price"
    yield "An agent's or a model's `price` is in US dollars for a million tokens: `price = { input = 3, output = 15 }`."
    yield _table(_rows(Price))
    yield "## Phoenix"
    yield "`[phoenix]` names a Phoenix server that each trial is [published to](ci.md#send-traces)."
    yield _table(_rows(PhoenixSettings))
    yield "## Collector"
    yield "`[collector]` names an OTLP collector that each trial's traces are [sent to](ci.md#send-traces), over HTTP."
    yield _table(_rows(CollectorSettings))


def _built_in(registry: SettingsRegistry[Any]) -> dict[str, Model]:
    return {name: registry[name] for name in sorted(registry) if registry.is_built_in(name)}


def _types(noun: str, registry: SettingsRegistry[Any], shared: Model) -> Iterator[str]:
    """The settings that all types share, and then a section for each type."""
    types = _built_in(registry)
    choices = either(link(_toml(name), f"The {name} {noun}") for name in types)
    default = _toml(registry.default) if registry.default else "required"
    yield _table([("`type`", choices, default, f"The type of {noun}."), *_rows(shared)])
    for name, model in types.items():
        yield f"### The `{name}` {noun}"
        yield prose(docstring(find(f"{model.__module__}.{model.__name__}")))
        given = set(shared.model_fields)
        if noun == "agent" and issubclass(model, ModelConfig):
            given |= set(MODEL_TYPES[name].model_fields)
            own_type = link(f"the `{name}` model", f"The {name} model")
            yield f"It takes the settings of {link('every model', 'Model')}, those of {own_type}, and these:"
        yield _table(_rows(model, given)) or "It has no settings of its own."


def _writable(model: Model) -> list[str]:
    """memtrial fills in a field's `name` and `digest`, and an agent's `config`. `type` gets a row of its own."""
    left_out = {"type", "config", *(["name", "digest"] if issubclass(model, FieldType) else [])}
    return [name for name in model.model_fields if name not in left_out]


def _table(rows: list[tuple[str, ...]]) -> str:
    return table(("Setting", "Value", "Default", "Meaning"), rows)


def _rows(model: Model, given: Collection[str] = ()) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name in (name for name in _writable(model) if name not in given):
        field = model.model_fields[name]
        meaning, default_in_words = split_default(prose(description(model, name)))
        default = default_in_words or _default(field)
        rows.append((code(name), _type_name(field.annotation) + _bounds(field), default, meaning))
    return sorted(rows, key=lambda row: row[2] != "required")


def _type_name(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _type_name(arguments[0])
    if origin in (Union, UnionType):
        return either(_type_name(each) for each in arguments if each is not NoneType)
    if origin is Literal:
        return either(map(_toml, arguments))
    if origin in (list, tuple):
        return f"list of {_type_name(arguments[0])}"
    if origin is dict:
        return "table" if arguments[1] is Any else f"table of {_type_name(arguments[1])}, by name"
    if annotation in HEADINGS:
        return link(HEADINGS[annotation].lower(), HEADINGS[annotation])
    return TYPE_NAMES[annotation]


def _bounds(field: FieldInfo) -> str:
    limits = {
        name: getattr(each, name) for each in field.metadata for name in ("ge", "le", "gt") if hasattr(each, name)
    }
    return bounds(limits.get("ge"), limits.get("le"), limits.get("gt"))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    is_empty = field.default in (None, "", ()) or isinstance(field.default, Mapping | BaseModel)
    return "" if is_empty else _toml(field.default)


def _toml(value: object) -> str:
    return code(json.dumps(value))
