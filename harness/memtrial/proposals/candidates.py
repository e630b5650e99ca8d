"""Edits to the treatment that might remove its harm, the gentlest first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from memtrial.causes.edits import Edit, Edits
from memtrial.causes.edits.frames import files_of, is_markdown, parsed_again
from memtrial.causes.probe import Subset
from memtrial.proposals.reword import Rewordings
from memtrial_memory import Version
from memtrial_memory.internal import has_derived_key

_MOST_MEMBERS_TRIED = 3


@dataclass(frozen=True)
class Candidate:
    name: str
    version: Version


def candidates(edits: Edits, causes: Sequence[Subset], rewordings: Rewordings) -> list[Candidate]:
    """`rewordings` are a model's, by name. Going back to the control is no proposal, so it is left out."""
    found: dict[str, Candidate] = {}
    for name, undone, rewritten in _ways(edits, causes, rewordings):
        version = _as_a_file_would_read(edits.version(edits.everything - undone, rewritten), edits.treatment)
        if version.id not in (edits.control.id, edits.treatment.id):
            found.setdefault(version.id, Candidate(name, version))
    return list(found.values())


def _ways(
    edits: Edits, causes: Sequence[Subset], rewordings: Rewordings
) -> Iterator[tuple[str, Subset, Mapping[int, str]]]:
    blamed: Subset = frozenset().union(*causes)
    # Changes that harm only together are made harmless by undoing any one of them.
    for member in range(1, min(max(map(len, causes)), _MOST_MEMBERS_TRIED) + 1):
        undone = frozenset(sorted(cause)[-min(member, len(cause))] for cause in causes)
        yield _undoing(edits, undone), undone, {}
    yield _undoing(edits, blamed), blamed, {}
    if reworded := [edit for edit in blamed if edits.is_prose(edit) and _is_reworded(edits.all[edit])]:
        yield "drop the sentence", blamed.difference(reworded), dict.fromkeys(reworded, "")
    for name, rewritten in rewordings.items():
        yield name, blamed.difference(rewritten), rewritten
    whole = (edits.of_change[change] for edit in blamed if (change := edits.all[edit].change) is not None)
    yield "revert the change", blamed.union(*whole), {}


def _is_reworded(edit: Edit) -> bool:
    """An entry that only moved, or whose metadata changed, has done nothing to be dropped for."""
    return edit.kind == "edited" and edit.before != edit.after


def _undoing(edits: Edits, undone: Subset) -> str:
    if not all(map(edits.is_prose, undone)):
        return "revert the change"
    kinds = {edits.all[edit].kind for edit in undone}
    verb = "drop" if kinds == {"added"} else "restore" if kinds == {"removed"} else "revert"
    return f"{verb} the sentence{'s' if len(undone) > 1 else ''}"


def _as_a_file_would_read(version: Version, treatment: Version) -> Version:
    """Parse each Markdown file again, so that the patched file and the proposal are one version with one id."""
    was, entries = files_of(treatment), []
    for source, group in groupby(version.entries, key=lambda entry: entry.source):
        own = list(group)
        entries += parsed_again(own) if all(map(has_derived_key, own)) and is_markdown(was.get(source, [])) else own
    return Version.of(entries)
