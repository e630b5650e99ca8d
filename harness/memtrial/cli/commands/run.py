from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import memtrial
from memtrial.cli.options import (
    GATE_EXIT_CODES,
    UNDECIDED,
    call_options,
    encoding_option,
    store_options,
    suite_argument,
)
from memtrial.cli.report_files import (
    after_verdict,
    output_options,
    redraw_outputs,
    require_default_folder,
    take_outputs,
    write_outputs,
)
from memtrial.cli.supervisor import lasting_imports


@click.command()
@suite_argument
@click.option("--control", required=True, metavar="MEMORY", help="The memory as it is.")
@click.option("--treatment", required=True, metavar="MEMORY", help="The memory with the edit.")
@output_options
@click.option("--quick", is_flag=True, help="Screen with about half the calls, by spending them on the doubtful cases.")
@click.option(
    "--confirm/--no-confirm", default=True, help="Run a case that looks changed again before giving its verdict."
)
@click.option("--fresh", is_flag=True, help="Start over: resume nothing and reuse nothing.")
@click.option(
    "--strict", is_flag=True, help="Leave the gate undecided if anything is noisy, fragile, unreviewed or untested."
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first confirmed harm.")
@click.option("--dry-run", is_flag=True, help="Print the calls, cost and time that it would take, and make no call.")
@click.option("--repetitions", type=click.IntRange(1, 100), metavar="N", help="Runs for each case and memory.")
@click.option("--agent", "agents", multiple=True, metavar="NAME", help="Only this agent. Can be repeated.")
@click.option("--case", "cases", multiple=True, metavar="ID", help="Only this case. Can be repeated.")
@click.option("--split", type=click.Choice(["dev", "holdout"]), help="Only the cases of this split.")
@click.option("--run-unaffected", is_flag=True, help="Also run cases whose input is the same in both arms.")
@click.option("--blame", is_flag=True, help="If there is harm, also find its cause, and put that in the reports.")
@click.option(
    "--publish/--no-publish", default=True, help="Send the trial to Phoenix or a collector, if one is set up."
)
@encoding_option
@call_options
@store_options
def command(suite: Path, dry_run: bool, blame: bool, publish: bool, **options: Any) -> None:
    """Compare two memories, and say which cases the edit helped or harmed.

    MEMORY is none, a file, a folder, git:REV:PATH, a ref, a version id, or now (the current beliefs).
    The same command resumes an unfinished trial.

    Exit codes: 0 the gate passed, 1 harm, 2 bad input, 3 undecided.
    """
    with lasting_imports():
        from memtrial.cli.output import say
        from memtrial.cli.publishing import publish_if_configured
        from memtrial.cli.summary import print_accept_commands, print_estimate, print_trial, where_words
        from memtrial.location import suite_file

    outputs = take_outputs(options)
    if dry_run:
        print_estimate(memtrial.estimate(suite, **options))
        if outputs:
            say("A dry run writes no report.", err=True)
        return
    folder = suite_file(suite).parent
    require_default_folder(outputs, folder)
    try:
        trial = memtrial.run(suite, progress=True, **options)
    except KeyboardInterrupt:
        again = "The same command without --fresh" if options["fresh"] else "The same command"
        say(f"\nInterrupted. Finished runs are stored. {again} resumes the trial.", err=True)
        raise click.exceptions.Exit(UNDECIDED) from None
    print_trial(trial)
    store = {name: options[name] for name in ("db", "namespace")}
    if blame and trial.gate == "fail":
        trial = _with_blame(trial, store, options)
    elif trial.gate == "fail":
        say(f"To find the cause: memtrial blame {trial.id}{where_words({'suite': suite, **store})}")
    print_accept_commands(trial, where_words({"suite": suite, **store}))
    with after_verdict(trial):
        write_outputs(trial, outputs, folder)
        if publish and (linked := publish_if_configured(trial, **store)):
            redraw_outputs(linked, outputs, folder)
    raise click.exceptions.Exit(GATE_EXIT_CODES[trial.gate])


def _with_blame(trial: "memtrial.Trial", store: dict[str, Any], options: dict[str, Any]) -> "memtrial.Trial":
    """Whatever becomes of the search, the verdict stands and is reported."""
    from memtrial.causes.findings import stored_blame
    from memtrial.cli.fixes import print_blame
    from memtrial.cli.output import say, warn
    from memtrial.options import CallOptions

    say()
    blame = stored_blame(trial)
    if trial.calls.made or not (blame and blame.complete):
        calling = {name: options[name] for name in options.keys() & CallOptions.model_fields}
        left = CallOptions(progress=True, **calling).less(trial.calls.made, trial.head.invocation.cost)
        try:
            blame = memtrial.blame(trial, **store, **left.model_dump())
        except (memtrial.MemtrialError, KeyboardInterrupt) as error:
            warn(f"Blame did not finish. {str(error) or 'It was interrupted.'}")
            return trial
    assert blame is not None
    print_blame(blame)
    return replace(trial, notes={**trial.notes, "blame": blame.to_data()})
