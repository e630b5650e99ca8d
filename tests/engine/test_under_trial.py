"""The engine under a real trial: `live` against `now`, and the trial's rows through export and erasure."""

import json
import subprocess
import sys

from memtrial_memory import Claim, Memory

FILES = {
    "memtrial.toml": """
        name = "desk"
        cases = "cases.csv"
        [fields]
        answer = ["yes", "no"]
        [memory]
        delivery = "recall"
        top_k = 1
        embedder = "hashed"
        query = ["body"]
        [agents.desk]
        type = "python"
        target = "agent.py:decide"
        answer_key = "key.csv"
    """,
    "cases.csv": "id,body\nrefund,Can I get a refund?\nhours,When do you open?\n",
    "key.csv": "id,answer\nrefund,yes\nhours,yes\n",
    "agent.py": "def decide(r):\n    return {'answer': 'no' if 'never' in r.memory else 'yes', 'saw': r.memory}\n",
}


def replies(memory):
    rows = memory.namespace.database.read(lambda tx: tx.rows("SELECT reply FROM runs"))
    return {json.loads(reply)["saw"] for (reply,) in rows}


def test_what_the_agents_learned_is_trialled_moved_and_erased(memory, tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    with Memory.open(tmp_path / "origin.db") as origin:
        origin.believe_all([Claim("refunds", "A refund is always possible."), Claim("hours", "We open at nine.")])
        origin.release(origin.snapshot())
        origin.believe("refunds", "A refund is never possible.")
        command = [
            sys.executable,
            "-m",
            "memtrial",
            "run",
            "--control",
            "live",
            "--treatment",
            "now",
            "--db",
            "origin.db",
        ]
        trial = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert trial.returncode == 1, trial.stdout + trial.stderr
        origin.export_to(tmp_path / "all.jsonl")

    memory.import_from(tmp_path / "all.jsonl")
    in_production = {memory.recall("Can I get a refund?", 1, at="live", embedder="hashed").block}
    assert replies(memory) == in_production | {"- A refund is never possible.\n"}
    memory.erase(containing="never possible")
    assert replies(memory) == in_production
    memory.erase_namespace()
    assert replies(memory) == set()
