"""`memtrial init`, and the workflow that it writes."""

import json
import os
import shlex
import shutil
import subprocess
import sysconfig
from types import SimpleNamespace

import pytest
import yaml

from memtrial import InputError
from memtrial.scaffold.source import given_source, installed_source
from memtrial.suite import load_suite
from support.suites import Project, run_command

ADDRESS = "git+https://git.test/team/memtrial@0123abc"
MEMORY = "agent's $notes/mémoire `1`.md"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "-q", "--allow-empty", "-m", "A change")


def job_of(folder):
    (file,) = (folder / ".github" / "workflows").iterdir()
    return yaml.safe_load(file.read_text(encoding="utf-8"))["jobs"]["trial"]


def run_job(repository, runner):
    """The job's shell steps, on a checkout like GitHub's. What the cache keeps is all that a run leaves the next."""
    git(repository, "checkout", "-q", "--detach", "main")
    git(repository, "merge", "-q", "--no-ff", "-m", "Merge", "edit/$(x)")
    checkout, temp, cache, tools = (runner / name for name in ("checkout", "temp", "cache", "tools"))
    for folder in (checkout, temp):
        shutil.rmtree(folder, ignore_errors=True)
    for folder in (temp, tools):
        folder.mkdir(parents=True, exist_ok=True)
    (temp / "summary").touch()
    (tools / "python").write_text('#!/bin/sh\nprintf "%s\\n" "$@" > "$RUNNER_TEMP/installed"\n')  # pip needs a network
    (tools / "python").chmod(0o755)
    path = os.pathsep.join([str(tools), sysconfig.get_path("scripts"), os.environ["PATH"]])
    job, code = job_of(repository), 0
    variables = {**os.environ, **job["env"], "PATH": path, "RUNNER_TEMP": temp, "GITHUB_STEP_SUMMARY": temp / "summary"}
    for step in job["steps"]:
        action, given = step.get("uses", "").partition("@")[0], step.get("with", {})
        place = given.get("path", "").replace("${{ runner.temp }}", str(temp))
        if code and step.get("if") != "always()":
            continue
        if "run" in step:
            own = variables | step.get("env", {})
            code = subprocess.run(["bash", "-e", "-c", step["run"]], cwd=checkout, env=own).returncode
        elif action == "actions/checkout":
            git(runner, "clone", "-q", f"--depth={given['fetch-depth']}", repository.as_uri(), checkout)
        elif action == "actions/cache/restore" and cache.exists():
            shutil.copytree(cache, place)
        elif action == "actions/cache/save":
            shutil.rmtree(cache, ignore_errors=True)
            shutil.copytree(place, cache)
        elif action == "actions/upload-artifact":
            shutil.copytree(place, temp / "artifact")
    git(repository, "checkout", "-q", "edit/$(x)")
    assert (temp / "installed").read_text().splitlines() == ["-m", "pip", "install", ADDRESS]
    assert (temp / "artifact" / "report.html").exists()
    return code, (temp / "summary").read_text(), json.loads((temp / "artifact" / "report.json").read_text())


@pytest.fixture
def repository(tmp_path):
    """A suite in a subfolder, with its workflow, and a branch to edit its memory on."""
    root = tmp_path / "repository"
    (root / MEMORY).parent.mkdir(parents=True)
    git(root, "init", "-q", "-b", "main")
    Project(root / "my suite", "return WRONG if edited and case == 'C1' else RIGHT", agent='version = "1"')
    (root / MEMORY).write_text("- A plain note.\n")
    done = run_command(root / "my suite", "init", "--github", "--memory", f"../{MEMORY}", "--install", ADDRESS)
    assert done.returncode == 0, done.stderr
    commit(root)
    git(root, "checkout", "-q", "-b", "edit/$(x)")
    return root


def test_the_printed_command_runs_the_example(tmp_path):
    (command,) = (line for line in run_command(tmp_path, "init", "a b").stdout.splitlines() if "memtrial run" in line)
    done = run_command(tmp_path, *shlex.split(command)[1:], "--json", "out.json")
    assert done.returncode == 0 and "helps router on 2 cases" in done.stdout
    assert load_suite(tmp_path / "a b" / "memtrial.toml").agents["router"].uses_placebos


