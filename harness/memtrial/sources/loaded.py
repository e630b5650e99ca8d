"""A memory that has been read, and how two of them differ in what was left out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from memtrial.sources.left_out import BYTES, GIT_IGNORES
from memtrial_memory import Version
from memtrial_memory.internal import excerpt, same_but_for_ids

_MOST_SHOWN = 20
_UUIDS = "the records' UUIDs"


@dataclass(frozen=True)
class LoadedMemory:
    version: Version
    label: str
    """The source as it was typed."""
    warnings: tuple[str, ...] = ()
    ignored: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """A digest of each part of its files that agents are not given, by a short description of the part."""
    incidental: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The same for what says nothing to an agent, such as line endings and records' time stamps."""
    stored: bool = field(default=False, repr=False, compare=False)
    """Whether it was given as a version. Nothing is then known of the files that it was read from."""
    path: Path | None = field(default=None, repr=False, compare=False)
    """For a workspace: the file or folder that it was read from, with its links followed."""


def ignored_parts(control: LoadedMemory, treatment: LoadedMemory) -> list[str]:
    """The left-out parts that differ between the two memories, and could matter to an agent."""
    if control.stored or treatment.stored:
        return []
    # No revision holds a file that git ignores, so such a file is no part of the edit.
    from_git = any(each.label.startswith("git:") for each in (control, treatment))
    parts = _differing(control.ignored, treatment.ignored)
    return [part for part in parts if not (from_git and part.endswith(GIT_IGNORES))]


def ignored_differences(control: LoadedMemory, treatment: LoadedMemory) -> list[str]:
    sentences = []
    for part in ignored_parts(control, treatment):
        how = "Added" if part not in control.ignored else "Changed" if part in treatment.ignored else "Removed"
        sentences.append(f"{how}, but left out of the memory and so not tested: {part}.")
    return sentences


def ignored_warnings(control: LoadedMemory, treatment: LoadedMemory) -> list[str]:
    """The first of `ignored_differences`, and what else tells apart two memories that count as the same."""
    if control.stored or treatment.stored:
        stored, other = (control, treatment) if control.stored else (treatment, control)
        unknown = f"{stored.label} is a stored version, so these left-out parts of {other.label} cannot be compared"
        warnings = [f"{unknown}: {_listed(list(other.ignored))}."] if other.ignored else []
        return warnings + [f"The two memories differ only in {_UUIDS}."] * (_UUIDS in treatment.incidental)
    differences = ignored_differences(control, treatment)
    warnings = differences[:_MOST_SHOWN]
    if more := len(differences) - len(warnings):
        warnings.append(f"The two memories differ in {more:,} more of their left-out parts.")
    if control.version == treatment.version and (parts := _differing(control.incidental, treatment.incidental)):
        same = "The two memories count as the same, though their files differ"
        if named := [part for part in parts if part != BYTES]:
            warnings.append(f"{same}. These were ignored: {_listed(named)}.")
        elif not differences:
            warnings.append(f"{same} in what makes no entry, such as spacing or quoting.")
    return warnings


def without_new_ids(control: LoadedMemory, treatment: LoadedMemory) -> LoadedMemory:
    """The treatment, with the control's version if all that changed is that a store drew new UUIDs for its records."""
    if treatment.stored or control.version == treatment.version:
        return treatment
    if not same_but_for_ids(control.version, treatment.version):
        return treatment
    incidental = {**treatment.incidental, _UUIDS: treatment.version.id}
    return replace(treatment, version=control.version, incidental=incidental)


def _differing(old: Mapping[str, str], new: Mapping[str, str]) -> list[str]:
    return sorted(part for part in old.keys() | new.keys() if old.get(part) != new.get(part))


def _listed(parts: list[str]) -> str:
    return excerpt("; ".join(parts), 400)
