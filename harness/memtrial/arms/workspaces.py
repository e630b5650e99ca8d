"""Where the two memories of a trial go in a coding agent's workspace, and what the workspace must not show."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from memtrial.grading.checks.tests import CommandField, FunctionField
from memtrial.sources import LoadedMemory
from memtrial.suite import Suite
from memtrial.suite.agents import Agent, check_files
from memtrial.wording import listed
from memtrial_agents.callers.adapters.command import CommandConfig
from memtrial_agents.core.command_line import SUITE, suite_files
from memtrial_agents.core.git import run_git
from memtrial_agents.workspace.memory_files import NOTES, FileContent, files_of
from memtrial_agents.workspace.source import Source, git
from memtrial_agents.workspace.spec import GradingCommand, WorkspaceSpec, is_instruction_file
from memtrial_memory import InputError
from memtrial_memory.internal import excerpt

_READ_OF_INSTRUCTIONS = 1_000_000


class Workspaces(NamedTuple):
    suite: Suite
    """Each of its agents with delivery = "files" now has a workspace."""
    warnings: Sequence[str] = ()
    unloaded: Sequence[str] = ()
    """The changes that no agent's program reads."""


def with_workspaces(
    suite: Suite,
    old: LoadedMemory,
    new: LoadedMemory,
    earlier: Mapping[str, Agent],
    store: str = "",
    rivals: Sequence[LoadedMemory] = (),
) -> Workspaces:
    """`store` is the location of the store, which may be a file in the workspace. So may an experiment's `rivals`."""
    agents, warnings, unloaded = dict(suite.agents), list[str](), list[set[str]]()
    for name, agent in suite.agents.items():
        if not agent.delivery.as_files:
            unloaded.append(set())
            continue
        folder, commit = _place(agent.delivery.workspace or ".", suite.path.parent)
        source = Source(suite.path.parent, folder, commit)
        was = earlier[name].workspace if name in earlier else None
        spec = WorkspaceSpec(
            folder,
            commit,
            was.file if was else _single_file(agent, source, old, new),
            suite.memory_files.include if suite.memory_files else (),
            was.hidden if was else sorted(set(_hidden(suite, source, (old, new, *rivals), store))),
            agent.delivery.prepare,
            agent.delivery.restore,
            agent.delivery.home_files,
            {
                each.name: GradingCommand(each.command, each.timeout)
                for each in agent.fields
                if isinstance(each, CommandField)
            },
        )
        copied = source.copied(spec)
        agents[name] = agent.with_workspace(replace(spec, digest=source.digest(copied)), suite.path.parent)
        before, after = (files_of(arm.version.entries, spec.file) for arm in (old, new))
        warnings += _left_behind(source, spec)
        warnings += _misplaced(suite, source, old, new)
        warnings += _not_in_the_copy(agent, suite.path.parent, {*copied, *before, *after})
        unread = _unloaded(agent, source, copied, before, after)
        for file, limit in _too_long(agent, before, after):
            warnings.append(f"{name}: Codex reads only the first {limit:,} bytes of {file}, which is longer.")
            if _is_edited_past(limit, *(arm.get(file, FileContent()).data for arm in (before, after))):
                unread.add(f"the end of {file}")
        unloaded.append(unread)
    parts = [f"{name}, which the agent's program does not load" for name in sorted(set.intersection(*unloaded))]
    return Workspaces(replace(suite, agents=agents), list(dict.fromkeys(warnings)), parts)


def _place(setting: str, suite_folder: Path) -> tuple[str, str]:
    """A folder from the suite's, and a commit if it is one."""
    if not setting.startswith("git:"):
        return os.path.expanduser(setting), ""  # noqa: PTH111
    revision, _, path = setting.removeprefix("git:").partition(":")
    folder = suite_folder / path
    if not folder.is_dir():
        raise InputError(f'memory.workspace: there is no folder "{path}". Paths start from the suite file.')
    top = git(folder, "rev-parse", "--show-cdup").decode().strip()
    found = run_git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    if found.returncode:
        raise InputError(
            f'memory.workspace: git has no commit "{excerpt(revision)}" here. If the clone is shallow, fetch it with '
            "`git fetch`, or in GitHub Actions give actions/checkout `fetch-depth: 0`."
        )
    return path or top or ".", found.stdout.decode().strip()


def _single_file(agent: Agent, source: Source, old: LoadedMemory, new: LoadedMemory) -> str:
    """Empty if the memories are folders."""
    kinds = [
        {(entry.metadata["file"] if entry.source == NOTES else entry.source) == "" for entry in arm.version.entries}
        for arm in (old, new)
    ]
    if True not in kinds[0] | kinds[1]:
        return ""
    if {True} in kinds and {False} in kinds:
        raise InputError(
            f'Of {old.label} and {new.label}, one is a file and the other a folder. With delivery = "files", name two '
            "files or two folders."
        )
    if agent.delivery.file:
        is_link = agent.delivery.file in source.files and source.files[agent.delivery.file].kind == "link"
        return (is_link and source.link_target(agent.delivery.file)) or agent.delivery.file
    paths = sorted((arm.path for arm in (old, new) if arm.path), key=lambda path: not is_instruction_file(path.name))
    inside = [name for path in paths[:1] if (name := _within(source, path))]
    named = [path.name for path in paths if is_instruction_file(path.name) or path.name in source.files]
    own = [name for name, file in source.files.items() if is_instruction_file(name) and file.kind != "link"]
    if found := inside or named or (own if len(own) == 1 else []):
        return found[0]
    raise InputError(
        f"agents.{agent.name}: say where in the workspace the memory goes, as with "
        f'file = "{next(iter(own), "AGENTS.md")}" in [memory].'
    )


