"""The examples in the docs, run as a reader would run them: each page in order, in an empty folder.

A file of docs/examples that the page links to is copied there, and a block with title="NAME" is written to that file.
`sh` and `python` blocks run, unless they are marked `skip`.
A shell block must exit 0, or as `exit=N` says.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from docs import reference
from docs.reference import commands, suite_file
from support import unavailable
from support.mem0_model import as_mem0_expects
from support.model_server import ModelServer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "datasets/README.md", *sorted(ROOT.glob("docs/*.md"))]

# One process runs a whole page, so that its Python blocks share their names and leave nothing in this one.
RUNNER = """
import pathlib, subprocess, sys
names = {"__name__": "__main__"}
for kind, detail, line, text in STEPS:
    print(f"--- line {line}", flush=True)
    if kind == "file":
        pathlib.Path(detail).parent.mkdir(parents=True, exist_ok=True)
        pathlib.Path(detail).write_text(text, encoding="utf-8")
    elif kind == "python":
        exec(compile("\\n" * line + text, PAGE, "exec"), names)
    elif (code := subprocess.run(["bash", "-e", "-c", text]).returncode) != detail:
        sys.exit(f"{PAGE}, line {line}: exit {code}, not {detail}")
"""


def steps_of(page):
    text = page.read_text(encoding="utf-8")
    for name in re.findall(r"\]\(examples/(\w+\.py)\)", text):
        yield "file", name, 0, (ROOT / "docs/examples" / name).read_text(encoding="utf-8")
    for token in MarkdownIt().parse(text):
        language, *marks = shlex.split(token.info) or [""]
        settings = dict(mark.partition("=")[::2] for mark in marks)
        if token.type != "fence" or "skip" in settings:
            continue
        if "title" in settings:
            yield "file", settings["title"], token.map[0] + 1, token.content
        elif language in ("sh", "python"):
            yield language, int(settings.get("exit", 0)), token.map[0] + 1, token.content


@pytest.fixture
def model_for_mem0():
    with ModelServer(as_mem0_expects) as server:
        yield server


@pytest.mark.parametrize("page", [page for page in PAGES if any(steps_of(page))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, request):
    shell = " ".join(text for kind, _, _, text in steps_of(page) if kind == "sh")
    for program in set(re.findall(r"\b(curl|git|jq) ", shell)):
        shutil.which(program) or unavailable(f"The page's examples need {program}. Install it.")
    folder = tmp_path / "reader"
    folder.mkdir()
    script = tmp_path / "page.py"
    script.write_text(f"PAGE = {page.name!r}\nSTEPS = {list(steps_of(page))!r}\n{RUNNER}", encoding="utf-8")
    identity = {f"GIT_{role}_{part}": "reader" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    if "tau-ai==" in page.read_text(encoding="utf-8"):
        tau = shutil.which(os.environ.get("MEMTRIAL_TEST_TAU") or "tau")
        tau or unavailable("Tau was not found. Install it as the page says, or name its program in MEMTRIAL_TEST_TAU.")
        (tmp_path / "tau").symlink_to(Path(tau).absolute())  # alone, since its folder has another Python
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, **identity, "PATH": path}
    if page.name == "mem0.md":
        model = request.getfixturevalue("model_for_mem0")
        environment |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "for-the-loopback-model", "HF_HUB_OFFLINE": "1"}
    done = subprocess.run([sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
            assert anchor in {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}, target


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_generated_pages_are_current():
    pages = reference.pages()
    stale = [name for name, text in pages.items() if (ROOT / "docs" / name).read_text(encoding="utf-8") != text]
    assert not stale, f"The code no longer matches {', '.join(stale)}. Run `make docs`, and commit the result."


def test_every_command_has_a_description():
    assert [name for name, command in commands.all_commands() if not command.help] == []


def test_every_setting_has_a_description():
    assert [setting for setting in suite_file.all_settings() if not suite_file.description(*setting)] == []
