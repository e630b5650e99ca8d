"""Amazon Titan Text Embeddings V2 on Bedrock, and every embedder by its name."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property
from typing import Any

from memtrial_memory import Embedder, InputError, MemtrialError, ModelError
from memtrial_memory.internal import LOCAL_EMBEDDERS, embedder_named, not_one_of

EMBEDDERS = (*LOCAL_EMBEDDERS, "titan")
_MODEL = "amazon.titan-embed-text-v2:0"
_LONGEST_BYTES = 8000  # a token is at least a byte, so this is within the limit of 8,192 in any script
_CONCURRENCY = 8
_ATTEMPTS = 5


class TitanEmbedder:
    """Embeds with Amazon Titan, using the usual AWS credentials. The region is `region`, or else AWS_REGION."""

    name = "titan"

    def __init__(self, region: str | None = None, profile: str | None = None) -> None:
        self._region = region
        self._profile = profile

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        client = self._client
        pool = ThreadPoolExecutor(_CONCURRENCY)
        try:
            return list(pool.map(lambda text: _embed(client, text), texts))
        finally:
            pool.shutdown(cancel_futures=True)  # after one has failed, the rest are not paid for

    @cached_property
    def _client(self) -> Any:
        from memtrial_agents.models.bedrock import bedrock_client

        return bedrock_client(self._region, self._profile, _CONCURRENCY, timeout=30)


@cache
def find_embedder(name: str) -> Embedder:
    """The engine's embedders and "titan", for `Memory.open`'s argument of this name."""
    if name not in EMBEDDERS:
        raise InputError(f"The embedder {not_one_of(name, EMBEDDERS)}")
    return TitanEmbedder() if name == "titan" else embedder_named(name)


def _embed(client: Any, text: str) -> list[float]:
    from botocore.exceptions import BotoCoreError, ClientError

    from memtrial_agents.core.retries import retrying
    from memtrial_agents.core.secrets import redactor
    from memtrial_agents.models.bedrock import bedrock_failure

    start = text.encode(errors="replace")[:_LONGEST_BYTES].decode(errors="ignore")
    body = json.dumps({"inputText": start if start.strip() else ".", "dimensions": 1024, "normalize": True})

    @retrying(_ATTEMPTS)
    def invoke() -> list[float]:
        try:
            return list(json.load(client.invoke_model(modelId=_MODEL, body=body)["body"])["embedding"])
        except (BotoCoreError, ClientError) as error:
            raise bedrock_failure(error, has_answered=False) from None

    try:
        return invoke()
    except MemtrialError as failure:
        raise ModelError(f"Titan gave no embedding. {redactor()(str(failure))}") from None
    except (ValueError, LookupError, TypeError):
        raise ModelError("Bedrock's answer holds no embedding. Check the endpoint.") from None
