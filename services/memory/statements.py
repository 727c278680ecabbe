"""Tells, with no model, when two texts say the same thing or give one thing two values.

Sameness works in any language. The rest knows plain English wording only, and says nothing when in doubt: "Anna is a
doctor" and "Anna is tall" both hold. The nightly pass looks for the conflicts that this misses.
"""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from housekey.common.phrases import sentences, without_full_stop
from housekey.common.words import normalized, query_terms, words

_MAX_STATEMENTS = 100
_MAX_CLAIM = 300
_NEXT_CLAUSE = re.compile(r"(?:,? and|;) (?=(?:I|we) \w+ \w|(?:the|my|our) [^,;]{1,60}? (?:is|are) )", re.I)
_BULLET = re.compile(r"^[-*•] ")
_ADVERBS = re.compile(r"\b(now|currently|actually|still|just|recently|these days)\b,? ?", re.I)
# As a model puts it.
_THE_OWNER = re.compile(r"^(?:the )?(?:user|owner)(['’]s)? (?!of |is an? )", re.I)
_NEGATION = re.compile(r"\b(not|never|no longer)\b|n['’]t\b", re.I)
_AROUND_NEGATION = re.compile(r"\b(do|does|any ?more|any longer)\b", re.I)
_PERSON = r"(?P<subject>(?i:i|we|(?:my|our) \w+)|[A-Z]\w+(?: [A-Z]\w+)?)"
_ONE_AT_A_TIME = {
    "home": re.compile(
        rf"{_PERSON} (?:(?:am|are|is|have|has) )?(?:(?:lives?|living|based) in|(?:moved|relocated) to) "
        r"(?!(?:a|an|the|my|our) )\D"
    ),
    "employer": re.compile(rf"{_PERSON} (?:(?:am|are|is|started) )?(?:works?|working) (?:at|for) [A-Z]"),
}
_IS = re.compile(r"(?P<subject>\S+(?: \S+){0,7}?) (?:is|are|am) (?P<value>.+)", re.I)
_PRONOUN = re.compile(r"(he|she|it|they|this|that|these|those|there|here|his|her|its|their)\b", re.I)
_ATTRIBUTE = re.compile(
    r"\b(favou?rite \w+( \w+)?|preferred \w+|default \w+|name|address|number|birthday|anniversary|colou?r|size|ip"
    r"|e-?mail|url|time ?zone|port|version|price|age)$"
)
_ONE_OF_SEVERAL = re.compile(
    r"\b(friend|colleague|sister|brother|son|daughter|child|kid|cousin|aunt|uncle|neighbou?r|client|cat|dog|pet|hobby"
    r"|goal|problem|idea)\b"
)
_DATE = re.compile(
    r"((mon|tues|wednes|thurs|fri|satur|sun)days?|january|february|march|april|may|june|july|august"
    r"|september|october|november|december)\b",
    re.I,
)
_COLOUR = re.compile(r"(red|orange|yellow|green|blue|purple|pink|brown|black|white|gr[ae]y|silver)$", re.I)
_ADDRESS = re.compile(r"\S*\w[.@/]\w\S*\w|[a-z]\S*\d", re.I)
_ABOUT_THE_OWNER = re.compile(
    r"(i (am|prefer|like|love|hate|dislike|speak|always|never|usually|do not)|call me"
    r"|my (name|birthday|time ?zone|pronouns|wife|husband|partner) (is|are))\b",
    re.I,
)


class Claim(NamedTuple):
    """What a statement is about. Another with the same key gives that thing another value."""

    key: str
    # The thing has one value at a time, so the newer statement holds. Otherwise the owner must choose.
    is_decisive: bool


def _key(kind: str, text: str) -> str:
    return hashlib.sha256(f"{kind} {text}".encode()).hexdigest()[:32]


def _plain(text: str) -> str:
    return " ".join(without_full_stop(_BULLET.sub("", normalized("NFKC", text).strip())).split())


