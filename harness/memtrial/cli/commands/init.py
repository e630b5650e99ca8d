import shlex
from pathlib import Path

import click


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--github", is_flag=True, help="Also write a GitHub Actions workflow that gates pull requests.")
@click.option("--memory", type=click.Path(path_type=Path), help="The file or folder that the workflow gates.")
@click.option(
    "--install",
    metavar="SOURCE",
    help="Where the workflow gets memtrial: an address for pip, or a wheel. Default: where this copy came from.",
)
def command(folder: Path, github: bool, memory: Path | None, install: str | None) -> None:
    """Start a suite in FOLDER, with an example that runs. No file is ever overwritten.

    Beside an existing suite, --github writes the workflow alone.
    """
    from memtrial.cli.output import say
    from memtrial.files.text import display_name
    from memtrial.location import SUITE_FILE
    from memtrial.scaffold import starter_files, write_new

    if not github and (memory or install):
        raise click.UsageError("--memory and --install are for the workflow. Add --github.")
    has_suite = (folder / SUITE_FILE).exists()
    starter = {} if github and has_suite else starter_files(folder)
    workflow, steps = _workflow(folder, memory, install, has_suite) if github else ({}, [])
    if any(path.exists() for path in workflow):
        advice = "Delete the workflow to have it written again."
    else:
        advice = "Name a new folder, as in `memtrial init trials`." + " --github adds a workflow here." * has_suite
    write_new(starter | workflow, advice)
    for path in starter | workflow:
        say(f"Wrote {display_name(path)}")
    if starter:
        suite = [] if folder.resolve() == Path.cwd() else [display_name(folder)]
        control, treatment = (display_name(folder / name) for name in ("memory.md", "memory-edited.md"))
        say("\nNext, try the example's edit:\n")
        say("  " + shlex.join(["memtrial", "run", *suite, "--control", control, "--treatment", treatment]))
    for step in steps:
        say(f"\n{step}")


def _workflow(
    folder: Path, memory: Path | None, install: str | None, has_suite: bool
) -> tuple[dict[Path, bytes], list[str]]:
    """The files to write, and what is left for the user to do."""
    from memtrial.files.text import display_name, similar_file
    from memtrial.location import SUITE_FILE
    from memtrial.scaffold import github
    from memtrial.scaffold.source import given_source, installed_source
    from memtrial.suite.file import read_settings

    root, example = github.repository_root(folder), None if has_suite else folder / "memory.md"
    memory = memory or example or github.usual_memory(folder)
    source = installed_source(root) if install is None else given_source(install, root)
    secrets = github.secrets_needed(read_settings(folder / SUITE_FILE)) if has_suite else []
    steps = [f"Commit these files, and every pull request that edits {display_name(memory)} gets a trial."]
    if memory != example and not memory.exists():
        steps.append(f"{display_name(memory)} does not exist, and the workflow fails without it.{similar_file(memory)}")
    if secrets:
        steps.append(f"Give the repository these secrets: {', '.join(secrets)}.")
    if not source:
        steps.append(
            "This copy of memtrial came from a place that CI cannot reach. Set the repository variable "
            "MEMTRIAL_INSTALL to an address for pip, such as git+https://HOST/PATH@COMMIT."
        )
    return {**github.workflow_file(root, folder, memory, source, secrets), **(source.files if source else {})}, steps
