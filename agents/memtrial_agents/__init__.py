"""What talks to an agent or a model."""

from memtrial_agents.protocol import Refused, Reply, Request, ToolCall, Unavailable

__all__ = ["Refused", "Reply", "Request", "ToolCall", "Unavailable"]
