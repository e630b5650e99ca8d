"""The one door through which memtrial's other packages reach the engine's private parts. It is no public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from memtrial_memory.audit.tables import REBUILT, UNEXPORTED, namespaced_tables
from memtrial_memory.beliefs import decisions, episodes, lifecycle
from memtrial_memory.beliefs.claims import DEFAULT_CONFIDENCE, EvidenceInput, split_key
from memtrial_memory.beliefs.owners import SeveralOwnersError
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.clock import DAY, FOREVER, from_micros, now_micros, parse_moment
from memtrial_memory.db import Row, Transaction
from memtrial_memory.db.base import ForbiddenError, TimedOutError, Writability
from memtrial_memory.embedders import LOCAL_EMBEDDERS, embedder_named
from memtrial_memory.entries import TOMBSTONE, has_derived_key, listed_entries, render
from memtrial_memory.errors import advised, did_you_mean, excerpt, in_app, missing_extra, not_one_of
from memtrial_memory.hashing import content_hash
from memtrial_memory.learning.judge import Finding
from memtrial_memory.log.changes import Change, lock_head
from memtrial_memory.log.namespace import Namespace, acting_as, current_user, new_id, storable
from memtrial_memory.log.texts import checked, find_text_id, store_texts
from memtrial_memory.log.users import user_of
from memtrial_memory.moved import MovedModules
from memtrial_memory.queries import browsing, forecasts, surroundings, timeline
from memtrial_memory.queries.explain import log, reasons_of
from memtrial_memory.queries.graph import graph
from memtrial_memory.queries.listing import checked_limit
from memtrial_memory.queries.pages import Page, Window, count_up_to, search_clause, searched_words
from memtrial_memory.queries.tasks import find_tasks, read_task
from memtrial_memory.queries.users import list_users
from memtrial_memory.recall.language import checked_language
from memtrial_memory.releases.release import preview_release, release
from memtrial_memory.releases.snapshot import present_version, store_derived, store_remainder, store_snapshot
from memtrial_memory.tokens import tokenize
from memtrial_memory.versions import LIVE, LIVE_IS_UNSET
from memtrial_memory.versions.delivery import Selector, source_matches
from memtrial_memory.versions.diff import EntryChange, diff_entries, diff_versions, pair_by_identity, same_but_for_ids
from memtrial_memory.versions.spans import Spans
from memtrial_memory.versions.storage import EntryRows, compact_versions

if TYPE_CHECKING:
    from memtrial_memory.effects.browsing import (
        ActionFilter,
        ActionState,
        WaitingFor,
        action_names,
        find_actions,
        latest_change,
        read_queue,
        read_state,
        read_states,
    )
    from memtrial_memory.effects.calls import as_result
    from memtrial_memory.effects.recovery import ARGUMENT, Situation, choose
    from memtrial_memory.versions.markdown import parse_markdown
else:
    # These load OpenTelemetry and a Markdown parser, which most callers never need.
    _ON_FIRST_USE = {
        **dict.fromkeys(("ActionFilter", "ActionState", "WaitingFor", "action_names"), "effects.browsing"),
        **dict.fromkeys(
            ("find_actions", "latest_change", "read_queue", "read_state", "read_states"), "effects.browsing"
        ),
        "as_result": "effects.calls",
        **dict.fromkeys(("ARGUMENT", "Situation", "choose"), "effects.recovery"),
        "parse_markdown": "versions.markdown",
    }

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"memtrial_memory.{_ON_FIRST_USE[name]}"), name)