@pytest.mark.parametrize(
    ("mine", "arguments", "words"),
    [
        ("cases.csv", ["--github"], "cases.csv already exists"),
        (".github", ["--github"], ".github is a file, not a folder"),
        ("notes.md", ["--memory", "notes.md"], "Add --github"),
        ("notes.md", ["--github", "--memory", "../notes.md"], "is outside"),
        ("notes.md", ["--github", "--memory", "${{ secrets.X }}"], "cannot stand in a workflow"),
    ],
)
def test_a_refusal_writes_nothing(tmp_path, mine, arguments, words):
    (tmp_path / mine).write_text("mine")
    done = run_command(tmp_path, "init", *arguments)
    assert done.returncode == 2 and words in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {mine: "mine"}


def test_the_workflow_fails_a_harmful_edit_and_keeps_the_store(repository, tmp_path):
    (repository / MEMORY).write_text("- A plain note.\n- EDITED.\n")
    commit(repository)
    code, summary, _ = run_job(repository, tmp_path / "runner")
    assert code == 1 and "Do not ship: this edit harms triage on 1 case." in summary
    assert "is harmed by this change:\n  - Added: `EDITED.`" in summary
    (repository / MEMORY).write_text("- A plain note.\n- Mended.\n")
    commit(repository)
    code, summary, report = run_job(repository, tmp_path / "runner")
    assert (code, report["calls"]["made"], report["calls"]["reused"]) == (0, 15, 15)


@pytest.mark.parametrize(("without", "kind"), [("main", "added"), ("edit/$(x)", "removed")])
def test_a_memory_that_one_side_lacks_is_none(repository, tmp_path, without, kind):
    git(repository, "checkout", "-q", without)
    (repository / MEMORY).unlink()
    commit(repository)
    if without == "main":
        git(repository, "checkout", "-q", "-B", "edit/$(x)")
        (repository / MEMORY).write_text("- A new note.\n")
        commit(repository)
    code, _, report = run_job(repository, tmp_path / "runner")
    assert (code, [change["kind"] for change in report["changes"]]) == (0, [kind])


def test_actionlint_passes_with_and_without_secrets(repository, tmp_path, actionlint):
    tables = '[collector]\nurl = "env:TRACES"\nheaders = { authorization = "Bearer env:TRACES_KEY" }'
    project = Project(tmp_path / "other", agent='type = "openai"\nmodel = "m"', tables=tables)
    project.write("CLAUDE.md", "- A note.\n")
    assert "secrets: OPENAI_API_KEY, TRACES, TRACES_KEY." in project.command("init", "--github").stdout
    assert {"OPENAI_API_KEY": "${{ secrets.OPENAI_API_KEY }}"}.items() <= job_of(project.folder)["steps"][4][
        "env"
    ].items()
    files = list(tmp_path.glob("*/.github/workflows/*.yml"))
    done = subprocess.run([actionlint, *files], cwd=tmp_path, capture_output=True, text=True)
    assert (len(files), done.returncode, done.stdout) == (2, 0, "")


@pytest.mark.parametrize("text", ["memtrial", "memtrial[dask]==0.1", "", "https://me:token@git.test/memtrial.whl"])
def test_a_bare_name_or_a_login_is_no_source(tmp_path, text):
    with pytest.raises(InputError, match="--install"):
        given_source(text, tmp_path)


def test_the_source_is_where_this_copy_came_from(tmp_path, monkeypatch):
    def source(**origin):
        distribution = SimpleNamespace(read_text=lambda name: json.dumps(origin) if origin else None)
        monkeypatch.setattr("importlib.metadata.distribution", lambda name: distribution)
        return installed_source(tmp_path / "root")

    from_git = source(url="https://me:token@git.test/m", vcs_info={"vcs": "git", "commit_id": "abc"}, subdirectory="s")
    assert from_git.requirement == "memtrial @ git+https://git.test/m@abc#subdirectory=s"
    from_web = source(url="https://files.test/m.whl", archive_info={"hashes": {"sha256": "ff"}})
    assert from_web.requirement == "memtrial @ https://files.test/m.whl#sha256=ff"
    (tmp_path / "m.whl").write_bytes(b"wheel")
    copied = source(url=(tmp_path / "m.whl").as_uri(), archive_info={})
    assert copied.files == {tmp_path / "root" / copied.requirement: b"wheel"}
    assert source() is source(url=tmp_path.as_uri(), dir_info={}) is None
    git(tmp_path, "init", "-q")
    commit(tmp_path)
    pushed = git(tmp_path, "rev-parse", "HEAD")
    git(tmp_path, "remote", "add", "origin", "https://git.test/m")
    git(tmp_path, "update-ref", "refs/remotes/origin/HEAD", pushed)
    commit(tmp_path)
    assert source(url=tmp_path.as_uri(), dir_info={}).requirement == f"memtrial @ git+https://git.test/m@{pushed}"
