"""The calls that another library makes to a model: counting what they took, and trying them again."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar

from memtrial_agents.core.attempt import Tokens, tokens_of
from memtrial_agents.core.http import SPENT_QUOTA, is_temporary, seconds_to_wait
from memtrial_agents.core.prices import token_cost
from memtrial_agents.core.retries import retrying
from memtrial_agents.protocol import Reply, Unavailable
from memtrial_memory import ModelError

T = TypeVar("T")

_ATTEMPTS = 4
# Of the clients of OpenAI (and those that copy it), Anthropic and Bedrock.
_METHODS = ("chat.completions.create", "embeddings.create", "create", "messages.create", "converse")
_INPUT = ("usage.prompt_tokens", "usage.input_tokens", "usage.inputTokens")
_OUTPUT = ("usage.completion_tokens", "usage.output_tokens", "usage.outputTokens")
_PRICE_LISTS = (None, "openai", "aws")  # a model's name alone does not tell the last two


class Meter:
    """Adds up what the responses of some clients say that they took."""

    def __init__(self) -> None:
        self._calls: list[tuple[Tokens, float | None]] = []
        self._sees_all = True

    def watch(self, client: object) -> None:
        """A client of an unknown kind makes the usage unknown, since a part of it would pass for the whole."""
        paths = [path for path in _METHODS if callable(_at(client, path))]
        self._sees_all &= bool(paths)
        for owner, _, name in (path.rpartition(".") for path in paths):
            setattr(_at(client, owner), name, self._counted(getattr(_at(client, owner), name)))

    def take(self) -> Reply:
        """Since it was last asked."""
        calls, self._calls = self._calls, []
        if not self._sees_all or any(tokens.input is None for tokens, _ in calls):
            return Reply()
        costs = [cost for _, cost in calls if cost is not None]
        return Reply(
            input_tokens=sum(tokens.input or 0 for tokens, _ in calls),
            output_tokens=sum(tokens.output or 0 for tokens, _ in calls),
            cost=sum(costs) if len(costs) == len(calls) else None,
        )

    def _counted(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            response = method(*arguments, **named)
            usage = Reply(
                input_tokens=_at(response, *_INPUT),
                output_tokens=_at(response, *_OUTPUT) or 0,
                cached_tokens=_at(response, "usage.prompt_tokens_details.cached_tokens"),
            )
            tokens = tokens_of(usage)
            model = named.get("model", named.get("modelId"))
            costs = (token_cost(tokens, None, model, price_list) for price_list in _PRICE_LISTS)
            self._calls.append((tokens, next((cost for cost in costs if cost is not None), None)))
            return response

        return call


def patiently(what: str, call: Callable[[], T]) -> T:
    """Raises ModelError. One call is tried again and not the whole `add`, which may have stored a part already."""

    @retrying(_ATTEMPTS, longest_wait=60)
    def attempt() -> T:
        try:
            return call()
        except Exception as error:  # the clients share no base class
            why = f"{what} failed. {type(error).__name__}: {error}"
            status = _at(error, "status_code", "response.ResponseMetadata.HTTPStatusCode")
            is_cut_off = any(word in type(error).__name__ for word in ("Connect", "Timeout"))
            if is_cut_off or (isinstance(status, int) and is_temporary(status) and not SPENT_QUOTA.search(why)):
                headers = _at(error, "response.headers") or {}
                raise Unavailable(why, retry_after=seconds_to_wait(headers.get("retry-after"))) from None
            raise ModelError(why) from None

    try:
        return attempt()
    except Unavailable as error:
        raise ModelError(str(error)) from None


def _at(value: Any, *paths: str) -> Any:
    """What the first of these dotted paths leads to, through attributes or keys."""

    def step(owner: Any, name: str) -> Any:
        return owner.get(name) if isinstance(owner, dict) else getattr(owner, name, None)

    found = (reduce(step, filter(None, path.split(".")), value) for path in paths)
    return next((each for each in found if each is not None), None)
