"""Which language a text is in. For a few words that is a guess, so several may be named."""

import time
from functools import cache
from typing import TYPE_CHECKING

import regex

from housekey.formats.language.words import STOP_WORDS

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

_SAMPLE = 1000
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_NOT_LATIN = regex.compile(r"[\p{L}--\p{Latin}]", regex.V1)
_NO_PROSE = regex.compile(r"\S*(?:[/@_=\\]|\d)\S*")
# These are common words in other languages too.
_AMBIGUOUS = "a all also am an are as at be by can d do done for had has have he her i in into is just ll m me most "
_AMBIGUOUS += "my no not of on once or over re s so some t than them to under us ve was we will"
_CHAT = "btw cool dont gonna good haha hahaha hello hey idk lmao lol nice omg really sure thanks wanna wow yeah yes"
_ENGLISH = STOP_WORDS - set(_AMBIGUOUS.split()) | set(_CHAT.split())
_ENGLISH_SHARE, _MIN_WORDS, _WORDS_OF_A_SENTENCE, _SURE, _RULED_OUT = 0.1, 3, 5, 0.3, 0.01
_use_time = 0.0


@cache
def _identifier() -> "LanguageIdentifier":
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def unload_if_idle(seconds: float) -> None:
    """The identifier takes 70 MB, and over half a second to load again."""
    if time.monotonic() >= _use_time + seconds:
        _identifier.cache_clear()


def _words_of(text: str) -> list[str]:
    """Without addresses and codes."""
    pieces = (piece for piece in text[:_SAMPLE].split() if not piece.isascii() or not _NO_PROSE.match(piece))
    return _LETTERS.findall(" ".join(pieces))


def is_in_another_script(text: str) -> bool:
    return not text.isascii() and len(_NOT_LATIN.findall(text[:_SAMPLE])) * 3 > len("".join(_words_of(text))) > 1


def likelihoods(text: str) -> dict[str, float]:
    """By ISO 639 code, the likeliest first. Plain English is known without the identifier."""
    global _use_time
    found = _words_of(text)
    is_one_plain_word = len(found) == 1 and found[0].isascii()
    if is_one_plain_word or sum(word.lower() in _ENGLISH for word in found) >= _ENGLISH_SHARE * len(found):
        return {"en": 1}
    _use_time = time.monotonic()
    return dict(_identifier().rank(" ".join(found)))


def is_foreign(text: str) -> bool:
    """Surely not English. Slang, a name or a word or two is not enough."""
    if is_in_another_script(text):
        return True
    if len(found := _words_of(text)) < _MIN_WORDS:
        return False
    chances = likelihoods(text)
    has_accents = any(word.islower() and not word.isascii() for word in found)
    # Close kin, such as Spanish and Galician, may share the odds out so that none is sure.
    is_telling = has_accents or len(found) >= _WORDS_OF_A_SENTENCE or max(chances.values()) >= _SURE
    return is_telling and chances["en"] < _RULED_OUT
