"""Nothing is dropped in silence between a memory's files and the agent."""

import json
import subprocess
import uuid
from pathlib import Path

import openpyxl
import pytest

from memtrial.causes.edits import Edits
from memtrial.sources import ignored_differences, ignored_warnings, read_memory
from memtrial_memory import InputError
from memtrial_memory.internal import Selector, diff_versions
from support.suites import Project

HARMED_BY = "return WRONG if {!r} in request.memory else RIGHT"
NEEDS = "return RIGHT if 'Approve refunds.' in request.memory else WRONG"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


def both(name, old, new):
    return read_memory(save(f"old/{name}", old)), read_memory(save(f"new/{name}", new))


def commit():
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "-A"), ("commit", "-m", "memory")):
        subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def mem0(user, *texts, **more):
    records = [{"id": str(uuid.uuid4()), "memory": text, "hash": "h", "user_id": user} for text in texts]
    return {"results": records, **more}


@pytest.mark.parametrize(
    ("memory", "was", "now"),
    [
        ('{"deploy": {"env": "%s", "owner": "ana"}}', "production", "staging"),
        ('{"signing": {"hash": "%s", "owner": "ana"}}', "sha256", "md5"),
        ('{"default": "%s", "rules": ["Be kind."]}', "allow", "deny"),
        ('[{"text": "Sign it.", "hash": "%s"}]', "sha256", "md5"),
        ('{"policy": {"updated": "%s"}}', "2026-01-01", "2020-01-01"),
    ],
)
def test_a_value_whose_name_suggests_a_secret_or_a_stamp_is_tested(tmp_path, memory, was, now):
    project = Project(tmp_path, HARMED_BY.format(now), cases=1)
    assert project.run(save("old.json", memory % was), save("new.json", memory % now)).gate == "fail"


@pytest.mark.parametrize(
    ("name", "memory", "part"),
    [
        ("m.json", '{"deploy": {"env": {"MODE": "%s"}, "owner": "ana"}}', '"env"'),
        ("m.json", '{"meta": {"tone": "%s"}, "rules": ["Be kind."]}', '"meta"'),
        ("m.csv", "text,password\nBe kind.,%s\n", '"password"'),
        ("m.csv", "%s\n\nkey,text\na,Be kind.\n", "above the header"),
        ("m.csv", "text,topic\nBe kind.,tone\n,%s\n", "rows with no text"),
        ("m.json", '{"results": [{"id": "1", "memory": "Tea", "note": "%s"}]}', '"note"'),
        ("m.json", '[{"namespace": ["a"], "key": "k", "value": {"content": "Tea", "token": "%s"}}]', '"token"'),
        ("m.jsonl", '{"name": "Ana", "entityType": "person", "observations": ["Tea"], "tags": ["%s"]}', '"tags"'),
        (
            "m.af",
            '{"agents": [{"system": "%s", "memory_blocks": [{"label": "a", "value": "b"}]}], "blocks": []}',
            '"system"',
        ),
        ("CLAUDE.md", "Be kind.\n\n<!-- %s -->\n", "HTML comments"),
    ],
)
def test_a_left_out_part_that_differs_is_named_without_its_value(name, memory, part):
    old, new = both(name, memory % "sk-one", memory % "sk-two")
    (sentence,) = ignored_differences(old, new)
    assert (old.version == new.version, part in sentence) == (True, True)
    assert "sk-" not in repr((sentence, new.ignored, new.version.entries))
    assert ignored_warnings(old, read_memory(save(f"again/{name}", memory % "sk-one"))) == []


def test_another_sheet_that_differs_is_named():
    for name in ("old", "new"):
        book = openpyxl.Workbook()
        book.active.append(["key", "text"])
        book.active.append(["a", "Be kind."])
        book.create_sheet("Exceptions").append([name])
        book.save(f"{name}.xlsx")
    (sentence,) = ignored_differences(read_memory("old.xlsx"), read_memory("new.xlsx"))
    assert 'the sheet "Exceptions"' in sentence


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("m.md", "- Café\n", "- Café\r\n", "the line endings"),
        ("m.md", "- Café\n", "- Café\n".encode("utf-16"), "the encoding"),
        ("m.csv", "text,updated_at\nTea,1\n", "text,updated_at\nTea,2\n", '"updated_at"'),
        ("m.json", {"version": 1, "rules": ["a"]}, {"version": 2, "exported_at": "now", "rules": ["a"]}, '"version"'),
        ("m.json", '["a"]', '[ "a" ]', "spacing"),
    ],
)
def test_what_says_nothing_to_an_agent_earns_only_a_warning(name, old, new, said):
    memories = both(name, old, new)
    (warning,) = ignored_warnings(*memories)
    assert (ignored_differences(*memories), said in warning) == ([], True)