def _hidden(suite: Suite, source: Source, arms: Sequence[LoadedMemory], store: str) -> Iterator[str]:
    """What holds the answers, the tests that are kept with the suite, or the other arm's memory."""
    folder, settings = suite.path.parent, suite.settings
    keys = [agent.answer_key for agent in settings.agents.values() if agent.answer_key]
    paths = [suite.path, *(folder / name for name in (settings.cases, "accepted.csv", *keys))]
    paths += (Path(store + ending) for ending in ("", "-wal", "-shm", "-journal") if Path(store).is_absolute())
    commands = [field.command for field in settings.fields.values() if isinstance(field, CommandField)]
    paths += (folder / name for command in commands for name in suite_files(command))
    checks = [field for field in settings.fields.values() if isinstance(field, FunctionField)]
    paths += (check_files(field, folder)[0] for field in checks)
    paths += (arm.path for arm in arms if arm.path and (arm.path.is_file() or not _holds_code(arm.path, source, suite)))
    return filter(None, (_within(source, path) for path in paths))


def _holds_code(folder: Path, source: Source, suite: Suite) -> bool:
    """A folder of memory may be a part of the project too."""
    inner = f"{_within(source, folder)}/"
    own = (name.removeprefix(inner) for name in source.files if name.startswith(inner))
    return any(name not in (suite.memory_files or ()) and not name.startswith(".") for name in own)


def _within(source: Source, path: Path) -> str:
    """Empty for what is not inside the workspace."""
    real = path.resolve()
    return real.relative_to(source.folder).as_posix() if source.folder in real.parents else ""


def _left_behind(source: Source, spec: WorkspaceSpec) -> Iterator[str]:
    links = [name for name, file in source.files.items() if file.kind == "link" and not source.link_target(name)]
    if links := [name for name in links if not spec.is_memory(name)]:
        yield f"The workspace's copies lack these links, which lead out of it: {listed(links)}."
    if submodules := [name for name, file in source.files.items() if file.kind == "submodule"]:
        yield f"The workspace's copies lack these submodules: {listed(submodules)}. Name a folder as the workspace."


def _misplaced(suite: Suite, source: Source, old: LoadedMemory, new: LoadedMemory) -> Iterator[str]:
    for path in (arm.path for arm in (old, new) if arm.path and arm.path.is_dir()):
        if (inner := _within(source, path)) and _holds_code(path, source, suite):
            yield (
                f"The instruction files of {inner} go at the top of the workspace, and replace all of its own. To keep "
                "them in their place, name the workspace's top folder as the memory, or one file."
            )


def _not_in_the_copy(agent: Agent, folder: Path, present: Collection[str]) -> Iterator[str]:
    """With any other delivery, a command starts in the suite's folder."""
    config = agent.settings.config
    for word in config.command[1:] if isinstance(config, CommandConfig) else ():
        if not os.path.isabs(word) and os.path.isfile(folder / word) and os.path.normpath(word) not in present:  # noqa: PTH113, PTH117
            yield f'{agent.name}: its command starts in the workspace, which has no {word}. Write "{SUITE}/{word}".'


def _too_long(agent: Agent, *arms: Mapping[str, FileContent]) -> list[tuple[str, int]]:
    config = agent.settings.config
    if not (isinstance(config, CommandConfig) and (limit := config.instruction_bytes)):
        return []
    loaded = ((name, arm[name]) for arm in arms for name in arm.keys() - config.unloaded_files(arm))
    return sorted({(name, limit) for name, file in loaded if len(file.data) > limit})


def _is_edited_past(limit: int, old: bytes, new: bytes) -> bool:
    """Whether a line that was added or removed ends past the limit. One that was only pushed there is tested."""
    for one, other in ((old, new), (new, old)):
        past = one[one.rfind(b"\n", 0, limit) + 1 :] if len(one) > limit else b""
        if set(past.splitlines()) - set(other.splitlines()):
            return True
    return False


def _unloaded(
    agent: Agent, source: Source, copied: Sequence[str], old: Mapping[str, FileContent], new: Mapping[str, FileContent]
) -> set[str]:
    """A file counts as loaded if another names it, or links to it."""
    changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name) and is_instruction_file(name)}
    kept = [name for name in copied if is_instruction_file(name)]
    suspects = set(changed)
    for arm in (old, new):
        suspects &= {*agent.settings.config.unloaded_files([*arm, *kept]), *(changed - arm.keys())}
    if not suspects:
        return set()
    texts = [(name, file.data + os.fsencode(file.link)) for arm in (old, new) for name, file in arm.items()]
    for name in kept:
        is_link = source.files[name].kind == "link"
        texts.append(
            (name, os.fsencode(source.files[name].content) if is_link else source.read(name, _READ_OF_INSTRUCTIONS))
        )
    return {
        name
        for name in suspects
        if not any(os.fsencode(Path(name).name) in text for other, text in texts if other != name)
    }
