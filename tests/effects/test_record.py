"""Verification, erasure and moving a namespace, with receipts in it."""

import pytest

from effects.rig import Rig, refund_handler
from memtrial_memory import AlteredError, ConflictError, Memory
from memtrial_memory.effects import Policy
from memtrial_memory.effects.leases import NEXT_DUE
from memtrial_memory.hashing import content_hash

MARKER = "zq-marker-81"


def everything(rig, tmp_path):
    rig.memory.export_to(tmp_path / "all.jsonl")
    return (tmp_path / "all.jsonl").read_bytes() + b"".join(f.read_bytes() for f in tmp_path.glob("store.db*"))


@pytest.mark.parametrize("by", ["phrase", "belief"])
def test_an_erased_text_survives_in_no_receipt_or_step(rig, tmp_path, by):
    rig.actions.set_policy("refund", Policy(limits={"cents": 1}, once_per=["customer"]))
    rig.provider.on_arrival = lambda request: (200, {"paid": request.body["customer"]})
    id = rig.plan(customer=MARKER)
    rig.sweep_here()
    rig.actions.approve(id, note=f"Rang {MARKER}.")
    rig.sweep_here()
    before = rig.actions.get(id)
    assert MARKER.encode() in everything(rig, tmp_path)
    ((body,),) = rig.rows("SELECT body FROM texts t JOIN receipts r ON t.id = r.request_text_id")

    erasure = rig.memory.erase(containing=MARKER) if by == "phrase" else rig.memory.erase(rig.belief.id)
    after = rig.actions.get(id)
    assert erasure.remains_in == ()
    assert MARKER.encode() not in everything(rig, tmp_path)
    assert content_hash(body).encode() not in everything(rig, tmp_path)  # nor a hash to check guesses against
    assert (after.receipt.request, after.receipt.erased, after.result) == (None, True, None)
    assert (after.action.status, after.receipt.idempotency_key) == ("done", before.receipt.idempotency_key)


def test_an_answer_that_comes_after_the_erasure_does_not_bring_the_text_back(rig, tmp_path):
    rig.provider.on_arrival = lambda request: (200, {"paid": request.body["customer"]})
    id = rig.plan(customer=MARKER)
    worker = rig.start("answered")
    rig.memory.erase(containing=MARKER)
    worker.wake().finish()
    assert MARKER.encode() not in everything(rig, tmp_path)
    assert rig.kinds(id).endswith("done escalate")


def test_an_erased_request_is_never_resent(rig):
    id = rig.plan()
    rig.start("dispatched", extra={"customer": MARKER}).kill()  # only the receipt has it
    rig.memory.erase(containing=MARKER)
    rig.skip_pauses()
    rig.sweep_here(refund_handler(rig.provider.url, {"customer": MARKER}))
    assert (rig.actions.get(id).steps[-1].reason, rig.provider.received) == ("erased", [])
    with pytest.raises(ConflictError, match="erased"):
        rig.actions.reconcile(id, "resend")


def test_a_moved_namespace_keeps_its_keys(rig, tmp_path):
    id = rig.plan()
    rig.crash("answered")
    receipt = rig.actions.get(id).receipt
    rig.memory.export_to(tmp_path / "there.jsonl")
    with Memory.open(tmp_path / "other.db", namespace="renamed") as other:
        other.import_from(tmp_path / "there.jsonl")
        other.export_to(tmp_path / "back.jsonl")
    with Memory.open(rig.url) as old:
        old.erase_namespace()
    assert rig.rows("SELECT * FROM receipts") == []
    with Memory.open(rig.url, namespace="moved") as memory:
        memory.import_from(tmp_path / "back.jsonl")
        moved = Rig(rig.url, memory, rig.provider)
        assert moved.sweep_here() == {"done": 1}
        assert moved.actions.get(id).receipt == receipt
        memory.verify()
    assert [request.key for request in rig.provider.received] == [receipt.idempotency_key] * 2
    assert len(rig.provider.ledger) == 1


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE receipts SET amounts = '{}'",
        "DELETE FROM receipts",
        "UPDATE policies SET rules = '{}'",
        "DELETE FROM action_steps WHERE kind = 'dispatched'",
    ],
)
def test_verify_finds_an_edited_record(local, tmp_path, edit):
    with Memory.open(tmp_path / "edited.db") as memory:
        edited = Rig(None, memory, local.provider)
        edited.plan()
        edited.sweep_here()
        memory.namespace.database.write(lambda tx: tx.execute(edit))
        with pytest.raises(AlteredError):
            memory.verify()


def test_a_worker_sees_only_its_own_namespace_and_names(rig):
    id = rig.plan()
    other_name = rig.memory.plan(rig.actions.get(id).decision.id, "mailing").id
    with Memory.open(rig.url, namespace="other") as other:
        assert not Rig(rig.url, other, rig.provider).sweep_here()
    rig.sweep_here()
    assert (rig.status(id), rig.status(other_name)) == ("done", "pending")


def test_claiming_reads_the_index_of_outstanding_work(local):
    plan = local.memory.namespace.database.read(lambda tx: tx.rows(f"EXPLAIN QUERY PLAN {NEXT_DUE}", "n", "refund", 0))
    assert "actions_outstanding" in plan[0][-1]
    assert not any("SCAN" in row[-1] or "TEMP" in row[-1] for row in plan)
