"""Finding all that an erasure must take: what was asked for, and what was derived from it."""

import json
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from memtrial_memory.beliefs.claims import metadata_json, split_key
from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.entries import Entry, is_derived_key
from memtrial_memory.errors import InputError
from memtrial_memory.log.texts import body_sql, checked, find_text_ids, from_json, read_texts
from memtrial_memory.log.users import NOBODY, SHARED, USER_ID, as_users, find_user, user_column, user_of
from memtrial_memory.recall.scopes import admits
from memtrial_memory.versions.storage import EntryRows

_CONTEXT_NAMES = Entry("", "").context.keys()
_Saying = tuple[str, str, str]
"""The ids of a key and a text, and a user."""
_SIDE_TEXTS = {
    "beliefs": "id, source_text_id",
    "evidence": "belief_id, text_id, source_text_id",
    "receipts": "action_id, request_text_id",
    "action_steps": "action_id, note_text_id, data_text_id",
}
_ADAPTERS_KEYS = ('["', "/memories/")
_ESCAPED = re.compile(r"(?:\\u[0-9a-fA-F]{4})+")


class Phrase:
    """Matches whatever the case, spacing or Unicode form, and inside JSON."""

    def __init__(self, words: str) -> None:
        self._spellings = {_folded(words), _folded(json.dumps(words.strip(), ensure_ascii=False)[1:-1])}

    def is_in(self, text: str) -> bool:
        folded = _folded(text)
        if "\\" in folded:  # JSON writes a line break as two characters, and may write é as six
            unescaped = _ESCAPED.sub(lambda found: json.loads(f'"{found[0]}"'), text)
            folded += " " + _folded(unescaped.replace("\\n", " ").replace("\\t", " ").replace("\\r", " "))
        return any(spelling in folded for spelling in self._spellings)

    def is_in_stored(self, body: str) -> bool:
        """As `is_in`, without the names that memtrial itself gives to the parts of an entry's context."""
        if not self.is_in(body):
            return False
        if body.startswith('{"after": '):
            try:
                context = json.loads(body)
            except ValueError:
                return True
            if context.keys() - {"erased"} == _CONTEXT_NAMES:
                return any(self.is_in(json.dumps(context[name], ensure_ascii=False)) for name in _CONTEXT_NAMES)
        return True


@dataclass(frozen=True)
class EraseRequest:
    """What to erase: anything that one of these names."""

    ids: tuple[str, ...] = ()
    key: str | None = None
    containing: str | None = None
    where: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        for given, what in ((self.key, "key to erase"), (self.containing, "phrase to erase")):
            if given is not None:
                checked(given, what)
        if not (self.ids or self.key or self.containing or metadata_json(self.where, "filter")):
            raise InputError(
                "Say what to erase: an id, a key, a phrase or some metadata. An empty filter erases nothing; "
                "to erase everything, use `memtrial memory erase --whole-namespace` or `Memory.erase_namespace`."
            )

    def has(self, metadata: Mapping[str, str]) -> bool:
        return bool(self.where) and admits(metadata, self.where or {}, {})


class StoredEntry(NamedTuple):
    version_id: str
    ordinal: int
    key: str
    text_id: str
    context_id: str
    user: str = ""

    @property
    def belief_key(self) -> str:
        return split_key(self.key)[0]


@dataclass
class EraseTargets:
    phrase: Phrase | None
    texts: set[str] = field(default_factory=set)
    """Those that hold the phrase."""
    beliefs: set[str] = field(default_factory=set)
    decisions: set[str] = field(default_factory=set)
    actions: set[str] = field(default_factory=set)
    entries: list[StoredEntry] = field(default_factory=list)
    surroundings: list[StoredEntry] = field(default_factory=list)
    """Entries that stay, but have the phrase in a heading, a path or the text around them."""
    user_text_id: str | None = None
    """If a whole user is erased. Erasing nothing else of theirs must still take the id."""
    in_keys: Phrase | None = None
    """The phrase, even where only one user's copies of it go."""

    def is_revealing(self, key: str, user: str) -> bool:
        """Whether a key must go with its text. The adapters and `observe` make keys from a user's id or words."""
        is_users = bool(user) and (key.startswith(_ADAPTERS_KEYS) or f"@{user}@" in f"{key}@")
        return is_users or is_derived_key(key) or bool(self.in_keys and self.in_keys.is_in(key))


def find_targets(reader: Reader, request: EraseRequest) -> EraseTargets:
    phrase = Phrase(request.containing) if request.containing else None
    targets = EraseTargets(phrase, in_keys=phrase)
    if targets.phrase:
        bodies = reader.tx.stream(
            "SELECT id, body FROM texts WHERE namespace_id = ? AND body IS NOT NULL", reader.namespace_id
        )
        targets.texts = {id for id, body in bodies if targets.phrase.is_in_stored(body)}
    named = {reader.find(id, "beliefs", "decisions", "actions")[1] for id in request.ids}
    if reader.user:
        named |= _users_records(reader, request, named, targets)
    pairs = _find_beliefs(reader, request, named, targets)
    _find_entries(reader, request, pairs, targets)
    _find_decisions(reader, request, named, targets)
    if reader.user:  # another user may have the same text, so it goes only once nothing uses it
        return replace(
            targets, phrase=None, texts=set(), entries=[*targets.entries, *targets.surroundings], surroundings=[]
        )
    return targets


