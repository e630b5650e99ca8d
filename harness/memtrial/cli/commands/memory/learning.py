"""Episodes, tasks, and learning from text."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from memtrial.cli.curating import decoder_for
from memtrial.cli.engine_commands import Result, many, memory_command, one, show_groups
from memtrial.cli.options import (
    MOMENT,
    UNDECIDED,
    encoding_option,
    limit_option,
    model_option,
    pairs_option,
    source_option,
)
from memtrial.cli.output import say, short, warn

if TYPE_CHECKING:
    from memtrial_memory import Memory, Observation

_at_option = click.option("--at", type=MOMENT, help="When it happened. Default: now.")


@memory_command("observe", creates=True)
@click.argument("text", required=False)
@click.option(
    "--file", type=click.Path(path_type=Path, allow_dash=True), help="A text document, or - for standard input."
)
@source_option
@pairs_option("--scope", "Whose it is, such as user_id=7.")
@_at_option
@model_option
@encoding_option
def observe(
    memory: "Memory", text: str | None, file: Path | None, source: str, model: str | None, **arguments: Any
) -> Result:
    """Weigh a message or a document against the beliefs, and learn from it."""
    decoder = decoder_for(arguments.pop("encoding"))
    if (text is None) == (file is None):
        raise click.UsageError("Give the evidence as TEXT or with --file, and not both.")
    if file and str(file) == "-":
        text = decoder.decode(sys.stdin.buffer.read(), "standard input")
    elif file:
        text, source = decoder.read_text(file), source or file.name
    with _judging(memory, model):
        observation = memory.observe(text or "", source=source, **arguments)
    return _learned(memory, [observation])._replace(data=observation)


@memory_command("judge")
@model_option
@click.option("--limit", type=click.IntRange(0), help="The most episodes to judge.")
def judge(memory: "Memory", model: str | None, limit: int | None) -> Result:
    """Judge the evidence that was left pending."""
    with _judging(memory, model, required=True):
        return _learned(memory, memory.judge_pending(limit))


@memory_command("consolidate")
@click.option("--before", type=MOMENT, default="1d", show_default=True, help="Only episodes older than this.")
@model_option
@click.option("--limit", type=click.IntRange(0), help="The most episodes to read.")
def consolidate(memory: "Memory", before: datetime, model: str | None, limit: int | None) -> Result:
    """Distil old episodes into beliefs that cite them."""
    with _judging(memory, model, required=True):
        return _learned(memory, memory.consolidate(datetime.now(UTC) - before, limit))


@memory_command("add-episode", creates=True)
@click.argument("text")
@source_option
@pairs_option("--metadata", "Such as user_id=7.")
@_at_option
def add_episode(memory: "Memory", **arguments: Any) -> Result:
    """Record something that happened."""
    return one(memory.add_episode(**arguments))


@memory_command("episodes")
@click.option("--pending", is_flag=True, help="Only evidence that waits for a judge.")
@limit_option
def episodes(memory: "Memory", pending: bool, limit: int) -> Result:
    """List episodes, newest first."""
    return many(memory.episodes(limit, pending=pending), "There are no such episodes.")


@memory_command("add-task", creates=True)
@click.argument("text")
@source_option
@pairs_option("--metadata", "Such as user_id=7.")
def add_task(memory: "Memory", **arguments: Any) -> Result:
    """Record something to do."""
    return one(memory.add_task(**arguments))


@memory_command("complete-task")
@click.argument("id")
@click.option("--outcome", default="", help="How it turned out.")
def complete_task(memory: "Memory", id: str, outcome: str) -> Result:
    """Mark a task done."""
    return one(memory.complete_task(id, outcome=outcome))


@memory_command("tasks")
@click.option("--done", is_flag=True, help="List the finished ones.")
def tasks(memory: "Memory", done: bool) -> Result:
    """List the open tasks."""
    return many(memory.tasks(done=done), "There are no such tasks.")


@contextmanager
def _judging(memory: "Memory", model: str | None, required: bool = False) -> Iterator[None]:
    from memtrial.model_choice import chosen_model

    if config := chosen_model(model, click.get_current_context().params["suite"]):
        from memtrial_agents.models.judge import ModelJudge

        with ModelJudge(config) as memory.judge:
            yield
    elif required:
        raise click.UsageError("This needs a judge. Give --model, set MEMTRIAL_MODEL, or add [model] to the suite.")
    else:
        yield


def _learned(memory: "Memory", observations: Sequence["Observation"]) -> Result:
    for observation in observations:
        if observation.pending:
            warn(f"{observation.pending} Episode {short(observation.episodes[0].id)} is kept, and waits for a judge.")
    judged = [observation for observation in observations if not observation.pending]
    groups = {
        name.capitalize(): [belief for observation in judged for belief in getattr(observation, name)]
        for name in ("learned", "supported", "contradicted", "disputed")
    }

    def show() -> None:
        show_groups(groups)
        if not any(groups.values()):
            say("No belief changed." if observations else "Nothing is waiting.")

    return Result(observations, show, UNDECIDED if memory.judge and len(judged) < len(observations) else 0)


commands = [observe, judge, consolidate, add_episode, episodes, add_task, complete_task, tasks]
