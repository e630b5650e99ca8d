import shlex
from pathlib import Path

import click


@click.command()
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--coding", is_flag=True, help="Write a suite for this repository's coding agent, instead of the example."
)
@click.option("--github", is_flag=True, help="Also write a GitHub Actions workflow that gates pull requests.")
@click.option("--memory", type=click.Path(path_type=Path), help="The file or folder that the workflow gates.")
@click.option(
    "--install",
    metavar="SOURCE",
    help="Where the workflow gets memtrial: an address for pip, or a wheel. Default: where this copy came from.",
)
def command(folder: Path, coding: bool, github: bool, memory: Path | None, install: str | None) -> None:
    """Start a suite in FOLDER, with an example that runs. No file is ever overwritten.

    Beside an existing suite, --github writes the workflow alone.
    """
    from memtrial.cli.output import say
    from memtrial.files.text import display_name
    from memtrial.location import SUITE_FILE
    from memtrial.scaffold import starter_files, write_new
    from memtrial.scaffold.coding import coding_suite

    if not github and (memory or install):
        raise click.UsageError("--memory and --install are for the workflow. Add --github.")
    has_suite = (folder / SUITE_FILE).exists()
    if coding:
        starter, first_steps, top = coding_suite(folder)
        memory = memory or top
    else:
        starter = {} if github and has_suite else starter_files(folder)
        first_steps = [_try_the_example(folder)] if starter else []
    workflow, steps = _workflow(folder, memory, install, starter) if github else ({}, [])
    if any(path.exists() for path in workflow):
        advice = "Delete the workflow to have it written again."
    else:
        advice = f"Name a new folder, as in `memtrial init{' --coding' * coding} trials`."
        advice += " --github adds a workflow here." * (has_suite and not coding)
    write_new(starter | workflow, advice)
    for path in starter | workflow:
        say(f"Wrote {display_name(path)}")
    for step in (*first_steps, *steps):
        say(f"\n{step}")


def _try_the_example(folder: Path) -> str:
    from memtrial.files.text import display_name

    suite = [] if folder.resolve() == Path.cwd() else [display_name(folder)]
    control, treatment = (display_name(folder / name) for name in ("memory.md", "memory-edited.md"))
    command = shlex.join(["memtrial", "run", *suite, "--control", control, "--treatment", treatment])
    return f"Next, try the example's edit:\n\n  {command}"


def _workflow(
    folder: Path, memory: Path | None, install: str | None, starter: dict[Path, bytes]
) -> tuple[dict[Path, bytes], list[str]]:
    """The files to write, and what is left for the user to do."""
    import tomllib

    from memtrial.files.text import display_name, similar_file
    from memtrial.location import SUITE_FILE
    from memtrial.scaffold import github
    from memtrial.scaffold.source import given_source, installed_source
    from memtrial.suite.config import SuiteSettings
    from memtrial.suite.file import read_settings

    root, suite = github.repository_root(folder), folder / SUITE_FILE
    example = folder / "memory.md" if folder / "memory.md" in starter else None
    memory = memory or example or github.usual_memory(folder)
    source = installed_source(root) if install is None else given_source(install, root)
    settings = SuiteSettings.model_validate(tomllib.loads(starter[suite].decode())) if starter else read_settings(suite)
    system = github.gated_system(memory)
    secrets = github.secrets_needed(settings, system)
    has_workspace = any(agent.memory.as_files for agent in settings.agents.values())
    edited = "an instruction file" if has_workspace and memory.is_dir() else display_name(memory)
    steps = [f"Commit these files, and every pull request that edits {edited} gets a trial."]
    if has_workspace:
        steps.append("In the workflow, add a step that installs the coding agent and what your tests need.")
    if system:
        steps.append("In the workflow, add any other package or secret that the system needs, such as its model's.")
    if memory != example and not memory.exists():
        steps.append(f"{display_name(memory)} does not exist, and the workflow fails without it.{similar_file(memory)}")
    if secrets:
        steps.append(f"Give the repository these secrets: {', '.join(secrets)}.")
    if not source:
        steps.append(
            "This copy of memtrial came from a place that CI cannot reach. Set the repository variable "
            "MEMTRIAL_INSTALL to an address for pip, such as git+https://HOST/PATH@COMMIT."
        )
    workflow = github.workflow_file(root, folder, memory, source, secrets, github.needs_history(settings), system)
    return {**workflow, **(source.files if source else {})}, steps
