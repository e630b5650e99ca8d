"""The terms of the keyword index."""

from hashlib import blake2b

from memtrial_memory.entries import is_derived_key
from memtrial_memory.tokens import tokenize


class TermHasher:
    """Hashes that are private to one kind in one namespace. Stored indexes depend on this encoding."""

    def __init__(self, namespace_id: str, kind: str) -> None:
        self._prefix = f"{namespace_id}\0{kind}\0"
        self.entry_count = self._hash("entries")
        self.word_count = self._hash("words")

    def word(self, word: str) -> int:
        return self._hash("word\0" + word)

    def named(self, name: str) -> int:
        """Held by what has this name in its metadata, with any value."""
        return self._hash("name\0" + name)

    def tag(self, name: str, value: str) -> int:
        return self._hash(f"tag\0{name}\0{value}")

    def _hash(self, text: str) -> int:
        digest = blake2b((self._prefix + text).encode(errors="replace"), digest_size=8).digest()
        return int.from_bytes(digest, signed=True)


def words_of(key: str, text: str) -> list[str]:
    """A belief is found by the words of its key too, unless the key is only a hash."""
    return tokenize(text if is_derived_key(key) else f"{key} {text}")
