import subprocess
from pathlib import Path

import pytest

from memtrial.files import limits
from memtrial.sources import load_memory, read_memory
from memtrial_memory import InputError, Memory


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def commit():
    git("init", "-b", "main")
    git("add", "-A")
    git("commit", "-m", "memory")


def texts(spec):
    return [(entry.source, entry.text) for entry in read_memory(spec).version.entries]


@pytest.fixture
def memory(tmp_path):
    with Memory.open(f"sqlite:///{tmp_path / 'store.db'}") as opened:
        yield opened


@pytest.fixture
def notes(save):
    save("notes/b.md", "- two\n")
    save("notes/a/z.txt", "one")
    save("notes/CLAUDE.md", "See @../docs/style.md.\n")
    save("notes/.claude/rules/api.md", "---\npaths: src/**\n---\n- rule\n")
    save("docs/style.md", "Be brief.")
    for clutter in (".env", ".claude/settings.json", "b.md~", "~$book.xlsx", "Thumbs.db"):
        save(f"notes/{clutter}", "TOKEN=1")
    save("notes/logo.png", b"\x89PNG\r\n")
    Path("notes/AGENTS.md").symlink_to("CLAUDE.md")
    Path("notes/a/loop").symlink_to("..")


def test_a_folder_is_its_text_files_in_order_each_once(notes):
    assert texts("notes") == [
        (".claude/rules/api.md", "rule"),
        ("CLAUDE.md", "See @../docs/style.md."),
        ("../docs/style.md", "Be brief."),
        ("a/z.txt", "one"),
        ("b.md", "two"),
    ]
    assert read_memory("notes").warnings == ("notes: left out what is not text: logo.png.",)


@pytest.mark.parametrize("path", ["notes", "./notes/", "notes/b.md", "notes/AGENTS.md", "."])
def test_a_revision_has_the_version_of_its_checkout(notes, save, path):
    commit()
    checkout = read_memory(path).version
    save("notes/b.md", "- edited")
    save("docs/style.md", "Edited.")
    assert read_memory(f"git:main:{path}").version == checkout != read_memory(path).version


def test_the_name_and_the_encoding_of_a_file_do_not_change_its_version(save):
    clean = read_memory(save("a.md", "# Café\n\n- one\n")).version
    assert read_memory(save("b.txt", "# Café\r\n\r\n- one".encode("utf-16"))).version == clean


def test_git_paths_are_relative_to_the_working_folder(notes, monkeypatch):
    commit()
    monkeypatch.chdir("notes")
    assert texts("git:HEAD:b.md") == [("", "two")]
    with pytest.raises(InputError, match=r"Write git:HEAD:\.\./docs"):
        read_memory("git:HEAD:docs")


def test_a_revision_is_found_from_inside_a_git_hook(notes, folder, monkeypatch):
    commit()
    monkeypatch.setenv("GIT_DIR", str(folder / ".git"))
    assert texts("git:HEAD:notes/b.md") == [("", "two")]


def test_a_file_that_is_new_on_the_branch_is_none_before_it(notes, save):
    commit()
    save("new/rules.md", "- new")
    loaded = read_memory("git:main:new/rules.md")
    assert loaded.version == read_memory("none").version
    assert "does not exist at main" in loaded.warnings[0]
    with pytest.raises(InputError, match=r'neither at main nor in the working tree\. Did you mean "rules\.md"'):
        read_memory("git:main:new/rule.md")


@pytest.mark.parametrize(
    ("spec", "cause"),
    [("git:mian:notes", 'Did you mean "main"'), ("git:--all:notes", "no revision"), ("git:main", "and a path")],
)
def test_a_bad_revision_is_explained(notes, spec, cause):
    commit()
    with pytest.raises(InputError, match=cause):
        read_memory(spec)


def test_a_shallow_clone_says_how_to_fetch(notes, save, folder, monkeypatch):
    commit()
    save("notes/b.md", "- edited")
    commit()
    git("clone", "--depth=1", folder.as_uri(), "../clone")
    monkeypatch.chdir("../clone")
    with pytest.raises(InputError, match="fetch-depth: 0"):
        read_memory("git:HEAD~1:notes")


def test_imports_are_followed_once_and_not_in_code(save):
    save("CLAUDE.md", "Ask @alice. Read **@docs/a.md**, not `@b.md`.\n\n```\n@b.md\n```\n")
    save("docs/a.md", "@../CLAUDE.md @../package.json")
    save("b.md", "never")
    save("package.json", '{"name": "shop"}')
    assert [source for source, _ in texts("CLAUDE.md")] == ["", "", "docs/a.md", "package.json"]
    assert read_memory("CLAUDE.md").warnings == ()


@pytest.mark.parametrize("prefix", ["", "git:HEAD:"])
def test_imports_and_links_reach_nothing_hidden_or_outside_the_project(save, prefix):
    outside = save("../private.md", "private").resolve()
    save(".env", "private")
    save("notes/CLAUDE.md", f"@../../private.md @{outside} @../.env @../.git/config @~/x.md @out.md @gone.md")
    Path("notes/out.md").symlink_to(outside)
    commit()
    loaded = read_memory(prefix + "notes")
    assert len(loaded.version.entries) == 1
    assert len(loaded.warnings) == 8
    with pytest.raises(InputError, match="is a link"):
        read_memory(prefix + "notes/out.md")


def test_a_long_memory_md_names_the_first_line_that_may_not_load(save):
    (warning,) = read_memory(save("MEMORY.md", "".join(f"- fact {n}\n" for n in range(1, 203)))).warnings
    assert 'line 201 ("- fact 201")' in warning


def test_a_folder_past_the_limit_is_refused(notes, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_FILES", 3)
    with pytest.raises(InputError, match="limit of 3 files"):
        read_memory("notes")


def test_a_loaded_version_is_stored_and_found_by_ref_and_id(save, memory):
    version = load_memory(save("a.md", "- one"), memory).version
    memory.versions.set_ref("live", version.id)
    for name in ("live", version.id[:8]):
        assert load_memory(name, memory).version.entries == version.entries
    with pytest.raises(InputError, match='Did you mean "live"'):
        load_memory("lvie", memory)
    save("live", "- a file")
    with pytest.raises(InputError, match=r"both a path and a name in the store\. Write \./live"):
        load_memory("live", memory)
    assert load_memory("./live", memory).version.text == "- a file\n"


def test_now_is_the_current_beliefs(memory):
    memory.believe("refund.days", "Refunds take five days.", evidence="policy")
    assert [entry.text for entry in load_memory("now", memory).version.entries] == ["Refunds take five days."]
