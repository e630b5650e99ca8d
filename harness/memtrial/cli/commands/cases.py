"""`memtrial cases`."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from memtrial.cli.curating import (
    REVIEW_ADVICE,
    decoder_for,
    mapping_option,
    memory_loader,
    optional_settings,
    optional_suite,
    tell,
)
from memtrial.cli.options import OUTPUT_FILE, encoding_option, open_store, store_options
from memtrial.cli.output import say

_INPUT_FILE = click.Path(path_type=Path)


@click.group("cases")
def command() -> None:
    """Get cases from traces, transcripts, a ticket API, a log or recorded decisions. No file is ever overwritten."""


@command.command("import")
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True)
@click.option("--project", metavar="NAME", help="The project to read from Phoenix.")
@click.option("--agent", help="Also write a suite for this agent: FILE.py:FUNCTION, a command, or a service's address.")
@click.option(
    "--grade",
    multiple=True,
    type=click.Choice(["tools", "arguments", "facts", "reply"]),
    help="What the key expects. Repeatable. Default: the suite's fields, or else tools, facts and reply.",
)
@click.option("--out", type=OUTPUT_FILE, default="cases.csv", show_default=True, help="A new file of cases.")
@click.option("--key", type=OUTPUT_FILE, default="key.csv", show_default=True, help="A new file for the draft key.")
@click.option("--suite", type=_INPUT_FILE, help="The suite to write, or to draft for. Default: memtrial.toml.")
@click.option(
    "--limit", type=click.IntRange(1, 100_000), default=200, show_default=True, help="The latest so many cases."
)
@click.option("--since", type=click.DateTime(), metavar="DATE", help="Conversations that start from this local time.")
@click.option("--until", type=click.DateTime(), metavar="DATE", help="Conversations that start before this one.")
@click.option("--exclude", multiple=True, type=_INPUT_FILE, help="Cases that you already have. Repeatable.")
@click.option("--memory", multiple=True, help="A memory whose lines are removed from users' messages. Repeatable.")
@click.option("--sheet", metavar="NAME", help="The sheet to read, if a source is a workbook.")
@encoding_option
def import_(
    sources: tuple[str, ...], agent: str | None, grade: tuple[str, ...], suite: Path | None, **options: Any
) -> None:
    """Turn traces or chat transcripts into cases, with a draft key from what happened.

    A SOURCE is the address of Phoenix, or a file or folder of Phoenix spans, OTLP traces, Langfuse exports or
    transcripts.
    """
    from memtrial.curation.importing.choosing import Selection
    from memtrial.curation.importing.cleaning import Cleaner
    from memtrial.curation.importing.reading import Recordings
    from memtrial.curation.importing.suite import Destination, agent_settings, import_cases
    from memtrial.files.tables import read_table
    from memtrial.files.text import display_name
    from memtrial.location import suite_file

    since, until = (options[name] and options[name].astimezone() for name in ("since", "until"))
    file = suite_file(suite or ".")
    to = Destination(options["out"], options["key"], file, None if agent is None else agent_settings(agent))
    to.require_free()
    settings = None if agent or grade else optional_settings(suite, options["encoding"])
    decoder, load = decoder_for(options["encoding"]), memory_loader(suite, None, None)
    memory = [entry.text for spec in options["memory"] for entry in load(spec, decoder.encoding).version.entries]
    known = [read_table(path, decoder, expect=["id"]) for path in options["exclude"]]
    recordings = Recordings()
    for source in sources:
        if source.startswith(("http://", "https://")):
            from memtrial.publishing.destinations import configured
            from memtrial.publishing.phoenix_reading import project_spans

            if phoenix := configured(file, source).phoenix:
                recordings.read_phoenix(project_spans(phoenix, options["project"], since, until))
        else:
            recordings.read_path(Path(source), decoder, options["sheet"])
    selection = Selection(options["limit"], since and since.timestamp(), until and until.timestamp(), known)
    imported = import_cases(recordings, selection, to, Cleaner(memory), grade, settings)
    tell(imported.cases, "case")
    tell(imported.key, "row", REVIEW_ADVICE)
    if agent:
        say(f"Wrote {display_name(file)}.")
    elif imported.settings:
        say(
            f"\nA suite needs these settings for them. With --agent, memtrial writes it for you.\n\n{imported.settings}"
        )


@command.command()
@click.argument("url")
@click.option("--out", type=click.Path(path_type=Path), default="datasets", help="A new file, or a folder (datasets).")
@click.option("--token-url", metavar="URL", help="Where OAuth client credentials are exchanged for a token.")
@click.option("--client-id", metavar="ID", help="As it is, or as env:NAME or ssm:/path.")
@click.option("--client-secret", metavar="SECRET", help="As env:NAME or ssm:/path.")
@click.option("--scope", help="The OAuth scope to ask for.")
@click.option("--audience", help="The OAuth audience, if the server wants one.")
@mapping_option("--header", "NAME:VALUE", "Repeatable.")
@click.option("--id", "id_path", metavar="PATH", default="id", show_default=True, help="Where a ticket has its id.")
@mapping_option("--column", "NAME=PATH", "Repeatable. Default: all.")
@click.option("--limit", type=click.IntRange(1), help="Stop after this many tickets.")
@click.option("--items", metavar="PATH", help="Where a page lists its tickets.")
@click.option("--next", metavar="PATH", help="Where a page has the next one's address or cursor.")
@click.option("--cursor-param", metavar="NAME", help="The query parameter that takes the cursor.")
@click.option("--page-param", metavar="NAME", help="Count pages in this query parameter, until one is empty.")
@click.option("--offset-param", metavar="NAME", help="Count tickets in this query parameter, until a page is empty.")
def pull(url: str, out: Path, **options: Any) -> None:
    """Pull tickets from a paged JSON API into a new file."""
    from memtrial.curation.cases.paging import Paging
    from memtrial.curation.cases.pull import Pull, pull_cases
    from memtrial.curation.cases.ticket_api import ClientCredentials

    oauth = [options.pop(name) for name in ("token_url", "client_id", "client_secret", "scope", "audience")]
    if any(oauth) and not all(oauth[:3]):
        raise click.UsageError("OAuth needs all of --token-url, --client-id and --client-secret.")
    ways = [options.pop(name) for name in ("items", "next", "cursor_param", "page_param", "offset_param")]
    if sum(map(bool, (ways[1] or ways[2], *ways[3:]))) > 1:
        raise click.UsageError("Page in one way: --next and --cursor-param, or --page-param, or --offset-param.")
    credentials = ClientCredentials(*oauth) if any(oauth) else None
    tell(pull_cases(Pull(url, credentials, paging=Paging(*ways), **options), out), "ticket")


@command.command()
@click.argument("log", type=_INPUT_FILE)
@click.option("--out", type=OUTPUT_FILE, default="cases.csv", show_default=True, help="A new file.")
@click.option("--size", "-n", type=click.IntRange(1), default=100, show_default=True, help="How many cases.")
@click.option("--seed", type=int, default=0, show_default=True, help="The same seed draws the same cases.")
@click.option("--column", "columns", multiple=True, metavar="NAME", help="Keep only these. Repeatable.")
@click.option("--drop", multiple=True, metavar="NAME", help="Leave out a column, such as the answer. Repeatable.")
@click.option("--unique-by", multiple=True, metavar="NAME", help="Rows that agree in these columns are duplicates.")
@click.option("--by", metavar="NAME", help="Take from each of this column's values in turn.")
@click.option("--exclude", multiple=True, type=_INPUT_FILE, help="Cases that you already have. Repeatable.")
@click.option("--id-column", metavar="NAME", help="The log's ids. Default: id, else a hash of each row.")
@click.option("--sheet", metavar="NAME", help="The sheet to read, if the log is a workbook.")
@encoding_option
def sample(
    log: Path, out: Path, size: int, exclude: tuple[Path, ...], id_column: str | None, sheet: str | None, **options: Any
) -> None:
    """Draw cases from a log, without duplicates."""
    from memtrial.curation.cases.sample import sample_cases
    from memtrial.curation.log import Log

    decoder = decoder_for(options.pop("encoding"))
    source, known = Log.read(log, decoder, id_column, sheet), [Log.read(path, decoder) for path in exclude]
    written = sample_cases(source, out, size, exclude=known, **options)
    tell(written, "case", "`memtrial key draft` can start their answer key.")


@command.command("from-audit")
@click.option("--out", type=OUTPUT_FILE, default="audit-cases.csv", show_default=True, help="A new file of cases.")
@click.option("--key", type=OUTPUT_FILE, default="audit-key.csv", show_default=True, help="A new file for the key.")
@click.option("--agent", metavar="NAME", help="Only the decisions recorded under this name.")
@click.option("--status", type=click.Choice(["valid", "invalid"]), help="Only decisions with this status.")
@click.option("--since", type=click.DateTime(), metavar="DATE", help="Such as 2026-03-31, in local time.")
@click.option("--limit", type=click.IntRange(1), default=1000, show_default=True, help="The latest so many decisions.")
@optional_suite
@store_options
def from_audit(out: Path, key: Path, since: datetime | None, suite: Path | None, **options: Any) -> None:
    """Turn recorded production decisions into cases, with a draft key for a person to check."""
    from memtrial.curation.cases.audit import cases_from_audit

    settings = optional_settings(suite)
    with open_store(suite, options.pop("db"), options.pop("namespace"), create=False) as memory:
        decisions = memory.decisions(since=since and since.astimezone(), **options)
    if len(agents := sorted({decision.agent for decision in decisions})) > 1:
        names = ", ".join(f'"{agent}"' for agent in agents)
        raise click.UsageError(f"A key is for one agent. Choose with --agent: {names}.")
    cases, draft = cases_from_audit(decisions, list(settings.fields.values()) if settings else [], out, key)
    tell(cases, "case")
    tell(draft, "row", REVIEW_ADVICE)
