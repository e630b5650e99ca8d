"""What a trial hashes into its id and stores as JSON, written out name by name.

So a class can gain or rename an attribute without changing an id. Later releases must compute the same ids and read the
same JSON: a new setting is hashed and written only when it is set, and is read with a default. The tables of a suite
file go in under the file's own names, which are public.
"""

import json
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from pydantic import ConfigDict

from memtrial.grading.field_type import FIELD_TYPES, FieldType
from memtrial.sources.system import is_system
from memtrial.suite.agents import Agent
from memtrial.suite.config import AgentSettings, Delivery
from memtrial.trials.conclusion import Conclusion
from memtrial.trials.findings import GroupFinding, PlaceboFinding
from memtrial.trials.head import Invocation
from memtrial.trials.plan import Plan, TrialSettings
from memtrial.verdicts.rules import Rules
from memtrial.verdicts.words import Gate
from memtrial_agents.callers.agent_types import AGENT_TYPES, AgentType
from memtrial_agents.core.registry import S, SettingsRegistry, as_written
from memtrial_agents.models.base import Tool
from memtrial_agents.models.prompt import Prompt
from memtrial_agents.workspace.spec import GradingCommand, WorkspaceSpec
from memtrial_memory.internal import content_hash

_INVOCATION = (
    *("suite_path", "control_label", "treatment_label", "command", "exact_command", "fresh", "working_folder"),
    *("made", "cost", "seconds", "encoding", "adds", "probed"),
)
_CONCLUSION = ("gate", "why", "alarms", "suite_p", "threshold", "counts", "right", "finished", "stopped")
_CONCLUSION_IF_SET = ("untested", "accepted", "accepted_gaps", "probes", "groups", "placebos")
_EVERY_FIELD_HAS = {"values": None, "pattern": None, "tolerance": 0, "format": None}


class PlanHashes(NamedTuple):
    calls: str
    """Two plans with the same one ask their agents the same things, so replies to one serve the other."""
    grading: str
    """Of all that decides how the replies are judged."""


def plan_hashes(plan: Plan) -> PlanHashes:
    agents = sorted((name, agent.fingerprint, agent.settings.timeout) for name, agent in plan.agents.items())
    blocks = sorted((item.agent.name, item.case_hash, item.control.id, item.treatment.id) for item in plan.items)
    rules = (rules_data(plan.settings.rules), plan.settings.run_unaffected)
    fields = [list(map(hashed_field, agent.fields)) for agent in plan.agents.values()]
    keys = [(item.agent.name, item.case_hash, item.key.to_json()) for item in plan.items]
    chosen = {name: agent.uses_placebos for name, agent in plan.agents.items() if agent.settings.placebo is not None}
    placebos = [chosen] if chosen else []
    return PlanHashes(
        content_hash(plan.control.id, plan.treatment.id, rules, agents, blocks),
        content_hash(plan.name, _settings_data(plan.settings), fields, keys, *_when_set(plan).values(), *placebos),
    )


def rules_data(rules: Rules) -> dict[str, Any]:
    method = {} if rules.is_first_method else {"method": rules.method}
    treatments = {"treatments": rules.treatments} if rules.treatments > 1 else {}
    # The method comes last, where `has_first_method_trials` looks for it.
    return {"repetitions": rules.repetitions, "quick": rules.quick, "confirm": rules.confirm, **treatments, **method}


def write_plan(plan: Plan) -> str:
    """Its settings and agents. Its cases have tables of their own."""
    agents = list(map(_agent_data, plan.agents.values()))
    system = {"tests_a_system": True} if is_system(plan.treatment) else {}
    return json.dumps({"terms": _settings_data(plan.settings), "agents": agents, **_when_set(plan), **system})


def tests_a_system(stored_plan: str) -> bool:
    """Whether its treatment is a memory system. This spares reading the version, which may be large."""
    return "tests_a_system" in json.loads(stored_plan)


def read_settings(stored_plan: str) -> TrialSettings:
    data = json.loads(stored_plan)["terms"]
    rules = Rules(**({"method": 1} | data["rules"]))
    stored = (data[name] for name in ("strict", "run_unaffected", "all_agents", "all_cases", "max_cost_rise"))
    return replace(
        TrialSettings(rules, *stored), untested=data.get("untested", "warn"), groups=tuple(data.get("groups", ()))
    )


def read_ignored(stored_plan: str) -> tuple[str, ...]:
    return tuple(json.loads(stored_plan).get("ignored", ()))


def read_control_delivery(stored_plan: str) -> dict[str, Delivery | None]:
    stored = json.loads(stored_plan).get("control_delivery", {})
    return {agent: data and Delivery.model_validate(data) for agent, data in stored.items()}


