"""Cuts text in any script into the terms that are indexed. Both databases get these, so both find the same."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import regex
import Stemmer

from housekey.formats.language.phrases import UNSPACED

# Marks are part of a word, since they tell Hindi words apart.
_WORD = regex.compile(
    rf"(?:[[{UNSPACED}]&&[\p{{L}}\p{{N}}]]\p{{M}}*)+"
    rf"|(?:[[\p{{L}}\p{{N}}]--[{UNSPACED}]]\p{{M}}*)+(?:(?<=\b[cf])(?:\+\+|#))?"
    r"|\p{Extended_Pictographic}",
    regex.V1,
)
_IS_UNSPACED = regex.compile(f"[{UNSPACED}]")
_CHARACTER = regex.compile(r".\p{M}*")
_CYRILLIC = regex.compile(r"\p{Cyrillic}")
# In these scripts people leave marks out when they type.
_OPTIONAL_MARKS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{Mn}+")
_INVISIBLE = regex.compile(r"[\u00ad\u200c\u200d\ufe0f]")
MAX_TERM = 64
# Normalising sorts a run of marks in quadratic time. No script needs more than these.
_EXCESS_MARKS = regex.compile(r"([\p{M}\uff9e\uff9f]{30})[\p{M}\uff9e\uff9f]+")

_STOP_WORDS = """
a about above after again all also am an and any are as at be because been before being between both but by can could
d did didn do does doesn doing don done during each for from had has have having he her here hers herself him himself
his how i if in into is isn it its itself just ll m me might more most must my myself of off on once only or other our
ours out over own re s same shall she should so some such t than that the their theirs them themselves then there these
they this those through to too under until up us ve very was wasn we were what when where which while who whom whose
why will with would you your yours yourself not no"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
# A stemmer cannot tell that "what did I buy" is answered by "I bought".
_IRREGULAR_FORMS = """
begin:began,begun break:broke,broken bring:brought build:built buy:bought catch:caught child:children
choose:chose,chosen come:came draw:drew,drawn drink:drank drive:drove,driven eat:ate,eaten fall:fell,fallen feel:felt
find:found fly:flew,flown forget:forgot,forgotten get:got,gotten give:gave,given go:went,gone,goes grow:grew,grown
hear:heard hold:held keep:kept know:knew,known lend:lent lose:lost make:made man:men meet:met pay:paid ride:rode,ridden
run:ran say:said see:saw,seen sell:sold send:sent sing:sang,sung sleep:slept speak:spoke,spoken spend:spent
steal:stole,stolen swim:swam take:took,taken teach:taught tell:told think:thought wear:wore,worn win:won woman:women
write:wrote,written"""
_BASE_FORMS = {
    form: entry.split(":")[0] for entry in _IRREGULAR_FORMS.split() for form in entry.split(":")[1].split(",")
}


def normalized(form: Literal["NFKC", "NFKD"], text: str) -> str:
    return text if text.isascii() else unicodedata.normalize(form, _EXCESS_MARKS.sub(r"\1", text))


def words(text: str) -> list[str]:
    """In lower case. A run of a script without spaces counts as one."""
    bare = _OPTIONAL_MARKS.sub("", normalized("NFKD", text).casefold())
    return _WORD.findall(normalized("NFKC", _INVISIBLE.sub("", bare)))


def written_words(text: str) -> list[str]:
    """As `words`, but with all their marks."""
    return _WORD.findall(normalized("NFKC", _INVISIBLE.sub("", normalized("NFKD", text).casefold())))


def is_unspaced(word: str) -> bool:
    return bool(_IS_UNSPACED.match(word))


def index_terms(text: str) -> set[str]:
    terms: set[str] = set()
    for word in words(text):
        terms.update(terms_of(word))
        if is_unspaced(word):
            terms.update(_CHARACTER.findall(word))
    return terms


def telling_words(text: str) -> list[str]:
    """Stop words count only in a query that has no other, such as "The Who"."""
    found = words(text)
    return [word for word in found if word not in STOP_WORDS] or found


def query_terms(text: str) -> list[str]:
    return list(dict.fromkeys(term for word in telling_words(text) for term in terms_of(word)))


def terms_of(word: str) -> list[str]:
    if not is_unspaced(word):
        return [_stem(word[:MAX_TERM])]
    # With no dictionary to find the words, each pair of neighbours is a term.
    characters = [character[:8] for character in _CHARACTER.findall(word)]
    return [first + second for first, second in pairwise(characters)] or characters


def stems_of(alike: Sequence[str]) -> list[str]:
    """Of words in one script."""
    # A stemmer cannot be shared between threads, and a new one costs little.
    stemmer = Stemmer.Stemmer("russian" if alike and _CYRILLIC.match(alike[0]) else "english", 0)
    return list(stemmer.stemWords([_BASE_FORMS.get(word, word) for word in alike]))


@lru_cache(maxsize=20_000)
def _stem(word: str) -> str:
    return stems_of([word])[0] or word
