"""What talks to an agent or a model."""

from memtrial_agents.protocol import Reply, Request, ToolCall, Unavailable

__all__ = ["Reply", "Request", "ToolCall", "Unavailable"]
