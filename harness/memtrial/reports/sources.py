"""Where in a memory an entry stands, in words."""

from memtrial_agents.workspace.memory_files import NOTES


def source_name(source: str) -> str:
    """A note's source is no file of the user's, and its text names the file that it is about."""
    return "a note on how the file is saved" if source == NOTES else source
