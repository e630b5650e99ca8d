"""The record: explaining, checking, erasing and moving it."""

import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import memtrial
from memtrial.cli.engine_commands import Result, line, memory_command
from memtrial.cli.options import limit_option, pairs_option
from memtrial.cli.output import loggable, say, short, table, warn, when

if TYPE_CHECKING:
    from memtrial_memory import Basis, Erasure, Evidence, Memory


@memory_command("why")
@click.argument("id")
def why(memory: "Memory", id: str) -> Result:
    """Show the beliefs behind a decision, action or belief as they were then, and what taught each."""
    from memtrial_memory.internal import excerpt

    found = memory.why(id)

    def show_reason(reason: "Basis") -> None:
        if not reason.then:
            say(f"  {reason.text} (from version {short(reason.id)})")
            return
        since = "" if reason.status_now == reason.then.status else f", now {reason.status_now}"
        say(f"  {line(reason.then)} (confidence {reason.then.confidence:.2f}{since})")
        _show_evidence(reason.evidence, "    ")
        for episode in reason.episodes:
            say(f"    from episode {short(episode.id)}: {excerpt(episode.text, 200)}")

    def show() -> None:
        say(line(found.subject))
        _show_evidence(found.evidence, "  ")
        for title, reasons in (("Because", found.because), ("Recalled", found.recalled)):
            if reasons:
                say(title, bold=True)
            for reason in reasons:
                show_reason(reason)
        say("What happened (UTC)", bold=True)
        for event in found.events:
            cause = f", through belief {short(event.cause_id)}" if event.cause_id else ""
            say(f"  {when(event.at)}  {event.event} by {event.actor}{cause}")

    return Result(found, show)


@memory_command("changes", per_user=False)
@limit_option
@click.option("--before", type=click.IntRange(1), metavar="NUMBER", help="Only changes before this one.")
def changes(memory: "Memory", limit: int, before: int | None) -> Result:
    """List the chain of changes, newest first."""
    log = memory.changes(limit, before=before)
    rows = []
    for change in log:
        counts = Counter(
            f"{event.table} {event.event}" for event in change.events if event.table not in ("links", "evidence")
        )
        summary = ", ".join(f"{what}: {count:,}" for what, count in counts.items())
        rows.append((change.number, when(change.at), change.operation, change.actor, summary, short(change.hash)))
    return Result(
        log, lambda: table(["Change", "At (UTC)", "Operation", "By", "Rows", "Hash"], rows, "Nothing has changed.")
    )


@memory_command("verify", per_user=False)
@click.option("--anchor", metavar="HASH", help="A head that an earlier verify printed. It must still be in the chain.")
def verify(memory: "Memory", anchor: str | None) -> Result:
    """Check the hash chain, and the tables against it. Exits 3 if they were altered."""
    found = memory.verify(anchor)
    whole = f"The record is whole. Changes: {found.changes:,}. Head: {found.head}"
    return Result(found, whole if found.changes else f'The namespace "{memory.namespace.name}" has no changes.')


@memory_command("erase")
@click.argument("ids", metavar="[ID]...", nargs=-1)
@click.option("--key", help="Every generation of this key.")
@click.option("--containing", metavar="PHRASE", help="Every text that holds these words.")
@pairs_option("--where", "Everything with this metadata, such as user_id=7.")
@click.option("--whole-namespace", is_flag=True, help="Delete the namespace, with its trials and its chain.")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase(
    memory: "Memory", ids: tuple[str, ...], whole_namespace: bool, dry_run: bool, yes: bool, **filters: Any
) -> Result:
    """Remove texts, and what was derived from them, for good."""
    if whole_namespace:
        if ids or dry_run or any(value is not None for value in filters.values()):
            raise click.UsageError("--whole-namespace takes no ids, filters or --dry-run.")
        _confirm(yes, f'This deletes everything in the namespace "{memory.namespace.name}".')
        memory.erase_namespace()
        return Result({"namespace": memory.namespace.name}, "The namespace is erased.")
    if dry_run or not yes:
        planned = memory.erase(*ids, dry_run=True, **filters)
        if dry_run or not planned:
            _warn_of_remains(planned)
        if dry_run:
            return Result(planned, f"This would erase {_counts(planned)}.")
        if not planned:
            return Result(planned, "Nothing matched.")
        _confirm(yes, f"This erases {_counts(planned)}.")
    done = memory.erase(*ids, **filters)
    _warn_of_remains(done)
    if done and not done.scrubbed:
        warn("Copies can remain in the database's log and free space until it reclaims them, and in backups.")
    return Result(done, f"Erased {_counts(done)}." if done else "Nothing matched.")


