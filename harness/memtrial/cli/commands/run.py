from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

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
@click.option(
    "--treatment",
    "treatments",
    required=True,
    multiple=True,
    metavar="MEMORY",
    help="The memory with the edit. Repeat it to compare several in one experiment.",
)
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
def command(suite: Path, treatments: Sequence[str], dry_run: bool, blame: bool, publish: bool, **options: Any) -> None:
    """Compare two memories, and say which cases the edit helped or harmed.

    MEMORY is none, a file, a folder, git:REV:PATH, a ref, a version id, or now (the current beliefs).
    The same command resumes an unfinished trial.

    With several treatments, each gets a trial. They share the control's runs, the limits on calls and cost, and one
    error budget. The exit code is 1 if any does harm, and otherwise 3 if any is undecided.

    Exit codes: 0 the gate passed, 1 harm, 2 bad input, 3 undecided.
    """
    with lasting_imports():
        from memtrial.api import estimate_experiment
        from memtrial.cli.output import say
        from memtrial.cli.publishing import publish_if_configured
        from memtrial.cli.summary import (
            print_accept_commands,
            print_blame_command,
            print_estimate,
            print_trial,
            where_words,
        )
        from memtrial.location import suite_file

    outputs, treatments = take_outputs(options), list(dict.fromkeys(treatments))
    if dry_run:
        if treatments[1:]:
            from memtrial.cli.experiments import print_estimates

            print_estimates(estimate_experiment(suite, treatments=treatments, **options))
        else:
            print_estimate(memtrial.estimate(suite, treatment=treatments[0], **options))
        if outputs:
            say("A dry run writes no report.", err=True)
        return
    folder = suite_file(suite).parent
    require_default_folder(outputs, folder)
    if treatments[1:]:
        _run_experiment(suite, treatments, blame, publish, outputs, options)
    with _resumable("trial", options["fresh"]):
        trial = memtrial.run(suite, treatment=treatments[0], progress=True, **options)
    print_trial(trial)
    store = {name: options[name] for name in ("db", "namespace")}
    if blame and trial.gate == "fail":
        (trial,) = _with_blame([trial], store, options)
    elif trial.gate == "fail":
        print_blame_command(trial, where_words({"suite": suite, **store}))
    print_accept_commands(trial, where_words({"suite": suite, **store}))
    with after_verdict(trial):
        write_outputs(trial, outputs, folder)
        if publish and (linked := publish_if_configured(trial, **store)):
            redraw_outputs(linked, outputs, folder)
    raise click.exceptions.Exit(GATE_EXIT_CODES[trial.gate])


def _run_experiment(
    suite: Path,
    treatments: Sequence[str],
    blame: bool,
    publish: bool,
    outputs: Mapping[str, Path],
    options: dict[str, Any],
) -> NoReturn:
    from memtrial.cli.experiments import print_experiment
    from memtrial.cli.publishing import publish_if_configured
    from memtrial.cli.summary import where_words
    from memtrial.location import suite_file

    with _resumable("experiment", options["fresh"]):
        experiment = memtrial.experiment(suite, treatments=treatments, progress=True, **options)
    store, folder = {name: options[name] for name in ("db", "namespace")}, suite_file(suite).parent
    print_experiment(experiment, where_words({"suite": suite, **store}), will_blame=blame)
    if blame:
        experiment = replace(experiment, trials=_with_blame(experiment.trials, store, options))
    with after_verdict(experiment):
        write_outputs(experiment, outputs, folder)
        linked = [publish and publish_if_configured(trial, **store) for trial in experiment.trials]
        if any(linked):
            trials = [new or old for new, old in zip(linked, experiment.trials, strict=True)]
            redraw_outputs(replace(experiment, trials=trials), outputs, folder)
    raise click.exceptions.Exit(GATE_EXIT_CODES[experiment.gate])


@contextmanager
def _resumable(what: str, fresh: bool) -> Iterator[None]:
    from memtrial.cli.output import say

    try:
        yield
    except KeyboardInterrupt:
        again = "The same command without --fresh" if fresh else "The same command"
        say(f"\nInterrupted. Finished runs are stored. {again} resumes the {what}.", err=True)
        raise click.exceptions.Exit(UNDECIDED) from None


def _with_blame(
    trials: Sequence["memtrial.Trial"], store: dict[str, Any], options: dict[str, Any]
) -> list["memtrial.Trial"]:
    """Searches each that failed, on what is left of the budget. Whatever becomes of that, the verdicts stand."""
    from memtrial.causes.findings import stored_blame
    from memtrial.cli.fixes import print_blame
    from memtrial.cli.output import say, warn
    from memtrial.options import CallOptions
    from memtrial.reports.systems import are_different_kinds

    calling = {name: options[name] for name in options.keys() & CallOptions.model_fields}
    made, spent = sum(each.calls.made for each in trials), sum(each.head.invocation.cost for each in trials)
    left, searched = CallOptions(progress=True, **calling).less(made, spent), list(trials)
    for place, trial in enumerate(trials):
        if trial.gate != "fail" or are_different_kinds(trial):
            continue
        say(f"\nWith {trial.head.invocation.treatment_label}:" if trials[1:] else "")
        blame = stored_blame(trial)
        if trial.calls.made or not (blame and blame.complete):
            try:
                blame = memtrial.blame(trial, **store, **left.model_dump())
            except (memtrial.MemtrialError, KeyboardInterrupt) as error:
                warn(f"Blame did not finish. {str(error) or 'It was interrupted.'}")
                break
            left = left.less(blame.calls_made, blame.cost)
        assert blame is not None
        print_blame(blame)
        searched[place] = replace(trial, notes={**trial.notes, "blame": blame.to_data()})
    return searched
