"""Versions and refs."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

import memtrial
from memtrial.cli.commands.memory.reading import diff_moments
from memtrial.cli.curating import memory_loader, named_encoding
from memtrial.cli.engine_commands import Result, memory_command, result_command
from memtrial.cli.options import MOMENT, encoding_option, limit_option, open_store, user_option
from memtrial.cli.output import echo, printable, say, short, table, warn, when

if TYPE_CHECKING:
    from memtrial.sources import LoadedMemory
    from memtrial_memory import Memory, Version
    from memtrial_memory.internal import EntryChange

_COLOURS = {"added": "green", "removed": "red"}
_ref_option = click.option("--ref", metavar="NAME", help="Point this ref at it.")
_reason_option = click.option("--reason", default="", help="For the ref's log.")


@memory_command("add", creates=True, per_user=False)
@click.argument("source", metavar="MEMORY")
@_ref_option
@_reason_option
@encoding_option
def add(memory: "Memory", source: str, ref: str | None, reason: str, encoding: str | None) -> Result:
    """Store a memory as a version, and print its id.

    MEMORY is none, a file, a folder, git:REV:PATH, a ref, a version id or now.
    """
    return _store(memory, source, ref, reason, encoding)


@memory_command("snapshot", per_user=False)
@_ref_option
@_reason_option
def snapshot(memory: "Memory", ref: str | None, reason: str) -> Result:
    """Store the current beliefs as a version, and print its id."""
    return _store(memory, "now", ref, reason, None)


@memory_command("set-ref", creates=True, per_user=False)
@click.argument("ref")
@click.argument("source", metavar="MEMORY")
@click.option("--expect", metavar="VERSION", help="Refuse if the ref is now at any other version.")
@_reason_option
@encoding_option
def set_ref(memory: "Memory", ref: str, source: str, expect: str | None, reason: str, encoding: str | None) -> Result:
    """Point a ref, other than live, at a memory."""
    return _store(memory, source, ref, reason, encoding, expect and memory.versions.resolve(expect))


@memory_command("refs", per_user=False)
def refs(memory: "Memory") -> Result:
    """List the refs."""
    found = memory.versions.refs()
    return Result(found, lambda: table(["Ref", "Version"], found.items(), "No ref is set."))


@result_command("show")
@click.argument("source", metavar="MEMORY")
@click.option("--entries", is_flag=True, help="List its entries with their keys.")
@encoding_option
def show(source: str, entries: bool, encoding: str | None, **where: Any) -> Result:
    """Print a memory as an agent is given it."""
    version = _look_up(source, encoding, where)
    rows = (
        (entry.key, " > ".join(filter(None, (entry.source, *entry.headings))), entry.text) for entry in version.entries
    )
    if entries:
        return Result(version, lambda: table(["Key", "Under", "Text"], rows, "It has no entries."))
    return Result(version, lambda: echo(printable(version.text), nl=False))


@result_command("diff")
@click.argument("sources", metavar="[OLD NEW]", nargs=-1)
@click.option("--since", type=MOMENT, help="Compare the beliefs at this time with now, in place of two memories.")
@click.option("--until", type=MOMENT, help="With --since: the second moment.")
@user_option
@encoding_option
def diff(sources: tuple[str, ...], since: datetime | None, until: datetime | None, **where: Any) -> Result:
    """Compare two memories, or the beliefs at two moments."""
    from memtrial.sources import ignored_warnings, without_new_ids
    from memtrial_memory.internal import diff_versions

    encoding, user = where.pop("encoding"), where.pop("user")
    if since and not sources:
        with open_store(**where, create=False) as memory:
            return diff_moments(memory if user is None else memory.scoped(user_id=user), since, until)
    if user is not None:
        raise click.UsageError("--user goes with --since. A version holds every user's entries.")
    if len(sources) != 2 or since or until:
        raise click.UsageError("Give two memories (`memtrial memory diff live now`) or a time (`--since 2d`).")
    control, treatment = (memory_loader(**where)(source, named_encoding(encoding)) for source in sources)
    old, new = _with_warnings(control), _with_warnings(treatment)
    treatment = without_new_ids(control, treatment)
    for warning in ignored_warnings(control, treatment):
        warn(warning)
    changes = diff_versions(old, new)

    def show() -> None:
        for change in changes:
            _show_change(change)
        kinds = [change.kind for change in changes]
        counts = ", ".join(f"{kinds.count(kind):,} {kind}" for kind in ("added", "edited", "removed"))
        unchanged = "They are the same." if old == treatment.version else "Only order or layout differs."
        say(f"{counts}." if changes else unchanged, bold=True)

    listed = [{"kind": change.kind, "before": change.before, "after": change.after} for change in changes]
    return Result({"old": old.id, "new": new.id, "changes": listed}, show)


@memory_command("log", per_user=False)
@click.argument("ref", required=False)
@limit_option
def log(memory: "Memory", ref: str | None, limit: int) -> Result:
    """List the stored versions, or one ref's moves, newest first."""
    from memtrial_memory.internal import did_you_mean, excerpt

    named = memory.versions.refs()
    if ref is None:
        infos = memory.versions.list(limit)
        refs_at = {v.id: ", ".join(name for name in named if named[name] == v.id) for v in infos}
        rows = ((short(v.id), refs_at[v.id], when(v.created_at), v.entry_count, v.origin) for v in infos)
        nothing = "No version is stored. `memtrial memory add` stores one."
        return Result(infos, lambda: table(["Version", "Refs", "Stored (UTC)", "Entries", "From"], rows, nothing))
    if ref not in named:
        raise memtrial.NotFoundError(f'The ref "{excerpt(ref)}" has never been set.{did_you_mean(ref, named)}')
    moves = memory.versions.log(ref)[:limit]
    lines = ((short(move.version_id), when(move.moved_at), move.actor, move.reason) for move in moves)
    return Result(moves, lambda: table(["Version", "Moved (UTC)", "By", "Reason"], lines, ""))


