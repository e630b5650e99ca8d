"""Where a stored trial's files are now. A checkout is moved or copied with its store, and CI restores one anywhere."""

import os
from pathlib import Path

from memtrial.trials.head import Invocation
from memtrial_memory import Memory


def suite_path(memory: Memory, invocation: Invocation) -> Path:
    """As it was recorded, if it is nowhere to be found."""
    recorded, store = Path(invocation.suite_path), Path(memory.namespace.database.location)
    beside_store = store.parent.parent / recorded.name
    from_here = Path(os.path.normpath(Path.cwd() / os.path.relpath(recorded, invocation.working_folder)))
    is_copy = (recorded.parent / store.parent.name / store.name).exists()
    places = [recorded, from_here]
    if store.parent.name == ".memtrial":
        places.insert(0 if is_copy else 1, beside_store)
    return next((place for place in places if place.is_file()), recorded)


def working_folder(memory: Memory, invocation: Invocation) -> Path:
    """Where the memories' paths start from. It moves with the suite."""
    from_suite = os.path.relpath(invocation.working_folder, Path(invocation.suite_path).parent)
    return Path(os.path.normpath(suite_path(memory, invocation).parent / from_suite))