def _spelled_out(statement: str) -> str:
    text = re.sub(r"(?i)\b(i|we)['’]ve\b", r"\1 have", re.sub(r"(?i)\bi['’]m\b", "I am", _plain(statement)))
    text = _THE_OWNER.sub(lambda found: "my " if found[1] else "I ", text)
    return _ADVERBS.sub("", re.sub(r"(?i)n['’]t\b", " not", text)).strip()


def statements(text: str) -> list[str]:
    found = [clause for sentence in sentences(text) for clause in _NEXT_CLAUSE.split(sentence)]
    return found if len(found) <= _MAX_STATEMENTS else [text]


def wording_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing or the closing punctuation."""
    return _key("wording", _plain(text).casefold())


def keys_of(text: str) -> set[str]:
    keys = {wording_key(text)}
    for statement in statements(text):
        keys |= {wording_key(statement), *(claim.key for claim in _claims(statement, opposite=False))}
    return keys


def contradicted_by(statement: str) -> list[Claim]:
    return list(_claims(statement, opposite=True))


def leans_on_another(statement: str) -> bool:
    return bool(_PRONOUN.match(_plain(statement)))


def is_about_owner(text: str) -> bool:
    plain = _spelled_out(text)
    is_of_own_life = re.match(r"(?i)(i|we) ", plain) and any(each.match(plain) for each in _ONE_AT_A_TIME.values())
    return len(text) <= _MAX_CLAIM and bool(is_of_own_life or _ABOUT_THE_OWNER.match(plain))


def _claims(statement: str, opposite: bool) -> Iterator[Claim]:
    if len(statement) > _MAX_CLAIM or statement.rstrip().endswith("?") or leans_on_another(statement):
        return
    text = _spelled_out(statement)
    is_negated = bool(_NEGATION.search(text))
    gist = " ".join(
        term for word in words(_AROUND_NEGATION.sub("", _NEGATION.sub("", text))) for term in query_terms(word)
    )
    yield Claim(_key(f"negated {is_negated != opposite}", gist), True)
    if is_negated:
        return
    for name, pattern in _ONE_AT_A_TIME.items():
        if found := pattern.match(text):
            yield Claim(_key(name, re.sub("^we$", "i", found["subject"].lower())), True)
    if (found := _IS.fullmatch(re.sub(r"(?i)^call me ", "my name is ", text))) and (
        claim := _claim_of_is(found["subject"], found["value"])
    ):
        yield claim


def _claim_of_is(subject: str, value: str) -> Claim | None:
    thing = re.sub(r"^(the|my|our) ", "", subject.lower()).replace("favorite", "favourite")
    is_thing = thing != subject.lower() or (subject.isupper() and len(subject) > 1)
    is_single = not _ONE_OF_SEVERAL.search(thing)
    if _ATTRIBUTE.search(thing):
        return Claim(_key("attribute", thing), is_single)
    lead, rest = re.fullmatch(r"(?i)((?:at|in|on|called|named|an?) )?(.+)", value).groups("")  # type: ignore[union-attr]
    lead = {"an": "a", "called": "", "named": ""}.get(lead.lower().strip(), lead.lower().strip())
    if _ADDRESS.match(rest):
        shape = "address"
    elif _DATE.search(rest) and len(rest.split()) <= 4:
        shape = "date"
    elif re.match(r"\W?\d", rest):
        shape = f"{lead} number {re.sub(r'\S*\d\S*', '', rest).strip().lower()}"
    elif not is_thing:
        return None
    elif _COLOUR.match(rest):
        shape = "colour"
    elif lead in ("at", "in", "on"):
        shape, is_single = "place", is_single and (rest[0].isupper() or rest.startswith(("the ", "my ")))
    elif rest[0].isupper():
        shape = f"{lead} name"
    elif " " not in rest or lead:
        shape, is_single = f"{lead} word", is_single and not lead and not subject.lower().startswith(("my ", "our "))
    else:
        return None
    return Claim(_key(shape, thing), is_single)
