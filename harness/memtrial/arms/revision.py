"""How the suite file delivered memory at a git revision. A commit that lowers `top_k` is an edit too."""

import tomllib
from dataclasses import replace

from memtrial.files.text import Decoder, unfenced
from memtrial.sources import MemorySource
from memtrial.sources.system import SUFFIX
from memtrial.suite import Suite
from memtrial.suite.agents import Agent, with_columns_found
from memtrial.suite.config import Delivery
from memtrial_memory import InputError

Deliveries = dict[str, Delivery | None]
"""By agent. None stands for settings that cannot be run with the suite as it is now."""


def arm_deliveries(
    suite: Suite, control: MemorySource, treatment: MemorySource, warnings: list[str]
) -> tuple[Suite, Deliveries]:
    """The suite with the treatment's settings, and the control's where they differ from those."""
    old, new = (_deliveries_at(source, suite, warnings) for source in (control, treatment))
    agents = {name: delivered_as(agent, new.get(name)) for name, agent in suite.agents.items()}
    differing: Deliveries = {}
    for name, agent in suite.agents.items():
        before, after = old.get(name, agent.delivery), new.get(name, agent.delivery)
        if not (before and after):
            differing[name] = None
        elif _differ(before, after, control):
            differing[name] = before
    return replace(suite, agents=agents), differing


def _deliveries_at(source: MemorySource, suite: Suite, warnings: list[str]) -> Deliveries:
    """For a git:REV:PATH memory, the settings of each agent that has others now."""
    if not (isinstance(source, str) and source.startswith("git:")):
        return {}
    from memtrial.sources.git import read_beside

    if not (found := read_beside(source, suite.path)):
        return {}
    name, content = found
    deliveries: Deliveries = {}
    for agent in suite.agents.values():
        try:
            table = tomllib.loads(unfenced(Decoder(suite.settings.encoding).decode(content, name)))
            # An agent that has been added or renamed since keeps its own settings, over the shared ones of that time.
            own = table.get("agents", {}).get(agent.name, {"memory": _own_settings(agent, suite)})
            written = table.get("memory", {}) | own.get("memory", {})
            delivery = with_columns_found(Delivery.model_validate(written), suite.cases)
            for kind in ("agent", "files"):
                if (delivery.delivery == kind) != (agent.delivery.delivery == kind):
                    raise InputError(f'An agent cannot run with and without delivery = "{kind}" in one trial.')
        except (InputError, ValueError, TypeError, AttributeError) as error:
            why = str(error) if isinstance(error, InputError) else "They are not valid."
            warnings.append(f"{name}: the [memory] settings of {agent.name} cannot be used. {why}")
            deliveries[agent.name] = None
        else:
            if _differ(delivery, agent.delivery, source):
                deliveries[agent.name] = delivery
    return deliveries


def _differ(one: Delivery, other: Delivery, source: MemorySource) -> bool:
    """A system is searched, whatever `delivery` says."""
    is_searched_otherwise = str(source).endswith(SUFFIX) and (one.top_k, one.query) != (other.top_k, other.query)
    return is_searched_otherwise or one.in_effect != other.in_effect


def delivered_as(agent: Agent, delivery: Delivery | None) -> Agent:
    return replace(agent, settings=agent.settings.model_copy(update={"memory": delivery})) if delivery else agent


def _own_settings(agent: Agent, suite: Suite) -> dict[str, object]:
    shared = suite.settings.memory.model_dump()
    own = suite.settings.agents[agent.name].memory.model_dump()
    return {name: value for name, value in own.items() if value != shared.get(name)}
