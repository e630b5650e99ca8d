"""All that is needed to call an agent, as plain data that can travel to another process."""

from dataclasses import dataclass
from pathlib import Path

from memtrial_agents.core.config import AgentConfig
from memtrial_agents.models.prompt import Prompt


@dataclass(frozen=True)
class AgentSpec:
    name: str
    config: AgentConfig
    folder: Path
    """Where the config's paths start from."""
    prompt: Prompt | None = None
    """For a model agent."""
    timeout: float = 120
    concurrency: int = 8
    retrieves_for_itself: bool = False