def _users_records(reader: Reader, request: EraseRequest, named: set[str], targets: EraseTargets) -> set[str]:
    """Checks what one user's view asks for. Returns the records with the phrase in their evidence or their steps."""
    as_users(request.where, reader.user)
    if shared := [each.id for each in reader.beliefs_by_id(list(named)) if not user_of(each.metadata)]:
        raise InputError(f"The belief {shared[0][:12]} is shared by all users, so one user's view cannot erase it.")
    found = set()
    for table, columns in _SIDE_TEXTS.items() if targets.texts else ():
        rows = reader.tx.stream(f"SELECT {columns} FROM {table} WHERE namespace_id = ?", reader.namespace_id)
        found |= {id for id, *texts in rows if not targets.texts.isdisjoint(texts)}
    ids = list(found)
    return reader.visible(ids) - {each.id for each in reader.beliefs_by_id(ids) if not user_of(each.metadata)}


def _find_beliefs(reader: Reader, request: EraseRequest, named: set[str], targets: EraseTargets) -> set[_Saying]:
    """Returns what each says, by which its copies in versions are known."""
    sql = f"""SELECT id, key_text_id, text_id, metadata_text_id, {body_sql("b", "metadata_text_id")}
              FROM beliefs b WHERE namespace_id = ? AND status <> 'erased'"""
    of_key = {belief.id for belief in reader.history(request.key)} if request.key else set()
    pair_of: dict[str, _Saying] = {}
    ids_of_pair: dict[_Saying, list[str]] = {}
    found = set()
    for id, key, text, metadata_id, body in reader.tx.stream(sql, reader.namespace_id):
        metadata = from_json(body) or {}
        pair_of[id] = (key or id, text, user_of(metadata))
        ids_of_pair.setdefault(pair_of[id], []).append(id)
        asked = id in named or id in of_key or request.has(metadata)
        if (asked or not targets.texts.isdisjoint((key, text, metadata_id))) and reader.user in ("", user_of(metadata)):
            found.add(id)
    while found:  # with each go the other generations that say the same, and what was derived from it
        found = {twin for id in found for twin in ids_of_pair[pair_of[id]]} - targets.beliefs
        targets.beliefs |= found
        found = {child for child in _children(reader, found) if child in pair_of} - targets.beliefs
    return {pair_of[id] for id in targets.beliefs}


def _find_entries(reader: Reader, request: EraseRequest, pairs: set[_Saying], targets: EraseTargets) -> None:
    tx, namespace_id = reader.tx, reader.namespace_id
    entries = [StoredEntry(*row) for row in EntryRows(tx, namespace_id).of_every_version()]
    erased_texts = {text for _, text, _ in pairs}
    key_ids = find_text_ids(tx, namespace_id, {entry.belief_key for entry in entries if entry.text_id in erased_texts})
    owned, users = set(), {}
    for id, body in read_texts(tx, namespace_id, {entry.context_id for entry in entries}).items():
        metadata = (from_json(body) or {}).get("metadata", {})
        users[id] = user_of(metadata)
        if request.has(metadata) or (targets.phrase and targets.phrase.is_in(json.dumps(metadata, ensure_ascii=False))):
            owned.add(id)  # without its metadata it would reach everyone, so the entry goes too
    owners = _owners_of_key(reader, request.key, {users[e.context_id] for e in entries if e.belief_key == request.key})
    for entry in (entry for entry in entries if reader.user in ("", users[entry.context_id])):
        user = users[entry.context_id]
        asked = (entry.belief_key == request.key and user in owners) or (
            targets.phrase and targets.phrase.is_in(entry.key)
        )
        if (
            asked
            or entry.text_id in targets.texts
            or entry.context_id in owned
            or (key_ids.get(entry.belief_key), entry.text_id, user) in pairs
        ):
            targets.entries.append(entry._replace(user=user))
        elif entry.context_id in targets.texts:
            targets.surroundings.append(entry._replace(user=user))


def _owners_of_key(reader: Reader, key: str | None, in_versions: set[str]) -> set[str]:
    """Whose entries go with a key: all, unless other users hold it too."""
    if not key or reader.user:
        return in_versions
    meant, everyone = reader.history(key), reader.of_key(key)
    return in_versions if len(meant) == len(everyone) else {user_of(belief.metadata) for belief in meant}


def _find_decisions(reader: Reader, request: EraseRequest, named: set[str], targets: EraseTargets) -> None:
    shown = (f"{entry.version_id}:{entry.ordinal}" for entry in (*targets.entries, *targets.surroundings))
    tainted = named | _children(reader, [*targets.beliefs, *shown])
    actions = reader.tx.rows(
        "SELECT id, decision_id, arguments_text_id FROM actions WHERE namespace_id = ?", reader.namespace_id
    )
    acted = {decision for id, decision, arguments in actions if id in named or arguments in targets.texts}
    is_whole_user = list(request.where or ()) == [USER_ID]
    asked = find_user(reader.tx, reader.namespace_id, user_of(request.where)) if is_whole_user else None
    targets.user_text_id = None if asked in (SHARED, NOBODY) else asked
    sql = f"""SELECT id, {user_column(reader.tx)}, text_id, inputs_text_id, output_text_id FROM decisions
              WHERE namespace_id = ?"""
    for id, user, *texts in reader.tx.rows(sql, reader.namespace_id):
        matches = id in acted or (user and user == asked) or not targets.texts.isdisjoint((user, *texts))
        if id in tainted or (matches and (not reader.user or user == reader.user_text_id)):
            targets.decisions.add(id)
    targets.actions = {id for id, decision, _ in actions if decision in targets.decisions}


def _children(reader: Reader, parents: Iterable[str]) -> set[str]:
    sql = "SELECT namespace_id, child_id FROM links WHERE parent_id IN (...)"  # namespaces can share a version's id
    rows = reader.tx.rows_in(sql, among=list(parents))
    return {child for namespace_id, child in rows if namespace_id == reader.namespace_id}


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
