from pathlib import Path
from typing import Any

import click

from memtrial.cli.options import GATE_EXIT_CODES, OUTPUT_FILE, UNDECIDED, call_options, encoding_option, store_options
from memtrial.cli.supervisor import lasting_imports


@click.command()
@click.argument("memory")
@click.option("--json", type=OUTPUT_FILE, metavar="FILE", help="The verdicts, for scripts.")
@click.option(
    "--html",
    type=OUTPUT_FILE,
    metavar="FILE",
    help="The memory, coloured by verdict. Default: reports/ablation-VERSION.html beside the suite.",
)
@click.option(
    "--patch",
    type=OUTPUT_FILE,
    metavar="FILE",
    help="The edit that makes the smaller memory. Default: reports/ablation-VERSION.patch beside the suite.",
)
@click.option(
    "--keep",
    multiple=True,
    metavar="PATTERN",
    help="Keep the entries whose text, heading or file has this phrase, in which * is any text. Can be repeated.",
)
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only this agent. Can be repeated.")
@click.option("--repetitions", type=click.IntRange(1, 100), metavar="N", help="For the trial of the smaller memory.")
@click.option("--fresh", is_flag=True, help="Start over: resume nothing and reuse nothing.")
@click.option("--dry-run", is_flag=True, help="Print the calls, cost and time that it would take, and make no call.")
@encoding_option
@call_options
@click.option(
    "--suite", type=click.Path(path_type=Path), help="The suite. Default: memtrial.toml, in this folder or above."
)
@store_options
def command(memory: str, dry_run: bool, **options: Any) -> None:
    """Find which entries of a memory are needed, harmful, unneeded or untested, and offer a smaller memory.

    The smaller memory gets a trial of its own. Nothing ships, and none of the memory's files changes.

    Exit codes: 0 finished, 1 the smaller memory did harm, 2 bad input, 3 unfinished, or it could not see.
    """
    with lasting_imports():
        from memtrial.api import ablate, estimate_ablation
        from memtrial.cli.ablation import AblationFiles, next_step, print_ablation, print_ablation_estimate
        from memtrial.cli.output import say
        from memtrial.cli.summary import where_words
        from memtrial.location import suite_file

    where = where_words(options)
    suite = suite_file(options.pop("suite"))
    paths: dict[str, Path | None] = {name: options.pop(name) for name in ("json", "html", "patch")}
    if dry_run:
        print_ablation_estimate(estimate_ablation(suite, memory, **options))
        return
    files = AblationFiles(paths, suite, memory)
    try:
        ablation = ablate(suite, memory, progress=True, **options)
    except KeyboardInterrupt:
        again = "The same command without --fresh" if options["fresh"] else "The same command"
        say(f"\nInterrupted. Finished runs are stored. {again} goes on from here.", err=True)
        raise click.exceptions.Exit(UNDECIDED) from None
    print_ablation(ablation)
    files.write(ablation)
    if step := next_step(ablation, where):
        say(step)
    raise click.exceptions.Exit(GATE_EXIT_CODES[ablation.gate])
