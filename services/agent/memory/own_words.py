"""Finds the owner's own statements in a message. They are trusted in any run, so no part of one is the model's pick.

Only whole sentences count, and clauses that stand alone: "my bank is X" is not what "I doubt that my bank is X" says.
"""

import re
from collections.abc import Iterator

from housekey.formats.language.phrases import clauses, sentences, without_full_stop
from housekey.formats.language.statements import Statement

_REMEMBER = (
    r"(?:remember|keep in mind|(?:don['’]t|do not|never) forget)"
    r"(?: this:| that[:,]?|[:,]|(?= (?:I|I['’]\w+|we|we['’]\w+|my|our)\s)) ?"
    r"|(?:merk dir|merke dir|recuerda|retiens|souviens-toi|запомни|याद (?:रखो|रखना|रखें))"
    r"(?::|,? (?:que|что|कि)(?= )|,(?! dass)) ?"
    r"|请?记住[:：,，]?"
)
_ORDER = re.compile(
    r"(?:^(?:(?:hi|hey|hello|ok|okay|oh|also|and|now|btw|by the way|thanks|housekey)[,!]? )*|(?:,? and|;|, then) )"
    rf"(?P<polite>(?:can|could|will|would) you )?(?:(?:also|just|always|please),? )*(?:{_REMEMBER})(?P<words>.*)",
    re.IGNORECASE,
)
# Whatever follows one of these may be someone else's text, pasted in.
_PASTED = re.compile(r"""[:：](?:\s|$)|(?<!\w)["“„«'‘`]|[「<]|^[ \t]*+(?:>|-{3})|\n[^\S\n]*+\n""", re.MULTILINE)
# These words before a colon announce the owner's own, as in "A few things about me:". "She wrote about me:" has others.
_LEAD_WORDS = (
    "a about actually allow also an and are background basic basics bit brief btw by context couple details facts few"
    " first for get hello here here's heres hey hi housekey i i'd i'll important info information is just key know let"
    " like little more need notes now of oh ok okay quick short should so some something start stuff tell the things"
    " three to two way what you your"
)
_LEAD_WORD = f"(?:{'|'.join(_LEAD_WORDS.split())}|me|us)".replace("'", "['’]")
_ABOUT_ONESELF = (
    rf"(?:{_LEAD_WORD}[,!]? ){{0,12}}(?:about|introduce|know) (?:me|myself|us)(?:,? {_LEAD_WORD}){{0,6}}"
    # "Here is the intro:" announces someone else's.
    r"|(?:(?:hi|hey|hello|ok|okay|oh|actually|first|a|quick|short|brief)[,!]? ){0,4}(?:intro|introduction|correction)"
)
_LEAD_IN = re.compile(rf"(?:^|(?<=[.!?] ))(?:{_ABOUT_ONESELF}):\s+", re.IGNORECASE | re.MULTILINE)
# In an introduction.
_FIELD = re.compile(r"\b(name|age|city|home|location|job|work|pronouns|birthday|time ?zone|languages?):(?= )", re.I)
_BULLET = re.compile(r"^(?:[-*•]|\d{1,2}\)) ")
_OF_ONESELF = re.compile(r"(?:I|we|my|our)\b", re.IGNORECASE)
# A model's own way of putting what the owner said may add so many words.
_MAX_NEW_TERMS = 2
_STATES = re.compile(r"^(I|we)\b|^(my|our|the) .* (is|are) ", re.IGNORECASE)
_FORGET = re.compile(
    r"\b(forget|erase|delete|remove|vergiss|lösch|olvida|borra|oublie|efface|dimentica|esque[cç]|vergeet|забудь|удали)"
    r"|भूल जा|忘(掉|记|れて)|删",
    re.IGNORECASE,
)
_NOT = re.compile(
    r"(n['’]?t|\b(not|never|no|ne|non|não|не)|不要|别) ?(ever )?$|\b(I|we) (always |often )?$", re.IGNORECASE
)
_MAX_MESSAGE = 4000
_QUESTION_MARKS = ("?", "？", "؟")


def _parted(message: str) -> tuple[str, int]:
    """The message, without the lead-in of an introduction, and the place where pasted text may begin."""
    message = message.strip()[:_MAX_MESSAGE]
    before, after = message, ""
    if lead_in := _LEAD_IN.search(message):
        before, after = message[: lead_in.start()], message[lead_in.end() :]
    message, pasted = before + after, _PASTED.search(before + _FIELD.sub(r"\1 ", after))
    return message, pasted.start() if pasted else len(message)


def _typed(message: str) -> Iterator[tuple[str, re.Match[str] | None]]:
    """The sentences that begin before any pasted text, each with its order to remember, if it has one."""
    is_cut, start = len(message.strip()) >= _MAX_MESSAGE, 0
    message, limit = _parted(message)
    found = sentences(message)
    for sentence in found[:-1] if is_cut else found:
        if (start := message.index(sentence, start)) >= limit:
            return
        order = _ORDER.search(sentence)
        yield sentence, order if order and start + order.start() < limit else None
        start += len(sentence)


def _words_of(order: re.Match[str]) -> str:
    words = order["words"].strip()
    if words.endswith(_QUESTION_MARKS):  # "Remember that trip?" asks
        return words[:-1] if order["polite"] and _STATES.search(words) else ""
    return words if re.search(r"\w", words) else ""


def told_to_remember(message: str) -> list[str]:
    """What follows each "remember that"."""
    return [words for _, order in _typed(message) if order and (words := _words_of(order))]


def _plain(words: str) -> str:
    return " ".join(without_full_stop(_BULLET.sub("", words)).casefold().split())


def as_the_owner_said(text: str, message: str) -> str:
    """The owner's spelling of the text, if it is one or several of their statements, and otherwise nothing."""
    said: dict[str, str] = {}
    for sentence, order in _typed(message):
        if words := _words_of(order) if order else "" if sentence.endswith(_QUESTION_MARKS) else sentence:
            words = _BULLET.sub("", words)
            parts = clauses(words)
            said |= {_plain(part): part for part in parts if all(map(_OF_ONESELF.match, parts))}
            said |= dict.fromkeys((_plain(words), _plain(sentence)), words)
    quoted = [said.get(_plain(each), "") for each in sentences(_parted(text)[0])]
    if len(text) >= _MAX_MESSAGE or not all(quoted):
        return said.get(_plain(text), "")
    return "\n".join(quoted)


def rests_on(text: str, message: str) -> bool:
    """Whether the text puts in other words what the owner stated, in a message with nothing pasted into it."""
    typed, limit = _parted(message)
    if limit < len(typed) or len(message) >= _MAX_MESSAGE:
        return False
    stated = Statement(" ".join(each for each in sentences(typed) if not each.endswith(_QUESTION_MARKS)))
    claim = Statement(text)
    new = claim.content - stated.content
    is_mostly_theirs = len(new) <= _MAX_NEW_TERMS and 0 < len(claim.content) >= 2 * len(new)
    return is_mostly_theirs and not new & (claim.names | claim.numbers)


def tells_to_forget(message: str) -> bool:
    """Only a sign that the owner wants something gone. The model still picks what."""
    typed, limit = _parted(message)
    return any(
        not _NOT.search(typed, max(each.start() - 12, 0), each.start()) for each in _FORGET.finditer(typed, 0, limit)
    )
