"""`propose` patches every text format that it reads."""

import json
import subprocess

import pytest

import memtrial
from memtrial.proposals.patch import make_patch
from memtrial.sources import read_memory
from support.suites import Project


def keyed(texts):
    return [(text.split()[0].lower(), text) for text in texts]


def entity(name, texts):
    return json.dumps({"type": "entity", "name": name, "entityType": "team", "observations": texts}) + "\n"


def letta(texts):
    return json.dumps({"core_memory": [{"label": key, "value": text} for key, text in keyed(texts)]})


FORMATS = {
    "mcp.jsonl": lambda texts: entity("Desk", texts),
    "entities.jsonl": lambda texts: "".join(entity(key, [text]) for key, text in keyed(texts)),
    "mem0.json": lambda texts: json.dumps({"results": [{"id": k, "memory": t} for k, t in keyed(texts)]}, indent=1),
    "store.json": lambda texts: json.dumps(
        [{"namespace": ["a"], "key": key, "value": {"content": text}} for key, text in keyed(texts)]
    ),
    "desk.af": letta,
    "twice.af": lambda texts: json.dumps(letta(texts)),
    "object.json": lambda texts: json.dumps({"desk": dict(keyed(texts))}, indent=2),
    "records.json": lambda texts: json.dumps([{"key": key, "text": text} for key, text in keyed(texts)], indent=1),
    "strings.json": json.dumps,
    "pairs.csv": lambda texts: "key,value\r\n" + "".join(f"{key},{text}\r\n" for key, text in keyed(texts)),
    "cells.tsv": lambda texts: "topic\tanswer\n" + "".join(f"desk\t{text}\n" for text in texts),
    "CLAUDE.md": lambda texts: "<!-- top -->\n\n" + "".join(f"- {text}\n" for text in texts) + "\n<!-- end -->\n",
}
KIND, REFUSE, THANK = "Be kind.", "Refuse café refunds.", "Thank them."
CHANGES = {
    "remove": ([KIND, REFUSE, THANK], [KIND, THANK]),
    "remove two": ([KIND, REFUSE, THANK], [KIND]),
    "edit": ([KIND, REFUSE, THANK], [KIND, "Refuse late ones.", THANK]),
    "restore": ([KIND, THANK], [KIND, REFUSE, THANK]),
}


def cannot_restore(name, change):
    """There the restored record would need metadata of its own, or is inside a string."""
    return change == "restore" and name in ("entities.jsonl", "twice.af")


@pytest.mark.parametrize(("name", "change"), [(n, c) for n in FORMATS for c in CHANGES if not cannot_restore(n, c)])
def test_the_patched_file_is_the_proposed_memory_as_its_tool_would_write_it(tmp_path, monkeypatch, name, change):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / name
    harmful, mended = (FORMATS[name](texts).encode() for texts in CHANGES[change])
    path.write_bytes(mended)
    proposed = read_memory(path).version
    path.write_bytes(harmful)
    patch, _ = make_patch(name, tmp_path, [read_memory(path).version], proposed, None)
    subprocess.run(["git", "apply"], input=patch, check=True, capture_output=True)
    assert read_memory(path).version == proposed
    if change != "restore" and name != "twice.af":  # whose block is emptied
        assert path.read_bytes() == mended


def test_propose_removes_one_observation_from_an_mcp_memory(tmp_path):
    project = Project(tmp_path, "return WRONG if 'Refuse' in request.memory else RIGHT", cases=1)
    project.write("old.jsonl", entity("Desk", [KIND]))
    project.write("new.jsonl", entity("Desk", [KIND, REFUSE, THANK]))
    proposal = memtrial.propose(project.run("old.jsonl", "new.jsonl"))
    subprocess.run(["git", "apply"], input=proposal.patch, cwd=proposal.patch_folder, check=True)
    assert (tmp_path / "new.jsonl").read_text() == entity("Desk", [KIND, THANK])