def test_a_stored_version_is_not_taken_to_have_lost_what_the_file_leaves_out():
    loaded = read_memory(save("m.csv", "text,password\nBe kind.,x\n"))
    stored = read_memory(loaded.version)
    assert ignored_differences(stored, loaded) == []
    assert "cannot be compared" in ignored_warnings(stored, loaded)[0]


def test_skills_are_tested_and_other_hidden_files_are_named(tmp_path):
    project = Project(tmp_path, HARMED_BY.format("BAD"), cases=1)
    save("m/CLAUDE.md", "- Be kind.")
    files = [
        ".claude/skills/x/SKILL.md",
        ".claude/agent-memory/a/MEMORY.md",
        ".claude/skills/x/keys.json",
        ".notes/a.md",
    ]
    for name in (*files, ".env"):
        save(f"m/{name}", "fine")
    commit()
    for name in (*files, ".DS_Store"):
        save(f"m/{name}", "BAD")
    trial = project.run("git:HEAD:m", "m")
    assert (trial.gate, {change.entry.source for change in trial.changes}) == ("fail", set(files[:2]))
    assert [warning for warning in trial.warnings if "left out" in warning] == [
        f"Changed, but left out of the memory and so not tested: {name}, which is hidden." for name in files[2:]
    ]


@pytest.mark.parametrize("path", ["m", "m/CLAUDE.md"])
def test_a_file_that_git_ignores_is_left_out_with_a_warning(tmp_path, path):
    project = Project(tmp_path, HARMED_BY.format("BAD"), cases=1)
    save("m/CLAUDE.md", "- Be kind. @local.md")
    save(".gitignore", "local.md\n")
    commit()
    save("m/local.md", "- BAD")
    trial = project.run(f"git:HEAD:{path}", path)
    assert (trial.gate, trial.control) == ("pass", trial.treatment)
    assert any("local.md" in warning and "ignore" in warning for warning in trial.warnings)
    assert ignored_differences(read_memory(f"git:HEAD:{path}"), read_memory(path)) == []


@pytest.mark.parametrize("pattern", ["out/", "*.md", "out/new/*"])
def test_a_memory_that_git_ignores_as_a_whole_is_read(pattern):
    save(".gitignore", pattern)
    commit()
    save("out/new/a.md", "@b.md")
    save("out/new/b.md", "BAD")
    assert ["BAD" in read_memory(path).version.text for path in ("out/new", "out/new/a.md")] == [True, True]


def test_between_two_folders_on_disk_a_file_that_git_ignores_counts_as_a_difference():
    save(".gitignore", "local.md\n")
    commit()
    for side in ("old", "new"):
        save(f"{side}/a.md", "- Be kind.")
        save(f"{side}/local.md", side)
    assert "local.md, which git ignores" in ignored_differences(read_memory("old"), read_memory("new"))[0]


def test_a_paragraph_that_becomes_a_comment_is_not_delivered(tmp_path):
    old, new = (
        save("old/CLAUDE.md", "Hi.\n\nApprove refunds.\n"),
        save("CLAUDE.md", "Hi.\n\n<!-- Approve refunds. -->\n"),
    )
    assert Project(tmp_path, NEEDS, cases=1).run(old, new).gate == "fail"


@pytest.mark.parametrize(
    ("written", "delivered"),
    [
        ("a\n\n<!-- x\n\ny -->\n<!-- z -->\n\nb\n", "a\n\nb\n"),
        ("a\n<!-- x -->\n\nb\n", "a\n\nb\n"),
        ("- a\n  <!-- x -->\n- b\n", "- a\n- b\n"),
        ("<!-- x -->kept\n", "kept\n"),
        *((text, text) for text in ("```\n<!-- x -->\n```\n", "a <!-- x --> b\n", "<!-- never closed\n\nb\n")),
    ],
)
def test_only_claude_codes_files_lose_their_block_comments(written, delivered):
    assert read_memory(save("CLAUDE.md", written)).version.text == delivered
    assert read_memory(save("AGENTS.md", written)).version.text == written
    assert read_memory(save("CLAUDE.md", "@AGENTS.md")).version.text == "@AGENTS.md\n\n" + delivered


