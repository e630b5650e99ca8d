import json
from pathlib import Path

import pytest

from memtrial.curation.keys.agreement import cohens_kappa
from memtrial.files.tables import read_table
from memtrial.location import open_memory


def rows(name, *columns):
    found = [row.cells for row in read_table(Path(name), expect=["id"]).rows]
    return [tuple(row[column] for column in columns) for row in found] if columns else found


@pytest.fixture
def log(save):
    """Thirty distinct requests, three times each, with no ids. Request 0 was not always answered alike."""
    lines = [
        {
            "seen": f"2026-03-0{repeat + 1}T09:00:00",
            "body": f"=Order {n} is late" + "!" * repeat,
            "tier": "gold" if n == 7 else "plain",
            "outcome": "link" if n or repeat else "new",
        }
        for repeat in range(3)
        for n in range(30)
    ]
    return save("log.jsonl", "\n".join(map(json.dumps, lines)))


def test_a_sample_has_no_duplicates_and_is_repeatable(log, memtrial):
    for name, options in {"all": "", "a": "-n 5", "b": "-n 5", "c": "-n 5 --seed 1", "more": "-n 9"}.items():
        assert memtrial(f"cases sample log.jsonl --drop outcome --out {name}.csv {options}")[0] == 0
    assert rows("all.csv", "body") == [(f"=Order {n} is late",) for n in range(30)]
    assert list(rows("a.csv")[0]) == ["id", "seen", "body", "tier"]
    assert rows("a.csv") == rows("b.csv") != rows("c.csv")
    assert set(rows("a.csv", "id")) < set(rows("more.csv", "id"))
    assert "already exists" in memtrial("cases sample log.jsonl --out a.csv")[1]


def test_a_sample_can_reach_rare_values_and_leave_out_known_cases(log, memtrial):
    memtrial("cases sample log.jsonl --column body --column tier -n 2 --by tier")
    assert sorted(rows("cases.csv", "tier")) == [("gold",), ("plain",)]
    _, said = memtrial("cases sample log.jsonl --drop outcome --exclude cases.csv --out rest.csv")
    assert "only 28 distinct cases" in said
    assert not set(rows("rest.csv", "body")) & set(rows("cases.csv", "body"))


def test_from_a_log_with_no_ids_to_a_suite_that_loads(log, suite, memtrial):
    suite("")
    Path("cases.csv").unlink()
    memtrial("cases sample log.jsonl --drop outcome")
    assert memtrial("key draft --log log.jsonl --column decision=outcome")[0] == 0
    assert rows("key.csv", "decision", "reviewed", "unstable", "note") == [
        ("link", "no", "yes", "decision: link 2/3, new 1/3"),
        *[("link", "no", "no", "")] * 29,
    ]
    code, said = memtrial("lint --strict")
    assert (code, "30 rows not reviewed" in said) == (0, True)
    assert "already exists" in memtrial("key draft --log log.jsonl --column decision=outcome")[1]


def test_a_draft_from_replies_covers_only_the_missing_cases(suite, save, memtrial):
    suite("id,body\n1,a\n2,b\n3,c\n4,d\n", "id,decision\n1,new\n")
    save("log.json", json.dumps([{"id": 2.0, "reply": {"decision": "LINK"}}, {"id": 3, "reply": {"decision": "huh"}}]))
    memtrial("key draft --log log.json --reply-column reply --missing --out new.csv")
    assert rows("new.csv", "id", "decision", "note") == [
        ("2", "link", ""),
        ("3", "*", 'decision: unusable "huh" 1/1'),
        ("4", "*", "nothing was said about this case"),
    ]


def test_a_draft_from_the_controls_usual_answer(suite, save, memtrial):
    decide = (
        "calls = decide.calls = getattr(decide, 'calls', 0) + 1; wavers = case['id'] == '2' and calls == 7\n"
        "    return {'decision': 'new' if wavers else memory.strip(), 'tags': ['a,b', '=x|y']}"
    )
    suite("id,body\n1,a\n2,b\n", fields="decision = ['link', 'new']\ntags = { type = 'set' }", decide=decide)
    save("old.md", "link")
    assert memtrial("key draft --control old.md --concurrency 1")[0] == 0
    assert rows("key.csv", "decision", "unstable", "note") == [
        ("link", "no", ""),
        ("link", "yes", "decision: link 4/5, new 1/5"),
    ]
    save("new.md", "new")
    memtrial("run --control old.md --treatment new.md --json trial.json")
    first = json.loads(Path("trial.json").read_text())["cases"][0]
    assert (first["reason"], first["control"]["passed"]) == ("unreviewed", first["control"]["runs"])


