"""Content addresses. Stored ids depend on this encoding, so it can never change."""

import hashlib
import json

canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def content_hash(*parts: object) -> str:
    """128 bits of SHA-256 over the canonical JSON of `parts`, in hex."""
    return full_hash(*parts)[:32]


def full_hash(*parts: object) -> str:
    return hashlib.sha256(canonical_json(parts).encode()).hexdigest()
