"""The other terms under which a word is found: its other spellings, and its stem in languages other than English.

A record is indexed under its stems in the languages that it is likely in, each behind that language's code. A query is
too short to tell its language, so it asks for the stems in all of them.
"""

import string
from functools import lru_cache

import regex
import Stemmer

from housekey.formats.language.detection import likelihoods
from housekey.formats.language.words import MAX_TERM, STOP_WORDS, is_unspaced, terms_of, words, written_words

# Snowball's stemmers. English and Russian stems are among every text's plain terms.
_LATIN = "ca cs da de eo es et eu fi fr ga hu id it lt nl no pl pt ro sr st sv tr"
_LANGUAGES = {*_LATIN.split(), "ar", "el", "fa", "hi", "hy", "ne", "ta"}
_CLOSE_KIN = {"bs": "sr", "hr": "sr", "nn": "no", "ms": "id", "gl": "pt", "af": "nl", "lb": "de", "sk": "cs"}
# A word in one of these scripts is stemmed so, whatever stands around it.
_BY_SCRIPT = regex.compile(
    r"(?P<ar>\p{Arabic})|(?P<el>\p{Greek})|(?P<hi>\p{Devanagari})|(?P<hy>\p{Armenian})|(?P<ta>\p{Tamil})"
)
_MAX_LANGUAGES, _SHARE_OF_LIKELIEST = 3, 0.2
_WRITTEN_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ü": "ue", "å": "aa", "ø": "oe"})
# What people type for letters that have no mark to take off. Then the nukta, the tatweel and the candrabindu.
_TYPED = str.maketrans(
    dict(zip("øłđıðёةىیک", "oldidеهييك", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th", "\u093c": "", "\u09bc": "", "\u0a3c": "", "\u0640": "", "\u0901": "\u0902"}
)
_DRAWN_OUT = regex.compile(r"(\p{L})\1\1+")
_SHORT_FORMS = """
appt:appointment apt:apartment bday:birthday bf:boyfriend bro:brother convo:conversation dr:doctor fam:family
fav:favorite fave:favorite faves:favorite favourite:favorite gf:girlfriend hubby:husband info:information msg:message
mtg:meeting pic:picture pics:picture ppl:people prof:professor sis:sister uni:university vacay:vacation vid:video
vids:video wknd:weekend xmas:christmas"""
_IN_FULL = dict(entry.split(":") for entry in _SHORT_FORMS.split())
# The shorter a word, the more likely that a slip makes another word of it.
_MIN_SWAPPED, _MIN_LENGTHENED, _MIN_REPLACED, _MAX_MISTYPED = 4, 5, 6, 20


def _typed(word: str) -> str:
    return word if word.isascii() else "".join(words(word.translate(_TYPED)))


@lru_cache(maxsize=20_000)
def _respelt(word: str) -> frozenset[str]:
    spellings = {_typed(word), _typed(word.translate(_WRITTEN_OUT)), _IN_FULL.get(word, "")}
    spellings |= {_typed(_DRAWN_OUT.sub(letters, word)) for letters in (r"\1", r"\1\1") if len(word) > 3}
    return frozenset(term for each in spellings if each for term in terms_of(each))


def _stems(word: str, language: str) -> set[str]:
    """A stemmer expects the marks, which a query may lack."""
    stems = Stemmer.Stemmer(language, 0).stemWords([word, _typed(word)])
    return {f"{language}·{typed}" for stem in stems if (typed := _typed(stem))}


def _languages_of(text: str) -> set[str]:
    known = [
        (language, chance)
        for code, chance in likelihoods(text).items()
        if (language := _CLOSE_KIN.get(code, code)) in _LANGUAGES or code in ("en", "ru")
    ]
    likely = {language for language, chance in known[:_MAX_LANGUAGES] if chance >= _SHARE_OF_LIKELIEST * known[0][1]}
    return likely & _LANGUAGES


def _forms(word: str, languages: set[str]) -> set[str]:
    if is_unspaced(word) or not word[0].isalpha():
        return set()
    word = word[:MAX_TERM]
    if (script := _BY_SCRIPT.match(word)) and script.lastgroup:
        languages = languages | {script.lastgroup}
    return set(_respelt(word)).union(*(_stems(word, language) for language in languages))


def record_forms(text: str) -> set[str]:
    languages = _languages_of(text)
    return {term for word in set(written_words(text)) for term in _forms(word, languages)}


def query_forms(query: str, limit: int) -> dict[str, tuple[str, set[str]]]:
    """For each of the query's first plain terms, the word that it is from, and that word's other terms."""
    found = list(dict.fromkeys(written_words(query)))
    forms: dict[str, tuple[str, set[str]]] = {}
    for word in [word for word in found if word not in STOP_WORDS] or found:
        bare, others = "".join(words(word)), _forms(word, _LANGUAGES)
        for term in terms_of(bare) if bare else ():
            forms.setdefault(term, (bare, set()))[1].update(others)
            if len(forms) == limit:
                return forms
    return forms


def slips_of(word: str) -> set[str]:
    """The spellings that are one slip of the finger away. The first letter is seldom the wrong one."""
    if not word.isalpha() or is_unspaced(word) or not _MIN_SWAPPED <= len(word) <= _MAX_MISTYPED:
        return set()
    letters = string.ascii_lowercase if word.isascii() else set(word)
    cuts = [(word[:place], word[place:]) for place in range(1, len(word) + 1)]
    slips = {head + tail[1] + tail[0] + tail[2:] for head, tail in cuts if len(tail) > 1}
    if len(word) >= _MIN_LENGTHENED:
        slips |= {head + letter + tail for head, tail in cuts for letter in letters}
    if len(word) >= _MIN_REPLACED:
        slips |= {head + letter + tail[1:] for head, tail in cuts[:-1] for letter in (*letters, "")}
    return slips - {word}
