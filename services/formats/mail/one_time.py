"""Finds the secrets in a message. A heuristic: a code's or a link's shape, near the words that announce one."""

import re
from urllib.parse import unquote

from housekey.formats.mail import cues
from housekey.formats.mail.markup import Edit
from housekey.formats.mail.meetings import without_meeting_codes
from housekey.formats.mail.passwords import Passwords

CODE_REMOVED, LINK_REMOVED = "[removed by Housekey]", "[link removed by Housekey]"

_URL = re.compile(r"""https?://[^\s<>"'\[\]\u3000-\u303f\uff00-\uffef]*[^\s<>"'\[\].,;:!?)\u3000-\uffef]""", re.I)
# \b will not do: Chinese and Japanese put no space around a number.
_SHAPE = re.compile(
    r"""(?<![A-Za-z\d])(?:
      \d(?:\s{1,2}\d){3,7} | \d{3,4}[ \xa0-]\d{3,4} | \d\d(?:[ -]\d\d){2,3}
    | \d(?:[\u200b-\u200d\u2060\ufeff]{0,2}\d){3,9}  # zero-width characters keep a phone from offering to dial it
    | [A-Z\d]{3,5}(?:-[A-Z\d]{3,5}){1,3} | [a-z\d]{4,6}(?:-[a-z\d]{3,6}){2,3}
    | (?=[A-Za-z]{0,11}\d)[A-Za-z\d]{5,12} | [A-Z]{5,8}
    )(?![A-Za-z\d])""",
    re.X,
)
# A piece of a date, a time, an amount, a telephone number, an address or a path.
_JOINED_BEFORE = re.compile(rf"(?:\d[.,:/ -]|\d\) ?|[+/=@_]|(?:{cues.CURRENCY}) ?)$")
_JOINED_AFTER = re.compile(r"[.,:/-]\d|[@_/]|\.[a-z]{2,4}\b")
_INTRODUCED = re.compile(r"(?:[:：]|\b(?:is|ist|lautet|est|es|è|é|är|er|to)|[是为為は는은—–-])[\s*\"“「【]{0,6}$")
_TOKEN = re.compile(r"[A-Za-z\d_-]{8,}")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{1,15}+|\d{1,4}+)(?:[_-](?:[A-Z]?[a-z]{1,15}+|\d{1,4}+))*+")
_SECRET_PARAMETER = re.compile(r"[?&#](?:\w{0,20}token|code|key|otp|t|k)=[^&]{4}")
_AFTER_CUE, _BEFORE_CUE, _AT_ONCE = 250, 80, 30


