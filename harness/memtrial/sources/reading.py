"""A file or a folder, as entries."""

from pathlib import Path

from memtrial.files.text import decode
from memtrial.sources.trees import Tree
from memtrial_memory import Entry
from memtrial_memory.markdown import parse_markdown


def read_tree(tree: Tree, path: Path, source: str = "") -> tuple[list[Entry], list[str]]:
    """The entries at `path`, and warnings."""
    if tree.kind(tree.resolve(path)) != "folder":
        return parse_markdown(decode(tree.read(path), tree.name(path)), source), []
    names = sorted(name for name in tree.children(path) if not name.startswith("."))
    return [entry for name in names for entry in read_tree(tree, path / name, f"{source}/{name}".lstrip("/"))[0]], []
