"""The base classes with which another package adds a type of agent, field or memory system, or a format of memory."""

from memtrial.grading.field_type import FieldType
from memtrial.sources.items import MemoryItem
from memtrial.sources.memory_format import MemoryFile, MemoryFormat
from memtrial_agents.callers.agent_types import AgentType
from memtrial_agents.systems.base import MemorySystem

__all__ = ["AgentType", "FieldType", "MemoryFile", "MemoryFormat", "MemoryItem", "MemorySystem"]
