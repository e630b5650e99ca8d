"""What a file's name says about whether it is memory."""

from pathlib import PurePath

from memtrial.sources.memory_format import MARKDOWN_SUFFIXES

# Hidden files hold settings and secrets, but for these, which coding agents read as memory.
_HIDDEN_MEMORY = (
    (".claude", "CLAUDE.md"),
    (".claude", "rules"),
    (".cursor", "rules"),
    (".github", "copilot-instructions.md"),
    (".github", "instructions"),
    (".clinerules",),
    (".cursorrules",),
    (".windsurfrules",),
)
# In these only the Markdown is memory. Scripts and their settings lie beside it.
_HIDDEN_MARKDOWN = (
    *((".claude", folder) for folder in ("skills", "agent-memory", "agents", "commands")),
    *((tool, "skills") for tool in (".agents", ".cursor", ".github")),
)
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "node_modules")
_HOUSEKEEPING = (
    *(".git", ".gitignore", ".gitattributes", ".gitkeep", ".keep", ".hg", ".svn", ".editorconfig", ".ds_store"),
    *(".memtrial", ".venv", ".tox", ".idea", ".vscode", ".obsidian", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
)
_BACKUPS = ("~", ".bak", ".orig", ".rej", ".swp", ".tmp")


def is_hidden(parts: tuple[str, ...], is_folder: bool = False) -> bool:
    """Whether a path is hidden, and is neither memory nor a folder on the way to some."""
    may_be_markdown = is_folder or PurePath(*parts).suffix.lower() in MARKDOWN_SUFFIXES
    memory = (*_HIDDEN_MEMORY, *(_HIDDEN_MARKDOWN if may_be_markdown else ()))
    return any(
        part.startswith(".") and not any(parts[at : at + len(known)] == known[: len(parts) - at] for known in memory)
        for at, part in enumerate(parts)
    )


def is_clutter(name: str) -> bool:
    """What editors, systems and tools leave in a folder."""
    lower = name.lower()
    return lower in (*_CLUTTER, *_HOUSEKEEPING) or name.startswith(("~$", "._", ".~lock.")) or lower.endswith(_BACKUPS)


def is_claude_file(path: PurePath) -> bool:
    """CLAUDE.md, a relative such as CLAUDE.local.md, or a rule."""
    return (path.name.startswith("CLAUDE") and path.suffix.lower() == ".md") or "/.claude/rules/" in path.as_posix()
