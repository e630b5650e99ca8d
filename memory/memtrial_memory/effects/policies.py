"""What may be done without a person. Each change to a policy is a new version."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from memtrial_memory.beliefs.reading import Reader
from memtrial_memory.errors import InputError, NotFoundError, excerpt
from memtrial_memory.hashing import canonical_json
from memtrial_memory.log.changes import Change
from memtrial_memory.log.texts import checked

_UNIT = re.compile(r"\w[\w .-]{0,39}")
_LARGEST_AMOUNT = 2**63 - 1
_MOST_ATTEMPTS = 1000
_LATEST = "AND name = ? ORDER BY version DESC LIMIT 1"


@dataclass(frozen=True)
class Policy:
    """The rules for what actions of one name may do without a person's approval."""

    limits: Mapping[str, int] = field(default_factory=dict, hash=False)
    """The most that one action may do without approval, in its own units, such as {"cents": 50000}."""
    once_per: Sequence[str] = ()
    """Names of arguments, such as ["order"]. A second action with the same values waits for approval."""
    key_lifetime: timedelta = timedelta(hours=24)
    """How long the provider is sure to remember a key. With zero, nothing is ever resent."""
    max_attempts: int = 10
    """After this many, the action waits for a person."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "limits", checked_amounts(self.limits, "limit"))
        names = [self.once_per] if isinstance(self.once_per, str) else self.once_per
        object.__setattr__(self, "once_per", tuple(sorted({checked(name, "name in once_per") for name in names})))
        if not isinstance(self.key_lifetime, timedelta) or self.key_lifetime < timedelta(0):
            raise InputError(f"key_lifetime is a timedelta of zero or more, not {self.key_lifetime!r}.")
        if type(self.max_attempts) is not int or not 1 <= self.max_attempts <= _MOST_ATTEMPTS:
            raise InputError(f"max_attempts is from 1 to {_MOST_ATTEMPTS:,}, not {self.max_attempts!r}.")

    @property
    def summary(self) -> str:
        """Its rules, for a person."""
        parts = [f"up to {limit:,} {unit}" for unit, limit in self.limits.items()] or ["no limit"]
        parts += [f"once per {' and '.join(self.once_per)}"] if self.once_per else []
        hours = self.key_lifetime.total_seconds() / 3600
        return ", ".join([*parts, f"keys last {hours:g} h", f"at most {self.max_attempts} attempts"])


@dataclass(frozen=True)
class PolicyVersion:
    """A stored policy, with the name of the actions that it governs and its version number."""

    id: str
    name: str
    version: int
    policy: Policy


def checked_amounts(amounts: Mapping[str, int], what: str) -> dict[str, int]:
    if not isinstance(amounts, Mapping):
        raise InputError(f'Give each {what} with its unit, such as {{"cents": 30000}}.')
    for unit, amount in amounts.items():
        if not isinstance(unit, str) or not _UNIT.fullmatch(unit):
            raise InputError(f'"{excerpt(str(unit))}" cannot name a unit. Use a word such as "cents".')
        if type(amount) is not int or not 0 <= amount <= _LARGEST_AMOUNT:
            raise InputError(f"The {what} in {unit} is a whole number of 0 or more, not {excerpt(repr(amount))}.")
    return dict(sorted(amounts.items()))


def add_version(change: Change, name: str, policy: Policy) -> PolicyVersion:
    """Setting what is already set adds nothing, so a program can set its policies each time it starts."""
    latest = next(iter(read_policies(Reader.of(change), _LATEST, name)), None)
    if latest and latest.policy == policy:
        return latest
    version = latest.version + 1 if latest else 1
    rules = canonical_json({**vars(policy), "key_lifetime": policy.key_lifetime.total_seconds()})
    (id,) = change.insert("policies", {"name": name, "version": version, "rules": rules})
    return PolicyVersion(id, name, version, policy)


def current_policy(reader: Reader, name: str) -> PolicyVersion:
    for found in read_policies(reader, _LATEST, name):
        return found
    raise NotFoundError(
        f'No policy authorises "{excerpt(name)}" actions in this namespace. Set one with `memtrial actions policy`, '
        "which is `Actions.set_policy` in Python."
    )


def read_policies(reader: Reader, clause: str, *params: object) -> list[PolicyVersion]:
    sql = f"SELECT id, name, version, rules FROM policies WHERE namespace_id = ? {clause}"
    versions = []
    for id, name, version, stored in reader.tx.rows(sql, reader.namespace_id, *params):
        rules = json.loads(stored)
        rules["key_lifetime"] = timedelta(seconds=rules["key_lifetime"])
        versions.append(PolicyVersion(id, name, version, Policy(**rules)))
    return versions
