"""Chat models behind one small interface."""

from memtrial_agents.models.base import Tool as Tool  # a pickle from 0.1.0 looks for it here
