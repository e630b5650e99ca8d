"""`memtrial lint`."""

import json
from pathlib import Path
from typing import Any

import click

from memtrial.cli.curating import memory_loader
from memtrial.cli.options import BAD_INPUT, OUTPUT_FILE, encoding_option, store_options, suite_argument
from memtrial.cli.output import say
from memtrial.cli.report_files import write_json
from memtrial.wording import plural

_MOST_SHOWN = 200


@click.command("lint")
@suite_argument
@click.option("--control", metavar="MEMORY", default="none", show_default=True, help="The memory as it is now.")
@click.option(
    "--treatment", metavar="MEMORY", default="none", help="The changed memory, to check it against the cases."
)
@click.option("--strict", is_flag=True, help="Exit 2 on warnings too.")
@click.option("--json", "json_file", type=OUTPUT_FILE, help="Write every finding to this file.")
@encoding_option
@store_options
def command(suite: Path, control: str, treatment: str, strict: bool, json_file: Path | None, **options: Any) -> None:
    """Check a suite, its cases, keys and history, and two memories, without calling an agent. Exits 2 on errors."""
    from memtrial.lint.checkup import check_up
    from memtrial.lint.ungraded import graded_fields

    encoding = options.pop("encoding")
    found = check_up(suite, control, treatment, encoding, memory_loader(suite, **options))
    if json_file:
        copied = [{"agent": agent, "case": case} for agent, case in sorted(found.copied)]
        document = {"format": 1, "errors": found.errors, "warnings": found.warnings, "copied": copied}
        write_json(json_file, json.dumps(document, indent=2) + "\n")
    for label, colour, lines in (("Error", "red", found.errors), ("Warning", "yellow", found.warnings)):
        for line in lines[:_MOST_SHOWN]:
            say(f"{label}: {line}", colour=colour)
        if len(lines) > _MOST_SHOWN:
            say(f"And {len(lines) - _MOST_SHOWN:,} more. --json writes them all.")
    if found.suite and not found.errors:
        cases = found.suite.cases
        turns = {name: agent.settings.turns_column for name, agent in found.suite.agents.items()}
        seen = [column for column in cases.columns if not all(column in own for own in turns.values())]
        say(f"{plural(len(cases.by_id), 'case')}. Agents see the columns {', '.join(seen)}.")
        for name, key in found.suite.keys.items():
            if turns[name]:
                say(f"{name} gets {', '.join(turns[name])} as messages, one at a time.")
            drafts = sum(not row.reviewed for row in key.rows.values())
            unreviewed = f" ({plural(drafts, 'row')} not reviewed yet)" if drafts else ""
            say(f"{name} is graded on {', '.join(graded_fields(key)) or 'nothing'}{unreviewed}.")
            if skipped := sum(not row.expected for row in key.rows.values()):
                say(f"{name} skips {plural(skipped, 'case')} with * in every field.")
    say(f"{plural(len(found.errors), 'error')}, {plural(len(found.warnings), 'warning')}.", bold=True)
    if found.errors or (strict and found.warnings):
        raise click.exceptions.Exit(BAD_INPUT)