class _Places:
    """Where a cue stands in a text. Cues are slow to find, so only the blocks around a candidate are searched."""

    _BLOCK, _LONGEST_CUE = 256, 90

    def __init__(self, cue: re.Pattern[str], text: str) -> None:
        self._cue, self._text = cue, text
        self._blocks: dict[int, list[tuple[int, int]]] = {}

    def near(self, start: int, end: int, before: int, after: int) -> bool:
        """Whether a cue ends within `before` of the start, or starts within `after` of the end."""
        first = max(start - before - self._LONGEST_CUE, 0) // self._BLOCK
        return any(
            start - cue_end <= before if cue_start < start else cue_start - end <= after
            for block in range(first, (end + after) // self._BLOCK + 1)
            for cue_start, cue_end in self._spans(block)
        )

    def _spans(self, block: int) -> list[tuple[int, int]]:
        if block not in self._blocks:
            start, end = block * self._BLOCK, (block + 1) * self._BLOCK
            found = self._cue.finditer(self._text, start, end + self._LONGEST_CUE)
            self._blocks[block] = [cue.span() for cue in found if cue.start() < end and not _is_another_code(cue)]
        return self._blocks[block]


class Secrets:
    """Those of one message. What is found in one of its texts is removed from them all."""

    def __init__(self, subject: str = "") -> None:
        self._codes: set[str] = set()
        self._links: set[str] = set()
        self._passwords = Passwords(subject)
        self._is_about_a_code = bool(cues.CODE.search(subject.lower()))
        self._is_about_signing_in = self._is_about_a_code or bool(cues.SIGN_IN.search(subject.lower()))

    def __bool__(self) -> bool:
        return bool(self._codes or self._links or self._passwords)

    def learn(self, text: str, is_body: bool) -> None:
        """The subject speaks for a body, and not for a field such as an id."""
        if len(text) < 4:
            return
        if "BEGIN:VCALENDAR" in text[:100]:
            text = re.sub(r"\r?\n[ \t]", "", text).replace("\\n", "\n")
        # Links shrink to one character, so that their length does not part a cue from its secret.
        text = re.sub(r"[^\S\n]+", " ", text.replace("\ufffc", " "))
        text = without_meeting_codes(text)
        urls, prose = _URL.findall(text), re.sub(r" ?\n\s*", "\n", _URL.sub("\ufffc", text))
        # A wrapped line may break a phrase, and the lower case of İ is two characters long.
        lower = prose.replace("İ", "i").lower()
        self._learn_links(urls, lower.replace("\n", " "), is_body)
        self._learn_codes(prose, lower, is_body)
        self._passwords.learn(text, prose, lower, is_body)

    def _learn_links(self, urls: list[str], lower: str, is_body: bool) -> None:
        if not urls:
            return
        announced = _Places(cues.SIGN_IN, lower)
        for url, place in zip(urls, re.finditer("\ufffc", lower), strict=True):
            # Twice, for a link that a mail filter has wrapped in its own.
            rest = unquote(unquote(url)).partition("//")[2]
            rest = rest[len(re.split(r"[/?#]", rest, maxsplit=1)[0]) :]
            has_parameter = bool(_SECRET_PARAMETER.search(rest.lower()))
            if not has_parameter and all(_WORDS.fullmatch(each) for each in _TOKEN.findall(rest)):
                continue
            is_harmless = cues.HARMLESS_URL.search(rest.lower().partition("?")[0])
            is_button = re.match(r" ?(?:sign|log) ?in\b", lower[place.end() : place.end() + 10])
            is_announced = announced.near(*place.span(), _AFTER_CUE, _BEFORE_CUE) or is_button
            if not is_harmless and (
                cues.SIGN_IN_URL.search(rest.lower()) or is_announced or (is_body and self._is_about_signing_in)
            ):
                self._links.add(url)

    def _learn_codes(self, prose: str, lower: str, is_body: bool) -> None:
        shapes = [shape for shape in _SHAPE.finditer(prose) if not _is_something_else(lower, *shape.span())]
        if not shapes:
            return
        flat = lower.replace("\n", " ")
        strong, weak = _Places(cues.CODE, flat), _Places(cues.ANY_CODE, flat)
        unannounced = set()
        for shape in shapes:
            (start, end), code = shape.span(), _compact(shape[0])
            before, after = lower[max(start - 12, 0) : start], lower[end : end + 12]
            is_alone = not before.rpartition("\n")[2].strip(" *") and not after.partition("\n")[0].strip(" *")
            is_introduced = bool(_INTRODUCED.search(before))
            by_subject = is_body and self._is_about_a_code
            is_announced = by_subject or strong.near(start, end, _AFTER_CUE, _BEFORE_CUE)
            at_once = strong.near(start, end, _AT_ONCE, -1) or weak.near(start, end, _AT_ONCE, -1)
            if not any(map(str.isdigit, code)):
                # Shaped like a word in capitals, so it must also end its line or sentence.
                is_secret = is_announced and (is_alone or (is_introduced and at_once and after[:1] in "\n."))
            elif (code.isdigit() and len(code) >= 6) or is_alone:
                is_secret = is_announced or at_once or weak.near(start, end, _AFTER_CUE if is_alone else -1, _AT_ONCE)
            else:
                # Shaped like a year, a house number or a postcode.
                is_next = strong.near(start, end, 2, _AT_ONCE // 2) or weak.near(start, end, 2, -1)
                is_secret = (is_introduced and (is_announced or at_once)) or is_next
                is_secret = is_secret or (is_announced and after.startswith((" is your", " to ")))
            if is_secret:
                self._codes.add(code)
            elif is_alone and is_body and code.isdigit() and len(code) == 6:
                unannounced.add(code)
        # Six digits on a line of their own are a code in any language, unless they are one row of a column.
        if len(unannounced) == 1:
            self._codes |= unannounced

    def edits(self, text: str) -> list[Edit]:
        edits: list[Edit] = []
        position = 0
        for url in (*_URL.finditer(text), None):
            shapes = _SHAPE.finditer(text, position, url.start() if url else len(text)) if self._codes else ()
            edits += [(*shape.span(), CODE_REMOVED) for shape in shapes if _compact(shape[0]) in self._codes]
            if url:
                holds_code = any(_compact(each) in self._codes for each in _SHAPE.findall(unquote(url[0])))
                edits += [(*url.span(), LINK_REMOVED)] if holds_code or url[0] in self._links else []
                position = url.end()
        if not self._passwords:
            return edits
        return _joined([*edits, *((*span, CODE_REMOVED) for span in self._passwords.spans(text))])


def _joined(edits: list[Edit]) -> list[Edit]:
    """In order, and with those that overlap made into one."""
    joined: list[Edit] = []
    for start, end, new in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]), joined[-1][2])
        else:
            joined.append((start, end, new))
    return joined


def _compact(shape: str) -> str:
    return re.sub(r"\W", "", shape)


def _is_something_else(lower: str, start: int, end: int) -> bool:
    before = lower[max(start - 30, 0) : start]
    return bool(
        _JOINED_AFTER.match(lower, end)
        or cues.UNIT.match(lower, end)
        or _JOINED_BEFORE.search(before[-6:])
        or cues.LABEL.search(before)
    )


def _is_another_code(cue: re.Match[str]) -> bool:
    if cue.re is cues.SIGN_IN:
        return False
    before = cue.string[max(cue.start() - 30, 0) : cue.start()].removesuffix("confirmation ")
    return bool(cues.OTHER_CODE_BEFORE.search(before) or cues.OTHER_CODE_AFTER.match(cue.string, cue.end()))