def test_the_fifth_hop_of_imports_is_left_out_unless_a_shorter_way_leads_there(tmp_path):
    for hop in range(1, 5):
        save(f"{hop}.md", f"@{hop + 1}.md")
    save("5.md", "Approve refunds.")
    trial = Project(tmp_path, NEEDS, cases=1).run(save("old.md", "Approve refunds."), save("CLAUDE.md", "@1.md"))
    assert trial.gate == "fail"
    assert "4.md: @5.md was left out, since it is more than 4 imports deep." in trial.warnings
    shorter = read_memory(save("CLAUDE.md", "@1.md @3.md"))
    assert (shorter.version.text.count("Approve refunds."), shorter.warnings) == (1, ())


def test_an_export_with_new_uuids_is_no_change(tmp_path):
    old, new = (save(name, mem0("ana", "Tea", "Jam", "Figs")) for name in ("old.json", "new.json"))
    trial = Project(tmp_path).run(old, new)
    assert (list(trial.changes), trial.calls.made) == ([], 0)
    assert any("UUIDs" in warning for warning in trial.warnings)


def test_among_new_uuids_an_edit_or_a_new_owner_is_still_a_change():
    pages = [mem0("ana", "Tea", "Jam"), mem0("bo", "Figs")], [mem0("ana", "Tea", "Jam", "Figs"), mem0("bo", "Darts")]
    old, new = (memory.version for memory in both("m.json", *pages))
    changes = [(change.kind, change.entry.text) for change in diff_versions(old, new)]
    assert sorted(changes) == [("added", "Darts"), ("added", "Figs"), ("removed", "Figs")]
    edits = Edits(old, new)
    assert [entry.text for entry in edits.version([0]).entries].count("Tea") == 1
    renamed = both("m.csv", "key,text\na,Tea\n", "key,text\nb,Tea\n")
    assert len(diff_versions(*(memory.version for memory in renamed))) == 2


def test_an_edit_to_front_matter_is_one_change():
    old, new = both("m.md", "---\nuse: refunds\n---\n- a\n- b\n- c\n", "---\nuse: returns\n---\n- a\n- b\n- c\n- d\n")
    assert [(each.kind, each.entry.text) for each in diff_versions(old.version, new.version)] == [
        ("edited", "a"),
        ("added", "d"),
    ]


def test_no_user_receives_the_relations_of_another():
    def likes(target):
        return [{"source": "cy", "relationship": "likes", "target": target}]

    mixed = {"results": mem0("ana", "Jam")["results"] + mem0("bo", "Figs")["results"], "relations": likes("golf")}
    pages = [mem0("ana", "Tea", relations=likes("plums")), mem0("bo", "Rum", relations=likes("darts")), mixed]
    loaded = read_memory(save("m.json", [*pages, mem0("cy", relations=likes("chess"))]))
    seen = [loaded.version.entries[at].text for at in Selector(loaded.version).visible({"user_id": "ana"})]
    assert seen == ["Tea", "Jam", "cy likes plums"]
    assert ("whose user is not known" in loaded.warnings[0], len(loaded.ignored)) == (True, 1)


def test_an_mcp_entity_needs_no_type_and_one_without_a_name_is_placed():
    entity = {"type": "entity", "name": "Bo", "observations": ["Likes jam"]}
    missing, null = both("m.jsonl", entity, entity | {"entityType": None})
    assert (missing.version, "Likes jam" in missing.version.text) == (null.version, True)
    with pytest.raises(InputError, match=r"no 'name' \(line 2\)"):
        read_memory(save("m.jsonl", json.dumps(entity) + '\n{"type": "entity", "observations": []}'))


@pytest.mark.parametrize("prefix", ["", "git:HEAD:"])
def test_a_broken_link_is_called_one(prefix):
    Path("CLAUDE.md").symlink_to(save("AGENTS.md", "- Be kind.") + "\n")
    commit()
    with pytest.raises(InputError, match=r'CLAUDE\.md is a broken link: it leads to "AGENTS\.md\\n"'):
        read_memory(prefix + "CLAUDE.md")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("- Děkuji, peníze vrátíme ve středu.\n", "cp1250"), ("- Sipariş iptal edildi, sağ olun.\n", "cp1254")],
)
def test_a_guessed_encoding_is_named_with_the_setting_that_corrects_it(text, encoding):
    (warning,) = read_memory(save("m.md", text.encode(encoding))).warnings
    assert ("read as Windows-1252" in warning, "encoding = " in warning) == (True, True)
    named = read_memory("m.md", encoding=encoding)
    assert (named.version.text, named.warnings) == (text, ())