def _look_up(source: str, encoding: str | None, where: dict[str, Any]) -> "Version":
    return _with_warnings(memory_loader(**where)(source, named_encoding(encoding)))


def _with_warnings(loaded: "LoadedMemory") -> "Version":
    for warning in loaded.warnings:
        warn(warning)
    return loaded.version


def _store(
    memory: "Memory", source: str, ref: str | None, reason: str, encoding: str | None, expect: str | None = None
) -> Result:
    from memtrial.sources import load_memory
    from memtrial_memory.internal import LIVE

    if ref == LIVE:
        raise memtrial.InputError(
            "live is protected. Run a trial of the memory, then `memtrial promote`; `memtrial rollback` moves it back."
        )
    version = _with_warnings(load_memory(source, memory, named_encoding(encoding)))
    if ref is not None:
        memory.versions.set_ref(ref, version.id, expected=expect, reason=reason)
    return Result({"id": version.id, "entries": len(version.entries), "ref": ref}, lambda: say(version.id))


def _show_change(change: "EntryChange") -> None:
    from memtrial_memory.internal import has_derived_key

    entry, before, after = change.entry, change.before, change.after
    place = " > ".join(filter(None, (entry.source, *entry.headings, "" if has_derived_key(entry) else entry.key)))
    say(f"{change.kind.capitalize()}{f' in {place}' if place else ''}", bold=True)
    if before and after and before.text == after.text:
        say(f"  {entry.text}")
        for part in ("source", "headings", "metadata"):
            if before.context[part] != after.context[part]:
                say(f"  {part}: {before.context[part]!r} → {after.context[part]!r}")
        return
    for sign, kind, side in (("-", "removed", before), ("+", "added", after)):
        if side:
            runs = (
                click.style(printable(text).replace("\n", f"\n{sign} "), fg=_COLOURS.get(run))
                for run, text in change.words()
                if run in ("same", kind)
            )
            echo(f"{sign} {''.join(runs)}")


commands = [add, show, diff, log, snapshot, refs, set_ref]
