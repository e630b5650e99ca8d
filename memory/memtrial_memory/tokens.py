"""Words for keyword search. Done in Python, so that every database agrees on them."""

import re
import unicodedata

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: words are not (or not all) set apart by spaces.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
# Indic vowel signs belong to their word, but \w leaves them out.
_INDIC = r"\u0900-\u0963\u0966-\u0dff"
_TOKEN = rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC}])+)"  # slow to compile, so that waits for its first use
_ASCII_LOWER_OR_SPACE = bytes(code if bytes([code]).isalnum() else ord(" ") for code in range(256)).lower()
# Latin accents, and the optional vowel marks of Hebrew and Arabic.
_OPTIONAL_MARKS = re.compile(r"[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f\u0640\u0670]")
_ARABIC_ARTICLE = re.compile(r"^(?:[وفبك]?ال|لل)(?=..)")


def tokenize(text: str) -> list[str]:
    """Lower-case words without accents, and overlapping character pairs for scripts that have no spaces."""
    if text.isascii():
        return text.encode().translate(_ASCII_LOWER_OR_SPACE).decode().split()  # much faster than a pattern
    plain = unicodedata.normalize("NFC", _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    tokens: list[str] = []
    for unspaced, word in re.findall(_TOKEN, plain):
        if word:
            tokens.append(_ARABIC_ARTICLE.sub("", word))
        else:
            tokens.extend(unspaced[index : index + 2] for index in range(len(unspaced) - 1))
            # One Han character is often a whole word.
            tokens.extend(char for char in unspaced if len(unspaced) == 1 or "\u3400" <= char <= "\u9fff")
    return tokens
