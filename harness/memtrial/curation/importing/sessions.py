"""Joining traces into conversations: by their session, or else by the history that each repeats."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from memtrial.curation.importing.exchanges import Exchange, exchanges_of
from memtrial.curation.importing.messages import Conversation, Turn
from memtrial.curation.importing.spans import Span

_FEWEST_WITH_EXAMPLES = 3

Words = tuple[tuple[str, str], ...]


def conversations_of(spans: Iterable[Span], left_out: Counter[tuple[str, str]]) -> list[Conversation]:
    """`left_out` counts, by noun and reason, what could not be used."""
    traces: dict[str, dict[str, Span]] = {}
    for span in spans:  # exports overlap, and exporters send again
        traces.setdefault(span.trace, {})[span.id] = span
    found: list[tuple[str, str, Exchange]] = []
    for trace, by_id in traces.items():
        own = sorted(by_id.values(), key=lambda span: span.started)
        # A run's first span has the start of its trace's id, and is the parent of those that the agent sends itself.
        if any(span.from_a_trial or (span.parent == trace[:16] and span.parent not in by_id) for span in own):
            left_out["trace", "from memtrial's own trials"] += 1
        elif exchanges := list(exchanges_of(own)):
            session = next((span.session for span in own if span.session), "")
            found += ((session, trace, exchange) for exchange in exchanges)
        else:
            left_out["trace", "with no message from a user"] += 1
    found.sort(key=lambda each: each[2].started)
    examples = _examples([exchange for _, _, exchange in found])
    lengths = Counter(trace for _, trace, _ in found)

    conversations: list[Conversation] = []
    named: dict[str, Conversation] = {}
    by_words: dict[Words, list[Conversation]] = {}
    for session, trace, exchange in found:
        history = exchange.history[len(examples) :] if _starts_with(exchange, examples) else exchange.history
        known = [*history, *filter(None, [exchange.begun])]
        source = f"session {session}" if session else f"trace {trace}"
        is_named = bool(session) or lengths[trace] > 1
        waiting = by_words.get(_words(known))
        conversation = named.get(source) if is_named else waiting.pop() if waiting else None
        if not conversation:
            conversations.append(conversation := Conversation(source, known, exchange.started or None, len(history)))
        _add(conversation.turns, exchange)
        if is_named:
            named[source] = conversation
        else:
            by_words.setdefault(_words(conversation.turns), []).append(conversation)
    return conversations


def _add(turns: list[Turn], exchange: Exchange) -> None:
    turn, begun = exchange.turn, exchange.begun
    if turns and turns[-1].user == turn.user and (begun or turns[-1].failed):  # a further step, or a second try
        turns.pop()
    turns.append(replace(turn, calls=begun.calls + turn.calls) if begun else turn)


def _words(turns: Sequence[Turn]) -> Words:
    return tuple((turn.user, turn.reply) for turn in turns)


def _starts_with(exchange: Exchange, words: Words) -> bool:
    return _words(exchange.history[: len(words)]) == words


def _examples(exchanges: Sequence[Exchange]) -> Words:
    """The made-up turns with which a prompt opens: most traces start with them, and no trace shows one happening."""
    happened = {exchange.turn.user for exchange in exchanges}
    examples: Words = ()
    while True:
        longer = [each for each in exchanges if len(each.history) > len(examples) and _starts_with(each, examples)]
        openings = Counter(_words(each.history[: len(examples) + 1]) for each in longer)
        opening, times = openings.most_common(1)[0] if openings else ((), 0)
        # The traces of one long conversation share an opening too, but only one of them comes straight after it.
        branches = {
            [*each.history, each.turn][len(opening)].user for each in longer if opening and _starts_with(each, opening)
        }
        is_shared = times * 2 > len(exchanges) and opening[-1][0] not in happened
        if not is_shared:
            return ()
        if len(branches) >= _FEWEST_WITH_EXAMPLES:
            return opening
        examples = opening
