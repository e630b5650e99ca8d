"""The check of a retrieval agent: whether a system's hits came from the messages that hold the answer."""

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from memtrial.files.cells import as_text
from memtrial.files.ids import whole_number
from memtrial.files.nested import nested_value
from memtrial.grading.checks.base import Check, Graded, texts_of
from memtrial.grading.transcript import Turn
from memtrial.grading.values import Checked, Value


class EvidenceField(Check):
    """Every message id in the key's cell is among the sources of the hits. A `retrieval` agent has it by itself."""

    path: str | None = None
    """Where the reply lists the ids. The default is "evidence"."""
    optional: bool = True
    """An empty cell in the key leaves the case ungraded."""

    default_path: ClassVar[str | None] = "evidence"

    def read_whole_cell(self, cell: str) -> Sequence[Value]:
        return [ids] if (ids := message_ids(cell)) else []

    def check(self, found: Sequence[Any], accepted: Sequence[Value], turn: Turn, run: Graded) -> Checked:
        wanted, given = accepted[0] or (), set(texts_of(found))
        missing = [id for id in wanted if id not in given]
        covered = f"{len(wanted) - len(missing)} of {len(wanted)}"
        return Checked(not missing, f"{covered}, without {', '.join(missing)}" if missing else covered)

    def show_expected(self, accepted: Sequence[Value]) -> str:
        return f"hits from {', '.join(accepted[0] or ())}"


def message_ids(cell: str) -> tuple[str, ...]:
    members = nested_value(cell)
    ids = map(as_text, members) if isinstance(members, list) else re.split(r"[,;\s]+", cell)
    return tuple(dict.fromkeys(whole_number(id) for id in ids if id and id != "*"))
