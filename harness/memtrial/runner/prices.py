"""What an agent's tokens cost."""

from memtrial.suite.config import AgentSettings
from memtrial_agents.core.attempt import Tokens
from memtrial_agents.core.prices import token_cost


def cost_of(settings: AgentSettings, tokens: Tokens, model: str | None = None) -> float | None:
    """US dollars at the suite's `price` for this agent, or else at the model's list price. None is unknown."""
    return token_cost(tokens, settings.price, *settings.config.priced_model(model))