def test_an_agent_that_only_crashes_drafts_nothing(suite, memtrial):
    suite("id,body\n1,a\n", decide="raise KeyError('subject')")
    code, said = memtrial("key draft --control none")
    assert (code, "KeyError" in said, Path("key.csv").exists()) == (3, True, False)


def test_review_shows_wrong_baselines_beside_what_was_said(suite, save, memtrial):
    key = "id,decision,role\n1,link,guard\n2,new,guard\n3,new,help\n"
    suite("id,body\n1,one\n2,two\n3,three\n", key, decide="return {'decision': memory[:0] + 'link'}")
    memtrial(f"run --control none --treatment {save('new.md', 'Be brief.')}")
    code, said = memtrial("key review --csv review.csv")
    assert (code, "desk 2: two\n  decision: the key expects new; the agent said link 5/5" in said) == (0, True)
    assert rows("review.csv", "case") == [("2",)]
    memtrial("key review --all --json review.json")
    assert [doubt["case"] for doubt in json.loads(Path("review.json").read_text())["doubts"]] == ["2", "3"]


def test_help_on_a_case_that_grades_itself_is_marked_as_copied(suite, save, memtrial):
    key, fields = "id,issue,role\n1,KI-7,help\n", "issue = { pattern = 'KI-\\d+' }"
    suite("id,body\n1,one\n", key, fields, decide="return {'issue': memory}")
    _, said = memtrial(f"run --control none --treatment {save('new.md', 'KI-7')} --json trial.json")
    (case,) = json.loads(Path("trial.json").read_text())["cases"]
    assert (case["verdict"], case["copied"], "grade themselves" in " ".join(said.split())) == ("helped", True, True)


def test_kappa_by_hand():
    # Agreement is 35/50. By chance it would be 0.5 * 0.6 + 0.5 * 0.4 = 0.5, so kappa is 0.2 / 0.5.
    pairs = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    assert cohens_kappa(pairs) == pytest.approx(0.4)
    assert cohens_kappa([("y", "n"), ("n", "y")]) == -1
    assert cohens_kappa([("y", "y")] * 3) is cohens_kappa([]) is None


@pytest.mark.parametrize("with_suite", [False, True])
def test_compare_lists_real_disagreements_only(suite, save, memtrial, with_suite):
    if with_suite:
        suite("id,body\n1,a\n")
    save("a.csv", "id,decision,note\n1,link,x\n2,new,\n3,link|new,\n4,link,\n5,*,\n6,new,\n")
    save("b.csv", "ID;Decision;Note\n5;new;\n4.0;new;\n3;New | link;\n2;NEW;\n1;link;y\n")
    code, said = memtrial("key compare a.csv b.csv --json out.json")
    found = json.loads(Path("out.json").read_text())
    assert (code, "0.636" in said, found["only_in_a"]) == (0, True, ["6"])
    assert found["fields"] == [{"field": "decision", "cases": 4, "agreed": 3, "kappa": pytest.approx(7 / 11)}]
    assert found["disagreements"] == [{"case": "4", "field": "decision", "a": "link", "b": "new"}]


@pytest.mark.parametrize("with_suite", [False, True])
def test_recorded_decisions_become_cases_and_a_draft_key(suite, memtrial, with_suite):
    if with_suite:
        suite("id,body\n1,a\n")
    with open_memory() as memory:
        belief = memory.believe("checkout", "The checkout is down.")

        def record(body, decision, because=()):
            inputs = {"id": "T1", "body": body, "api_key": "sk-1"}
            return memory.decide(
                "Triaged.", because=because, agent="desk", inputs=inputs, output={"decision": decision}
            )

        record("Parcel late", "new")
        record("parcel late!", "new")
        fallen = record("Cannot pay", "link", [belief])
        memory.decide("No inputs were kept.", agent="desk")
        memory.decide("Another's.", agent="billing", inputs="refund")
        memory.contradict(belief.id, evidence="It was up.")
    assert "Choose with --agent" in memtrial("cases from-audit")[1]
    assert memtrial("cases from-audit --agent desk")[0] == 0
    assert rows("audit-cases.csv") == [
        {"id": "T1", "body": "Parcel late"},
        {"id": f"d{fallen.id[:12]}", "body": "Cannot pay"},
    ]
    assert rows("audit-key.csv", "decision", "reviewed", "unstable") == [("new", "no", "no"), ("link", "no", "yes")]
    assert "has since been withdrawn" in rows("audit-key.csv")[1]["note"]