@memory_command("export")
@click.argument("file", type=click.Path(path_type=Path))
def export(memory: "Memory", file: Path) -> Result:
    """Write the whole namespace to a file, or with --user that user's records."""
    rows = memory.export_to(file)
    return Result({"rows": rows}, f"Wrote {rows:,} rows to {file}.")


@memory_command("import", creates=True, per_user=False)
@click.argument("file", type=click.Path(path_type=Path))
def import_(memory: "Memory", file: Path) -> Result:
    """Fill an empty namespace from an export."""
    memory.import_from(file)
    name = memory.namespace.name
    return Result({"namespace": name}, f'Imported and verified, as the namespace "{name}".')


@memory_command("reembed", creates=True, per_user=False)
@click.argument("embedder")
def reembed(memory: "Memory", embedder: str) -> Result:
    """Move the namespace to an embedder (hashed, minilm or titan) and rebuild its search index."""
    texts = memory.reembed(embedder)
    return Result({"embedder": embedder, "texts": texts}, f"The embedder is {embedder}. Texts embedded: {texts:,}.")


@memory_command("repair-clock", per_user=False)
@click.option("--yes", is_flag=True, help="Do not ask.")
def repair_clock(memory: "Memory", yes: bool) -> Result:
    """Return to this machine's time, after a wrong clock has dated changes in the future."""
    if not yes and (planned := memory.repair_clock(dry_run=True)):
        _confirm(yes, f"This takes {when(planned.now)} UTC as the true time. Changes to redate: {planned.changes:,}.")
    if not (done := memory.repair_clock()):
        return Result(done, "No change is dated in the future.")
    lines = [f"Changes redated: {done.changes:,}."]
    for title, ids in (("These hold again", done.restored), ("These have fallen, and must be made anew", done.fallen)):
        lines += [f"{title}:", *(f"  {line(memory.get(id))}" for id in ids)] if ids else []
    return Result(done, "\n".join(lines))


def _show_evidence(evidence: Iterable["Evidence"], indent: str) -> None:
    from memtrial_memory.internal import excerpt

    for item in evidence:
        if item.text or item.source:
            by, words = item.source and f" by {item.source}", item.text and f": {excerpt(item.text, 200)}"
            say(f"{indent}{item.stance}{by}{words}")


def _warn_of_remains(erasure: "Erasure") -> None:
    if erasure.remains_in:
        warn(f"The phrase is written in {', '.join(erasure.remains_in)}, which erasure does not change.")


def _counts(erasure: "Erasure") -> str:
    named = {
        "beliefs and episodes": len(erasure.beliefs),
        "decisions": len(erasure.decisions),
        "actions": len(erasure.actions),
        "versions": len(erasure.versions),
        "builds": erasure.builds,
        "trials of systems": len(erasure.trials),
        "texts with the phrase": erasure.texts_with_phrase,
    }
    listed = ", ".join(f"{name} ({count:,})" for name, count in named.items() if count)
    return f"words from {listed}" if erasure else "nothing"


def _confirm(yes: bool, what: str) -> None:
    if not yes and not sys.stdin.isatty():
        raise memtrial.InputError(f"{what} That cannot be undone, so add --yes to go on.")
    if not yes:
        click.confirm(f"{loggable(what)} That cannot be undone. Go on?", abort=True, err=True)


@memory_command("language", creates=True, per_user=False)
@click.argument("language")
def language(memory: "Memory", language: str) -> Result:
    """Have recall match a language's stems and read neighbouring turns. `none` switches that off."""
    memory.engine.set_language(language)
    return Result({"language": language}, f"Recall's language is now {language}.")


commands = [why, changes, verify, erase, export, import_, reembed, repair_clock, language]
