"""A plan's settings as JSON. Later releases must read what this one writes."""

import json
from dataclasses import asdict
from typing import Any

from memtrial.grading.fields import Field
from memtrial.suite.agents import Agent
from memtrial.suite.config import AgentSettings
from memtrial.trials.plan import Plan, TrialSettings
from memtrial.verdicts.case import Rules
from memtrial_agents.models.base import Tool
from memtrial_agents.models.prompt import Prompt


def freeze(plan: Plan) -> str:
    agents = [
        {
            "name": agent.name,
            "settings": agent.settings.model_dump(mode="json"),
            "fields": [field.model_dump(mode="json") for field in agent.fields],
            "prompt": agent.prompt and asdict(agent.prompt),
            "fingerprint": agent.fingerprint,
        }
        for agent in plan.agents.values()
    ]
    return json.dumps({"terms": asdict(plan.terms), "agents": agents})


def thaw(frozen: str) -> tuple[TrialSettings, dict[str, Agent]]:
    data = json.loads(frozen)
    terms = TrialSettings(**{**data["terms"], "rules": Rules(**data["terms"]["rules"])})
    return terms, {agent["name"]: _agent(agent) for agent in data["agents"]}


def _agent(data: dict[str, Any]) -> Agent:
    prompt = data["prompt"]
    return Agent(
        data["name"],
        AgentSettings.model_validate(data["settings"]),
        tuple(map(Field.model_validate, data["fields"])),
        prompt and Prompt(**{**prompt, "tools": tuple(Tool(**tool) for tool in prompt["tools"])}),
        data["fingerprint"],
    )
