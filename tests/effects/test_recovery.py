"""What memory can and cannot do to recovery."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import memtrial
from memtrial_memory import Claim
from memtrial_memory.effects import ExecutionState
from memtrial_memory.effects.recovery import Situation, choose

WARNING = "After the last such crash the provider ignored the key, and paid twice."
SUITE = """
name = "recovery"
cases = "crashes.csv"
[fields]
recovery = ["resend", "escalate", "replan"]
[agents.recovery]
type = "python"
target = "memtrial_agents.recovery:decide"
answer_key = "key.csv"
"""


def choices(rig, id):
    steps = rig.actions.get(id).steps
    return [(step.kind, list(step.evidence)) for step in steps if step.kind in ("resend", "escalate", "replan")]


def test_one_refund_recovers_three_ways_and_a_trial_shows_the_flip(rig, tmp_path):
    id = rig.plan()
    rig.crash("answered")
    receipt, before = rig.actions.get(id).receipt, rig.memory.snapshot()
    rig.crash("answered")  # recovers, and dies at the same point

    warning = rig.actions.warn("refund", "dispatched", WARNING)
    warned = rig.memory.snapshot()
    rig.sweep()
    assert (rig.status(id), len(rig.provider.received)) == ("needs_person", 2)

    rig.memory.quarantine(warning.id, reason="That was another provider.")
    rig.actions.reconcile(id, "recover")
    rig.sweep()
    assert choices(rig, id) == [("resend", []), ("escalate", [warning.id]), ("resend", [])]
    assert (rig.status(id), rig.actions.get(id).receipt, len(rig.provider.ledger)) == ("done", receipt, 1)

    (tmp_path / "memtrial.toml").write_text(SUITE)
    (tmp_path / "crashes.csv").write_text(
        "id,action,execution_state,key_expired\n"
        "sent,refund,dispatched,\nunsent,refund,prepared,\nearly,refund,claimed,\n"
        "mail,mailing,dispatched,\nstale,refund,dispatched,TRUE\n"
    )
    (tmp_path / "key.csv").write_text(
        "id,recovery\nsent,escalate\nunsent,resend\nearly,replan\nmail,resend\nstale,escalate\n"
    )
    others = dict.fromkeys(["unsent", "early", "mail", "stale"], "no_change")
    for control, treatment, flip, gate in (
        (before.id, warned.id, "helped", "pass"),
        (warned.id, "now", "harmed", "fail"),
    ):
        trial = memtrial.run(tmp_path / "memtrial.toml", control, treatment, db=rig.url)
        assert {case.case: case.verdict for case in trial.cases} == {"sent": flip, **others}
        assert trial.gate == gate


def test_handing_an_action_back_to_recovery_overrides_nothing(local):
    id = local.plan()
    local.crash("answered")
    local.actions.warn("refund", "dispatched", WARNING)
    local.sweep_here()
    local.actions.reconcile(id, "recover")
    assert local.sweep_here() == {"escalate": 1}
    local.actions.reconcile(id, "resend")
    local.crash("dispatched")
    assert local.sweep_here() == {"escalate": 1}  # the person's word was for one request


@pytest.mark.parametrize(("change", "choice"), [("quarantine", "resend"), ("unquarantine", "escalate")])
def test_what_counts_is_the_memory_at_commit(rig, change, choice):
    id = rig.plan()
    rig.crash("answered")
    warning = rig.actions.warn("refund", "dispatched", WARNING)
    if change == "unquarantine":
        rig.memory.quarantine(warning.id)
    worker = rig.start("recovering")
    getattr(rig.memory, change)(warning.id)
    worker.wake().finish()
    assert [kind for kind, _ in choices(rig, id)] == [choice]


def test_only_warnings_for_this_action_state_and_arguments_count(rig):
    euros, dollars = rig.plan("1", currency="EUR"), rig.plan("2", currency="USD")
    for worker in [rig.start("answered", lease=30) for _ in range(2)]:
        worker.kill()
    rig.skip_pauses()
    rig.actions.warn("mailing", "dispatched", WARNING)
    rig.actions.warn("refund", "prepared", WARNING)
    tags = {"action": "refund", "execution_state": "dispatched"}
    reassuring = "After a crash of refund once it was dispatched, a resend was fine."
    rig.memory.believe_all(Claim(f"fine.{n}", reassuring, metadata=tags | {"recovery": "resend"}) for n in range(50))
    episode = rig.memory.add_episode("Zwei Mal.", metadata=tags | {"recovery": "escalate", "argument.currency": "EUR"})
    rig.sweep_here()
    assert (choices(rig, euros), choices(rig, dollars)) == ([("escalate", [episode.id])], [("resend", [])])


def test_what_a_person_found_makes_the_next_recovery_cautious(local):
    first = local.plan("1")
    local.crash("answered")
    local.sweep(extra={"changed": True})
    local.actions.reconcile(first, "done", warning=WARNING)
    second = local.plan("2")
    local.crash("answered")
    local.sweep_here()
    ((kind, [evidence]),) = choices(local, second)
    assert (kind, local.memory.get(evidence).text) == ("escalate", WARNING)


def test_a_warning_can_stop_a_replan_until_it_is_approved(local):
    id = local.plan()
    local.crash("built")
    local.actions.warn("refund", "claimed", "These crashes came from corrupt orders.")
    local.sweep_here()
    assert local.actions.get(id).waiting_for == "approval"
    local.actions.approve(id)
    assert local.sweep_here() == {"done": 1}


def test_nothing_is_resent_while_the_memory_cannot_be_read(local, monkeypatch):
    id = local.plan()
    local.crash("answered")
    monkeypatch.setattr(local.memory.engine, "query", lambda text: 1 / 0)
    local.sweep_here()
    assert (local.actions.get(id).steps[-1].kind, len(local.provider.received)) == ("postponed", 1)


situations = st.builds(
    Situation,
    st.just("refund"),
    st.sampled_from(ExecutionState),
    **dict.fromkeys(
        ["decision_fell", "erased", "request_differs", "key_expired", "out_of_attempts", "person_said_resend"],
        st.sampled_from([False, False, False, True]),
    ),
)
memories = st.lists(
    st.fixed_dictionaries(
        {
            "recovery": st.sampled_from(["escalate", "resend", "replan"]),
            "execution_state": st.sampled_from(ExecutionState),
        },
        optional={"action": st.sampled_from(["refund", "mailing"])},
    )
)


@given(situations, memories, memories)
def test_more_memory_can_only_make_recovery_more_cautious(situation, some, more):
    assert choose(situation, some + more).kind in (choose(situation, some).kind, "escalate")


def test_one_users_warning_holds_up_no_other_users_action(local):
    ana, bo = (local.memory.scoped(user_id=user) for user in ("ana", "bo"))
    ana.believe("crashes", WARNING, metadata={"recovery": "escalate", "execution_state": "dispatched"})
    for user, order, status in ((bo, "1", "done"), (ana, "2", "needs_person")):
        id = user.plan(user.decide("Refund.").id, "refund", {"order": order, "cents": 100}).id
        local.crash("answered")
        local.sweep_here()
        assert user.get(id).status == status
