"""Stems and stop words. The index holds every stem, and only a query loses its stop words."""

import threading
from collections.abc import Callable
from functools import cache, lru_cache
from importlib import import_module

from memtrial_memory.db import Transaction
from memtrial_memory.errors import InputError, not_one_of
from memtrial_memory.tokens import tokenize

NO_LANGUAGE = "none"
LANGUAGES = (
    *("danish", "dutch", "english", "french", "german", "italian"),
    *("norwegian", "portuguese", "russian", "spanish", "swedish", "turkish"),
)
_LONGEST_WORD = 40


def checked_language(language: str) -> str:
    if (name := str(language).strip().lower()) not in (*LANGUAGES, NO_LANGUAGE):
        raise InputError(f"The language {not_one_of(name, LANGUAGES)}")
    return name


def keeps_languages(tx: Transaction) -> bool:
    """False in a store that has yet to be upgraded."""
    return tx.knows_users and tx.has_column("rankings", "language")


def read_language(tx: Transaction, namespace_id: str) -> str:
    return ask_language(tx, namespace_id)()


def ask_language(tx: Transaction, namespace_id: str) -> Callable[[], str]:
    if not keeps_languages(tx):
        return lambda: NO_LANGUAGE
    rows = tx.ask("SELECT language FROM rankings WHERE namespace_id = ?", namespace_id)
    return lambda: str(rows()[0][0]) if rows() else NO_LANGUAGE


def words_in(text: str, language: str) -> list[str]:
    return tokenize(text) if language == NO_LANGUAGE else list(map(_stemmer(language), tokenize(text)))


def query_words(text: str, language: str) -> list[str]:
    if language != NO_LANGUAGE:
        text = " ".join(word for word in tokenize(text) if word not in _stop_words(language)) or text
    return list(dict.fromkeys(words_in(text, language)))


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    stemmer, lock = import_module("snowballstemmer").stemmer(language), threading.Lock()

    @lru_cache(maxsize=100_000)
    def stem(word: str) -> str:
        with lock:  # it keeps the word in itself
            return str(stemmer.stemWord(word)) if len(word) <= _LONGEST_WORD else word

    return stem


@cache
def _stop_words(language: str) -> frozenset[str]:
    name = "STOPWORDS_" + ("EN_PLUS" if language == "english" else language.upper())
    return frozenset(tokenize(" ".join(getattr(import_module("bm25s.stopwords"), name))))
