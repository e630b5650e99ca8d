"""The keyword index: its terms, and BM25 over the `postings` table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from hashlib import blake2b

from memtrial_memory.bm25 import K1, B, rarity
from memtrial_memory.db import Transaction
from memtrial_memory.db.vector_index import Condition
from memtrial_memory.entries import is_derived_key
from memtrial_memory.recall.language import words_in

# A search reads the rarest words first, and stops here. Commoner words still count in the ranking of what it finds.
_MOST_POSTINGS = 12_000
_MOST_WORDS = 64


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


def term_totals(tx: Transaction, namespace_id: str, terms: Sequence[int]) -> dict[int, int]:
    sql = "SELECT term, total FROM terms WHERE namespace_id = ? AND term IN (...)"
    return dict(tx.rows_in(sql, namespace_id, among=terms))


def words_of(key: str, text: str, language: str) -> list[str]:
    """A belief is found by the words of its key too, unless the key is only a hash."""
    return words_in(text if is_derived_key(key) else f"{key} {text}", language)


class KeywordSearch:
    """One query's words and filters, weighed against one kind in one namespace."""

    def __init__(
        self,
        tx: Transaction,
        namespace_id: str,
        kind: str,
        words: Sequence[str],
    ) -> None:
        self._tx = tx
        self._namespace_id = namespace_id
        self.kind = kind
        self._terms = TermHasher(namespace_id, kind)
        self._words = set(words)
        self._holders: dict[str, int] = {}
        self._rarity: dict[str, float] = {}
        self._mean_length = 1.0
        self.only, self.population, self.most_passing = Condition(), 0, 0

    def count_indexed(self) -> None:
        """Weigh the query's words by all that the index holds. A search of the index starts with this."""
        by_word = {word: self._terms.word(word) for word in self._words}
        totals = self._totals([self._terms.entry_count, self._terms.word_count, *by_word.values()])
        self.population = self.most_passing = totals.get(self._terms.entry_count, 0)
        self._mean_length = max(totals.get(self._terms.word_count, 0) / max(self.population, 1), 1.0)
        self._holders = {word: totals[term] for word, term in by_word.items() if term in totals}
        self._rarity = {word: rarity(holders, self.population) for word, holders in self._holders.items()}

    def narrow(self, where: Mapping[str, str], scope: Mapping[str, str]) -> None:
        """To entries that have all of `where`, and none of `scope`'s names with another value."""
        holds = "SELECT number FROM postings WHERE term = ?"
        sql, params, most = "", [], self.population
        for name, value in where.items():
            tags = list({self._terms.tag(name, each) for each in (value.strip(), value)})  # 0.1.0 indexed it as written
            sql += f" AND n.number IN (SELECT number FROM postings WHERE term IN ({','.join('?' * len(tags))}))"
            params += tags
            most = min(most, sum(self._totals(tags).values()))
        for name, value in scope.items():
            named, tag = self._terms.named(name), self._terms.tag(name, value.strip())
            totals = self._totals([named, tag])
            sql += f" AND (NOT EXISTS ({holds} AND number = n.number) OR EXISTS ({holds} AND number = n.number))"
            params += [named, tag]
            most = min(most, self.population - totals.get(named, 0) + totals.get(tag, 0))
        self.only, self.most_passing = Condition(sql, params), most

    def best(self, limit: int) -> list[int]:
        weights: dict[int, float] = {}
        budget = _MOST_POSTINGS
        for word in sorted(self._holders, key=lambda word: (self._holders[word], word))[:_MOST_WORDS]:
            budget -= self._holders[word]
            if budget >= 0:
                weights[self._terms.word(word)] = self._rarity[word]
        if not weights:
            return []
        real = "CAST({} AS DOUBLE PRECISION)".format
        sql = f"""SELECT number FROM postings n WHERE term IN ({",".join("?" * len(weights))}){self.only.sql}
                  GROUP BY number ORDER BY SUM(CASE term {f"WHEN ? THEN {real('?')} " * len(weights)}END
                  * {real("occurrences")} / ({real("occurrences")} + {real("?")} + {real("?")} * {real("words")})) DESC,
                  number DESC LIMIT {int(limit)}"""
        pairs = (part for pair in weights.items() for part in pair)
        rows = self._tx.rows(sql, *weights, *self.only.params, *pairs, K1 * (1 - B), K1 * B / self._mean_length)
        return [number for (number,) in rows]

    def count_unindexed(self, words: Sequence[str]) -> None:
        """Weigh the query's words as if an entry with these words had been indexed."""
        self.population += 1
        for word in self._words.intersection(words):
            self._holders[word] = self._holders.get(word, 0) + 1
            self._rarity[word] = rarity(self._holders[word], self.population)

    def count_only(self, entries: Sequence[Sequence[str]]) -> None:
        """Weigh the query's words by these entries alone, so that what other users write changes no score."""
        holders = Counter(word for words in entries for word in self._words.intersection(words))
        self._rarity = {word: rarity(count, len(entries)) for word, count in holders.items()}
        self._mean_length = max(sum(map(len, entries)) / len(entries), 1.0)

    def score(self, words: Sequence[str], length_weight: float = B) -> float:
        damping = K1 * (1 - length_weight + length_weight * len(words) / self._mean_length)
        counts: dict[str, int] = {}  # a Counter takes longer to make than all the rest
        for word in filter(self._rarity.__contains__, words):
            counts[word] = counts.get(word, 0) + 1
        return sum(self._rarity[word] * count * (K1 + 1) / (count + damping) for word, count in counts.items())

    def _totals(self, terms: Sequence[int]) -> dict[int, int]:
        return term_totals(self._tx, self._namespace_id, terms)
