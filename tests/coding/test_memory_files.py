"""An instruction file reaches the agent byte for byte, or the trial says that it was not tested."""

import codecs
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memtrial import InputError
from memtrial.arms.blocks import Block
from memtrial.arms.placebos import FILLERS, placebo
from memtrial.sources import MemoryFiles, read_source
from memtrial_agents.workspace.memory_files import files_of
from memtrial_memory import Memory
from support.repositories import OBEY, RULES, replies, warned

PIECES = [
    "# Title",
    "- one",
    "  - inner",
    "1. step",
    "Prosé.",
    "",
    " ",
    "\t",
    "```",
    "---",
    "<!-- c -->",
    "@a.md",
    "\f",
]
LINES = st.lists(st.tuples(st.sampled_from(PIECES) | st.text(max_size=4), st.sampled_from(["\n", "\r\n", "\r", ""])))
SAVED = [
    (b"", "utf-8"),
    (codecs.BOM_UTF8, "utf-8"),
    (b"", "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (b"", "cp1252"),
]
CONTENTS = st.binary(max_size=40) | st.builds(
    lambda lines, saved: saved[0] + "".join(map("".join, lines)).encode(saved[1], "replace"),
    LINES,
    st.sampled_from(SAVED),
)
SHOW = 'for f in $(find . -path ./.git -prune -o -name "*.md" -print | LC_ALL=C sort); do echo $f $(cat $f); done\n'
CODEX = 'type = "command"\npreset = "codex"\ncommand = ["true"]'


@given(st.dictionaries(st.sampled_from(["AGENTS.md", "a/CLAUDE.md", ".cursorrules", "x/y.json"]), CONTENTS, min_size=1))
def test_any_files_come_back_from_the_store_as_they_were(files):
    with tempfile.TemporaryDirectory() as name, Memory.open(Path(name, "store.db")) as memory:
        folder = Path(name, "memory")
        for path, data in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(data)
        first = next(iter(files))
        for source, expected in ((folder, files), (folder / first, {"ONE.md": files[first]})):
            version = read_source(source, None, MemoryFiles(["x"])).version
            memory.versions.add(version, "test")
            stored = files_of(memory.versions.get(version.id).entries, "ONE.md")
            assert {path: file.data for path, file in stored.items()} == expected


def test_odd_files_reach_the_copy_unchanged(shop):
    files = {
        "a/AGENTS.md": "- Één.\r\n- Two.\n<!-- kept -->".encode("utf-16"),
        "b/CLAUDE.md": codecs.BOM_UTF8 + b"@../app.txt\r\n\r\n\r\n",
        "c/AGENTS.md": b"",
        ".claude/logo.png": bytes(range(256)),
        ".claude/hook.sh": b"#!/bin/sh\necho hooked\n",
    }
    shop.write(files)
    (shop.folder / ".claude/hook.sh").chmod(0o755)
    (shop.folder / "CLAUDE.md").symlink_to("AGENTS.md")
    compare = "".join(f"cmp {name} {shop.folder}/{name} 2>&1\n" for name in files)
    shop.describe(compare + "readlink CLAUDE.md; .claude/hook.sh" + OBEY, memory='include = [".claude/**"]')
    shop.commit()
    shop.edit()
    trial = shop.run()
    assert replies(trial, "control") == replies(trial, "treatment") == {"AGENTS.md\nhooked"}
    assert len(trial.changes) == 1


@pytest.mark.parametrize(
    ("control", "treatment", "setting", "before", "after"),
    [
        ("git:HEAD:.", ".", "", "./AGENTS.md old|./sub/AGENTS.md inner", "./AGENTS.md new|./sub/AGENTS.md edited"),
        ("none", "../folder", "", "", "./CLAUDE.md other"),
        ("git:HEAD:AGENTS.md", "AGENTS.md", "", *(f"./AGENTS.md {a}|./sub/AGENTS.md inner" for a in ("old", "new"))),
        ("none", "sub/AGENTS.md", "", "./AGENTS.md old", "./AGENTS.md old|./sub/AGENTS.md edited"),
        ("AGENTS.md", "../draft.md", "", *(f"./AGENTS.md {a}|./sub/AGENTS.md inner" for a in ("new", "draft"))),
        (
            "none",
            "../draft.md",
            'file = "AGENTS.md"',
            "./sub/AGENTS.md inner",
            "./AGENTS.md draft|./sub/AGENTS.md inner",
        ),
    ],
)
def test_where_each_kind_of_memory_goes(shop, control, treatment, setting, before, after):
    shop.describe(SHOW, memory=f'workspace = "git:HEAD"\n{setting}')
    shop.write({"AGENTS.md": "old\n", "sub/AGENTS.md": "inner\n"})
    shop.commit()
    shop.write(
        {"AGENTS.md": "new\n", "sub/AGENTS.md": "edited\n", "../draft.md": "draft\n", "../folder/CLAUDE.md": "other\n"}
    )
    trial = shop.run(control, treatment)
    assert [replies(trial, arm) for arm in ("control", "treatment")] == [
        {t.replace("|", "\n")} for t in (before, after)
    ]


@pytest.mark.parametrize("path", [".", "AGENTS.md"])
def test_stored_versions_are_memories(shop, path):
    shop.describe("cksum < AGENTS.md" + OBEY)
    shop.write({"AGENTS.md": RULES + "- Be kind.\r\n- Be brief."})
    first = shop.run(f"git:HEAD:{path}", path)
    shop.edit("- Something else.\n")
    swapped = shop.run(first.treatment, first.control)
    assert replies(swapped, "control") == replies(first, "treatment") != replies(first, "control")
    assert replies(swapped, "treatment") == replies(first, "control")


def test_a_memory_with_no_clear_place_is_refused(shop):
    shop.write({"sub/AGENTS.md": "inner\n", "../draft.md": "draft\n"})
    with pytest.raises(InputError, match=r'as with file = ".*AGENTS\.md"'):
        shop.run("none", "../draft.md")
    with pytest.raises(InputError, match="one is a file and the other a folder"):
        shop.run(".", "../draft.md")


def test_a_secret_in_the_agent_s_settings_is_not_stored(shop):
    shop.describe(memory='include = [".mcp.json"]')
    shop.write({".mcp.json": json.dumps({"key": "sk-" + "a1B2" * 10})})
    with pytest.raises(InputError, match="holds a secret"):
        shop.run()


@pytest.mark.parametrize("name", ["docs/style.md", ".claude/settings.json"])
def test_a_change_to_an_import_or_a_setting_is_untested_until_it_is_included(shop, name):
    shop.write({"AGENTS.md": RULES + "\n@docs/style.md\n", "docs/style.md": "Old.\n", ".claude/settings.json": "{}\n"})
    shop.describe(top='untested = "block"')
    shop.commit()
    shop.write({name: "[]\n"})
    trial = shop.run()
    assert trial.gate == "undecided" and name in json.dumps(json.loads(trial.to_json())["untested"])
    shop.describe(f"cat {name}" + OBEY, top='untested = "block"', memory=f'include = ["{name}"]')
    trial = shop.run()
    assert (trial.gate, replies(trial, "treatment")) == ("pass", {"[]"})


def test_an_agent_that_never_reads_its_files_is_untested(shop):
    shop.describe("echo done > app.txt", top='untested = "block"')
    shop.edit()
    trial = shop.run()
    assert trial.gate == "undecided" and "may never read its instruction files" in trial.to_json()


LONG = "".join(f"- Rule {number} {'is long ' * 20}\n" for number in range(200))


@pytest.mark.parametrize(
    ("old", "new", "unloaded", "is_too_long"),
    [
        ({"CLAUDE.md": "a"}, {"CLAUDE.md": "b"}, "CLAUDE.md", False),
        ({"AGENTS.md": "Read CLAUDE.md.", "CLAUDE.md": "a"}, {"CLAUDE.md": "b"}, None, False),
        ({"AGENTS.override.md": "a"}, {"AGENTS.md": "b"}, "AGENTS.md", False),
        ({"AGENTS.md": LONG}, {"AGENTS.md": LONG + "- Last.\n"}, "the end of AGENTS.md", True),
        ({"AGENTS.md": LONG}, {"AGENTS.md": "- First.\n" + LONG}, None, True),
    ],
)
def test_what_codex_does_not_load(shop, old, new, unloaded, is_too_long):
    shop.describe(agent=CODEX)
    shop.write(old)
    shop.commit()
    shop.write(new)
    trial = shop.run(max_calls=0)
    assert list(trial.plan.ignored) == [f"{unloaded}, which the agent's program does not load"] * bool(unloaded)
    assert warned(trial, "Codex reads only the first 32,768 bytes of AGENTS.md") == is_too_long


def test_a_part_of_the_project_as_the_memory_is_pointed_out(shop):
    shop.write({"gen/AGENTS.md": RULES})
    assert warned(shop.run("none", "gen", max_calls=0), "go at the top of the workspace")


@pytest.mark.parametrize("path", [".", "AGENTS.md"])
def test_a_placebo_only_adds_whole_lines_to_prose(shop, path):
    rules = "---\r\nname: a\r\n---\r\n# Rules\r\n\r\nIntro.\r\n\r\n"
    rules += "- a\r\n  - b\r\n- c\r\n\r\n1. x\r\n2. y\r\n\r\n```\r\nls\r\n```\r\n"
    shop.write({"AGENTS.md": rules, "sub/CLAUDE.md": "Short.\n", ".mcp.json": "{}\n"})
    version = read_source(path, None, MemoryFiles([".mcp.json"])).version
    block = Block("id", version, range(len(version.entries)), as_files=True)
    plain = files_of(version.entries, "AGENTS.md")
    for number in range(1, 40):
        padded = files_of(placebo(block, number).entries, "AGENTS.md")
        assert padded != plain and padded.keys() == plain.keys() and padded.get(".mcp.json") == plain.get(".mcp.json")
        for name, file in padded.items():
            lines = [
                line for line in file.data.decode().splitlines() if line and line.removeprefix("- ") not in FILLERS
            ]
            assert lines == list(filter(None, plain[name].data.decode().splitlines()))
        for whole in (b"---\r\nname: a\r\n---", b"- a\r\n  - b", b"1. x\r\n2. y", b"```\r\nls\r\n```"):
            assert whole in padded["AGENTS.md"].data
