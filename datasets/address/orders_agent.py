"""An order desk that answers from the best note that was retrieved. It is not a language model."""

from memtrial import Request

REPLIES = {
    "Delivery address": "Of course. We will send it to {}.",
    "Phone number": "We have {} for you.",
    "Leave parcels": "We will leave it {}.",
}


def reply(request: Request) -> str:
    for entry in request.entries:
        topic, _, value = entry.text.partition(": ")
        if topic in REPLIES:
            return REPLIES[topic].format(value)
    return "I have no note of that. Could you tell me again?"
