"""All that decides what a run's workspace holds, and how it is graded. The names here are a stored format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from memtrial_agents.core.command_line import suite_files
from memtrial_agents.workspace.globs import glob_matcher

MARKDOWN_INSTRUCTIONS = tuple(
    f"{name}.md" for name in ("CLAUDE", "CLAUDE.local", "AGENTS", "AGENTS.override", "AGENT", "GEMINI", "QWEN")
)
INSTRUCTION_FILES = (
    *(f"**/{name}" for name in MARKDOWN_INSTRUCTIONS),
    *("**/.claude/rules", "**/.cursor/rules", "**/.windsurf/rules", "**/.roo/rules", ".kiro/steering"),
    *(".cursorrules", ".windsurfrules", "**/.clinerules", "**/.goosehints", "CONVENTIONS.md", ".junie/guidelines.md"),
    *(".github/copilot-instructions.md", ".github/instructions"),
)
is_instruction_file = glob_matcher(*INSTRUCTION_FILES)


@dataclass(frozen=True)
class MemoryFiles:
    """Which files of a folder are memory."""

    include: Sequence[str] = ()

    def __contains__(self, path: str) -> bool:
        return glob_matcher(*INSTRUCTION_FILES, *self.include)(path)


@dataclass(frozen=True)
class GradingCommand:
    words: Sequence[str]
    timeout: float


@dataclass(frozen=True)
class WorkspaceSpec:
    folder: str
    """From the suite's folder."""
    commit: str = ""
    """If set, the workspace is that folder as this commit has it."""
    file: str = ""
    """Where a memory that is a single file goes. Empty if the memory is a folder."""
    include: Sequence[str] = ()
    hidden: Sequence[str] = ()
    """The paths in it of the suite's own files."""
    prepare: Sequence[str] = ()
    restore: Sequence[str] = ()
    home_files: Sequence[str] = ()
    commands: Mapping[str, GradingCommand] = field(default_factory=dict)
    """By the name of the field."""
    digest: str = ""
    """Of every file that is copied."""

    @property
    def is_memory(self) -> Callable[[str], bool]:
        """Whether a path of the workspace is replaced by each arm's memory."""
        return self.file.__eq__ if self.file else MemoryFiles(self.include).__contains__

    @property
    def suite_files(self) -> list[str]:
        """Those that its commands run."""
        return suite_files([*self.prepare, *(word for command in self.commands.values() for word in command.words)])
