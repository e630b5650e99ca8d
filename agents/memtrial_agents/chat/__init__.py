"""An agent whose whole memory is the engine."""

from memtrial_agents.chat.agent import LONGEST_CONVERSATION_NAME, LONGEST_MESSAGE, Chat
from memtrial_agents.chat.turns import Turn

__all__ = ["LONGEST_CONVERSATION_NAME", "LONGEST_MESSAGE", "Chat", "Turn"]