def read_agents(stored_plan: str) -> dict[str, Agent]:
    return {data["name"]: _agent(data) for data in json.loads(stored_plan)["agents"]}


def write_invocation(invocation: Invocation) -> str:
    return json.dumps({name: value for name in _INVOCATION if (value := getattr(invocation, name)) is not None})


def read_invocation(stored: str) -> Invocation:
    return Invocation(**json.loads(stored))


def write_conclusion(conclusion: Conclusion) -> str:
    names = (*_CONCLUSION, *(name for name in _CONCLUSION_IF_SET if getattr(conclusion, name)))
    return json.dumps({name: getattr(conclusion, name) for name in names})


def read_conclusion(stored: str) -> Conclusion:
    data = json.loads(stored)
    pairs = {name: tuple(map(tuple, data.get(name, ()))) for name in ("accepted", "accepted_gaps")}
    data["untested"] = tuple(data.get("untested", ()))
    data["groups"] = tuple(map(GroupFinding.from_json, data.get("groups", ())))
    data["placebos"] = tuple(map(PlaceboFinding.from_json, data.get("placebos", ())))
    return Conclusion(**{**data, **pairs, "gate": Gate(data["gate"])})


def _settings_data(settings: TrialSettings) -> dict[str, Any]:
    return {
        "rules": rules_data(settings.rules),
        "strict": settings.strict,
        "run_unaffected": settings.run_unaffected,
        "all_agents": settings.all_agents,
        "all_cases": settings.all_cases,
        "max_cost_rise": settings.max_cost_rise,
        **({} if settings.untested == "warn" else {"untested": settings.untested}),
        **({"groups": settings.groups} if settings.groups else {}),
    }


def _when_set(plan: Plan) -> dict[str, Any]:
    return _delivery_data(plan) | ({"ignored": plan.ignored} if plan.ignored else {})


def _delivery_data(plan: Plan) -> dict[str, Any]:
    data = {agent: delivery and delivery.model_dump(mode="json") for agent, delivery in plan.control_delivery.items()}
    return {"control_delivery": data} if data else {}


def hashed_field(field: FieldType) -> object:
    settings, plugin = as_written(field, mode="json", exclude_defaults=True), FIELD_TYPES.digest(field.type)
    return (settings, plugin) if plugin else settings


def _field_data(field: FieldType) -> dict[str, Any]:
    return (_EVERY_FIELD_HAS if FIELD_TYPES.is_built_in(field.type) else {}) | as_written(field, mode="json")


def _agent_data(agent: Agent) -> dict[str, Any]:
    prompt, unset = agent.prompt, {"placebo"} if agent.settings.placebo is None else set()
    return {
        "name": agent.name,
        "settings": agent.settings.model_dump(mode="json", exclude=unset)
        | {"config": as_written(agent.settings.config, mode="json")},
        "fields": list(map(_field_data, agent.fields)),
        "prompt": prompt
        and {
            "before": prompt.before,
            "after": prompt.after,
            "schema": prompt.schema,
            "tools": [tool.to_data() for tool in prompt.tools],
        },
        "fingerprint": agent.fingerprint,
        **({"workspace": asdict(agent.workspace)} if agent.workspace else {}),
    }


def _agent(data: dict[str, Any]) -> Agent:
    config = _as_stored(data["settings"]["config"], AGENT_TYPES, _AbsentAgent)
    fields = tuple(_as_stored(field, FIELD_TYPES, _AbsentField) for field in data["fields"])
    if prompt := data["prompt"]:
        tools = tuple(Tool(tool["name"], tool["description"], tool["parameters"]) for tool in prompt["tools"])
        prompt = Prompt(prompt["before"], prompt["after"], prompt["schema"], tools)
    settings = AgentSettings.model_validate(data["settings"] | {"config": config})
    if workspace := data.get("workspace"):
        commands = {name: GradingCommand(**command) for name, command in workspace["commands"].items()}
        workspace = WorkspaceSpec(**workspace | {"commands": commands})
    return Agent(data["name"], settings, fields, prompt, data["fingerprint"], workspace)


def _as_stored(table: dict[str, Any], types: SettingsRegistry[S], stand_in: type[S]) -> S:
    """A trial can still be read where its plug-in is gone, broken, or takes other settings."""
    try:
        return types.validate(table)
    except ValueError:
        return stand_in.model_construct(**table)


class _AbsentAgent(AgentType):
    model_config = ConfigDict(extra="allow")


class _AbsentField(FieldType):
    model_config = ConfigDict(extra="allow")
