"""Content addresses. Stored ids depend on this encoding, so it can never change."""

import hashlib
import json

_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def content_hash(*parts: object) -> str:
    """128 bits of SHA-256 over the canonical JSON of `parts`, in hex."""
    return hashlib.sha256(_encode(parts).encode()).hexdigest()[:32]
