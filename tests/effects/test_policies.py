"""Limits, approvals and what people can do."""

from datetime import timedelta

import pytest

from effects.rig import refund_handler
from memtrial_memory import ConflictError, InputError
from memtrial_memory.clock import to_micros
from memtrial_memory.effects import Counts, Policy, Worker


def test_over_the_limit_waits_for_approval(rig):
    at, over, refused = rig.plan("1", 50_000), rig.plan("2", 50_001), rig.plan("3", 90_000)
    assert rig.sweep_here() == {"done": 1, "held": 2}
    waiting = rig.actions.waiting("approval")
    assert [one.action.id for one in waiting] == [over, refused]
    assert waiting[0].steps[-1].summary == "50,001 cents is over the limit of 50,000."
    assert waiting[0].steps[-1].data["request"]["body"]["cents"] == 50_001
    assert (waiting[0].receipt, rig.actions.waiting("reconciliation")) == (None, [])
    assert rig.actions.counts() == {"refund": Counts(approval=2)}

    approved = rig.actions.approve(over[:8], actor="ops", note="Checked the statement.")
    assert (approved.steps[-1].actor, approved.steps[-1].note) == ("ops", "Checked the statement.")
    rig.actions.reject(refused)
    rig.sweep_here()
    assert [rig.status(id) for id in (at, over, refused)] == ["done", "done", "cancelled"]
    assert [entry.body["order"] for entry in rig.provider.ledger] == ["1", "2"]
    assert [one.action.id for one in rig.actions.latest(status="done", name="refund")] == [over, at]


def test_a_policy_is_pinned_when_it_first_judges_an_action(rig):
    held = rig.plan("1", 60_000)
    rig.sweep_here()
    unjudged = rig.plan("2", 60_000)
    looser = rig.actions.set_policy("refund", Policy(limits={"cents": 70_000}))
    assert rig.actions.set_policy("refund", Policy(limits={"cents": 70_000})) == looser
    rig.sweep_here()
    assert (rig.status(held), rig.status(unjudged)) == ("needs_person", "done")
    rig.actions.approve(held)
    rig.sweep_here()
    assert [rig.actions.get(id).policy.version for id in (held, unjudged)] == [1, 2]
    assert [version.policy.limits["cents"] for version in rig.actions.policies()] == [50_000, 70_000]


def test_an_approval_is_for_the_request_that_was_shown(local):
    id = local.plan(cents=60_000)
    local.sweep_here()
    local.actions.approve(id, seen=2)
    assert local.sweep_here(refund_handler(local.provider.url, {"account": "other"})) == {"held": 1}
    with pytest.raises(ConflictError, match="moved on"):
        local.actions.approve(id, seen=2)
    assert local.provider.received == []


def test_a_limit_in_another_unit_is_not_passed_by_default(local):
    local.actions.set_policy("refund", Policy(limits={"dollars": 500}))
    id = local.plan(cents=1)
    local.sweep_here()
    assert "no amount in dollars" in local.actions.get(id).steps[-1].summary


def test_the_same_refund_planned_again_is_held(rig):
    rig.actions.set_policy("refund", Policy(once_per=["order"]))
    for order in ("7", 7, " 7", "8", None):
        rig.plan(order)
    assert rig.sweep_here(concurrency=4) == {"done": 2, "held": 3}
    assert sorted(int(entry.body["order"]) for entry in rig.provider.ledger) == [7, 8]


def test_approving_two_twins_for_their_size_does_not_pay_twice(local):
    local.actions.set_policy("refund", Policy(limits={"cents": 1}, once_per="order"))
    twins = [local.plan(), local.plan()]
    local.sweep_here()
    for id in twins:
        local.actions.approve(id)
    assert local.sweep_here() == {"done": 1, "held": 1}
    local.actions.approve(twins[1])
    assert local.sweep_here() == {"done": 1}


def test_a_refund_that_failed_can_be_planned_again(local):
    local.actions.set_policy("refund", Policy(once_per=["order"]))
    local.provider.on_arrival = lambda request: (400, {"error": "too much"}) if request.body["cents"] > 5 else None
    local.plan(cents=9), local.plan(cents=5)
    assert local.sweep_here() == {"failed": 1, "done": 1}


def test_a_held_action_whose_decision_falls_is_blocked(rig):
    id = rig.plan(cents=60_000)
    rig.sweep_here()
    preview = rig.memory.blast_radius(rig.belief.id)
    assert ([action.id for action in preview.actions], preview.started) == ([id], ())
    rig.memory.contradict(rig.belief.id)
    assert (rig.status(id), rig.actions.waiting()) == ("blocked", [])
    with pytest.raises(ConflictError, match="it is blocked"):
        rig.actions.approve(id)

    erased = rig.plan("2", cents=60_000)
    rig.sweep_here()
    rig.memory.erase(rig.actions.get(erased).decision.id)
    with pytest.raises(ConflictError, match="has fallen"):
        rig.actions.approve(erased)
    rig.sweep_here()
    assert (rig.status(erased), rig.actions.waiting()) == ("blocked", [])


def test_a_decision_on_a_quarantined_belief_waits_for_approval(local):
    id = local.plan()
    local.memory.quarantine(local.belief.id)
    assert local.sweep_here() == {"held": 1}
    assert "which is quarantined" in local.actions.get(id).steps[-1].summary


def test_an_action_with_a_receipt_can_only_be_reconciled(local):
    local.actions.set_policy("refund", Policy(key_lifetime=timedelta(0)))
    id = local.plan()
    local.crash("answered")
    for act in (local.actions.approve, local.actions.reject, lambda id: local.actions.reconcile(id, "done")):
        with pytest.raises(ConflictError, match="it is in_flight"):
            act(id)
    local.sweep_here()
    with pytest.raises(ConflictError, match="it waits for reconciliation"):
        local.actions.reject(id)
    assert local.actions.waiting("reconciliation")[0].receipt.amounts == {"cents": 30_000}


def test_time_spent_waiting_for_a_person_is_not_being_stuck(rig, monkeypatch):
    approved = rig.plan("1", 60_000)
    rig.sweep_here()
    rig.plan("2")
    at = to_micros(rig.actions.approve(approved).steps[-1].recorded_at)
    assert rig.actions.counts() == {"refund": Counts(outstanding=2)}
    monkeypatch.setattr(rig.memory.namespace.database.read(type), "now", lambda tx: at + 299_999_999)
    assert rig.actions.counts() == {"refund": Counts(outstanding=2, stuck=1)}


def test_nothing_runs_without_a_policy(local):
    with pytest.raises(InputError, match='No policy authorises "mailing"'):
        Worker(local.memory, {"mailing": refund_handler(local.provider.url)})


@pytest.mark.parametrize(
    "rules",
    [
        {"limits": {"cents": -1}},
        {"limits": {"cents": 499.99}},
        {"limits": {"cents": True}},
        {"limits": 500},
        {"limits": {"": 5}},
        {"once_per": [""]},
        {"key_lifetime": 24},
        {"max_attempts": 0},
    ],
)
def test_bad_policies_are_refused(rules):
    with pytest.raises(InputError):
        Policy(**rules)
