"""Guessing how a project runs its tests."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from memtrial_agents.workspace.source import Source

_MOST_READ = 1_000_000
_PYTHON_TEST = re.compile(r"(^|/)(test_[^/]*|[^/]*_test)\.py$")
_NODE_INSTALLS = {
    "pnpm-lock.yaml": ("pnpm", "install", "--frozen-lockfile"),
    "yarn.lock": ("yarn", "install", "--frozen-lockfile"),
    "package-lock.json": ("npm", "ci"),
}
_BY_FILE = {
    "Cargo.toml": ("cargo", "test"),
    "go.mod": ("go", "test", "./..."),
    "gradlew": ("./gradlew", "test"),
    "pom.xml": ("mvn", "test"),
}


class TestCommand(NamedTuple):
    words: Sequence[str]
    prepare: Sequence[str] = ()


def find_test_command(source: Source) -> TestCommand | None:
    def text(name: str) -> bytes:
        return source.read(name, _MOST_READ) if name in source.files and source.files[name].kind == "file" else b""

    if re.search(rb'"test"\s*:\s*"(?!echo )', text("package.json")):  # `npm init` writes one that only complains
        install = next((words for lock, words in _NODE_INSTALLS.items() if lock in source.files), ("npm", "install"))
        return TestCommand((install[0], "test"), install)
    if re.search(rb"(?m)^test\s*:(?!=)", text("Makefile")):
        return TestCommand(("make", "test"))
    if words := next((words for name, words in _BY_FILE.items() if name in source.files), None):
        return TestCommand(words)
    if any(map(_PYTHON_TEST.search, source.files)):
        if "uv.lock" in source.files:
            return TestCommand(("uv", "run", "pytest"), ("uv", "sync"))
        return TestCommand(("python3", "-m", "pytest"))
    return None
