"""Actions in each of the states in which they wait for a person."""

from memtrial_memory.effects import Actions, Policy, Prepared, Worker


class Payments:
    def __init__(self, on_send=lambda: None, via="Überweisung"):
        self.on_send, self.via = on_send, via

    def prepare(self, action):
        return Prepared({"via": self.via, **action.arguments}, {"cents": action.arguments["cents"]})

    def send(self, request, key):
        self.on_send()
        return {"payment": "op_1"}


def sweep(memory, on_send=lambda: None, name="pay"):
    Worker(memory, {name: Payments(on_send)}).sweep()


def plan(memory, because=(), **arguments):
    return memory.plan(memory.decide("Pay it back.", because=because).id, "pay", {"cents": 900, **arguments}).id


def hold(memory, count=1, user=None, **arguments):
    """Each is over the limit, and is held after the one before it."""
    Actions(memory).set_policy("pay", Policy(limits={"cents": 500}))
    planner = memory.scoped(user_id=user) if user else memory
    ids = [plan(planner, order=f"order-{number:02}", **arguments) for number in range(count)]
    sweep(memory)
    return ids


def hold_again(memory, id):
    """It is approved, but by then the handler builds another request."""
    Actions(memory).approve(id)
    Worker(memory, {"pay": Payments(via="cheque")}).sweep()


def confirmed_after_its_belief_fell(memory):
    Actions(memory).set_policy("pay", Policy(limits={"cents": 500}))
    belief = memory.believe("order.7", "Order 7 was charged twice.")
    id = plan(memory, [belief], cents=100)
    sweep(memory, lambda: memory.retract(belief.id))
    return id


def escalated_by_a_warning(memory, text):
    def no_answer():
        raise OSError("No answer.")

    actions = Actions(memory)
    actions.set_policy("pay", Policy(limits={"cents": 500}))
    warning, id = actions.warn("pay", "dispatched", text), plan(memory, cents=100)
    sweep(memory, no_answer)
    memory.namespace.database.write(lambda tx: tx.execute("UPDATE leases SET expires_at = 0"))
    sweep(memory)
    return id, warning
