"""Finds the links that act when they are opened: they unsubscribe, confirm, approve or cancel.

It goes by the words in and around a link. Every repetition is bounded, which keeps the search linear.
"""

import html
import re
from collections.abc import Iterable
from urllib.parse import unquote, urlsplit

from housekey.authd.links.scanning import WRITTEN, as_links

_VERBS = (
    "confirm|approve|cancel|accept|decline|reject|deny|verify|activate|deactivate|delete|revoke|authori[sz]e|reschedule"
)
_TO_THE_READER = "you|click|tap|link|here|below|button|visit|please|want|wish|like"
_OBJECTS = (
    "e?mail|address|account|subscription|booking|order|appointment|invite|invitation|request|reservation|payment|signup"
    "|registration|user|me|expense|event|meeting|transfer|device|login|link|token|action"
)
# These say what the link does wherever they stand.
_PLAIN_WORDS = (
    r"unsub|opt[ _-]?out|\brsvp\b|(?:stop|no longer (?:\w{1,8} to )?)\s?receiv|remove me\b|take me off"
    r"|abmeld|abbestell|austragen"
    r"|(?:bestätigen|stornieren|genehmigen|freigeben|ablehnen|zusagen|absagen|kündigen)(?! (?!sie\b)\w)"
    r"|d[ée]sabonn|d[ée]sinscri|\b(?:confirm|annul|approuv|refus|accept)e[rz]\b"
    r"|d[ae]r[st]e de baja|date de baja|descadastr|\b(?:confirm|cancel|aprob|aprov|rechaz|acept|aceit|recus)ar\b"
    r"|disiscriv|\b(?:conferma|annulla|approva|rifiuta|disdici)(?:re)?\b"
    r"|afmelden|uitschrijven|bevestig(?:en)?\b|annuleren|goedkeuren|avregistrera|avprenumerera|wypisz|rezygn"
    r"|отписат|подтвердит|отменит|одобрит"
    r"|退订|退訂|取消|点击确认|配信停止|配信解除|購読解除|キャンセル|承認する|수신 ?거부"
)
# In a headline, such as "Senate to confirm judge" or "How to cancel", the verb is not addressed to the reader.
_ORDER = re.compile(
    rf"{_PLAIN_WORDS}|(?:^\W{{0,9}}(?:to )?|[,:;|(] ?(?:to )?|\b(?:please|and|or|i|yes|now|then|you (?:can|may)) "
    rf"|\b(?:{_TO_THE_READER})\b.{{0,60}}?(?<!how) to )(?:{_VERBS})\b|^\W{{0,9}}(?:yes|no|maybe)\W{{0,9}}$",
    re.I,
)
_PURPOSE = re.compile(rf"[\s>)\]]{{0,9}}(?:to|if you|um|pour|para) [^.!?\n]{{0,60}}?(?:{_PLAIN_WORDS}|{_VERBS})", re.I)
_SAYS_NOTHING = re.compile(r"^\W*$|://|\b(?:here|link|this|click|hier|ici|lien|aqu[ií]|qui|enlace)\b", re.I)
_HEADER = re.compile(r'list-unsubscribe(?:"\s{0,99},\s{0,99}"value")?"?\s?:\s?"?((?:[^"\n]|\n[ \t]){1,4000})', re.I)
_ANCHOR_REST = re.compile(r"[^<>]{0,1000}+>(.{0,2000}?)</a\s?>", re.I | re.S)
_HREF = re.compile("href", re.I)
_TAG = re.compile(r"<[^<>]{0,2000}>|^[^<>]{0,2000}>|<[^<>]{0,2000}$")
_BLOCK_END = re.compile(r"</(?:a|p|div|td|li|h\d)\s?>", re.I)
_ALT = re.compile(r"""\balt=["']([^"']{1,200})""", re.I)
_SENTENCE_END = re.compile(r'[.!?]\s(?=\W{0,9}\w)|\n\s{0,9}\n(?=\W{0,9}\w)|",\s{0,99}"')
_IN_ADDRESS = re.compile(
    rf"(?:[a-z]{{1,16}}[_-]?)?(?:unsub(?:scribe)?|opt[_-]?out)(?:[_-]?[a-z]{{1,16}})?"
    rf"|(?:(?:{_OBJECTS})[_-]?)?(?:{_VERBS}|rsvp|respond)(?:[_-]?(?:{_OBJECTS}))?",
    re.I,
)
_CONTEXT, _MAX_LABEL = 400, 200


def address_acts(url: str) -> bool:
    """By a whole segment or value, so that an article on how to cancel something is not taken for the act."""
    parts = urlsplit(url)
    address = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", unquote(f"{parts.path}?{parts.query}"))
    words = [(parts.hostname or "").partition(".")[0], *re.split(r"[/?&=;.]", address)]
    return any(map(_IN_ADDRESS.fullmatch, words))


def label_acts(label: str) -> bool:
    return bool(_ORDER.search(label[:_MAX_LABEL]))


def acting_links(readings: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for text in readings:
        for header in _HEADER.findall(text):
            found.update(WRITTEN.findall(header))
        start = 0
        for url in WRITTEN.finditer(text):
            if _is_announced(text[max(start, url.start() - _CONTEXT) : url.start()], text, url.end()):
                found.add(url[0])
            if not url[0].startswith("www."):  # that may only name the sender, in a sentence about the next link
                start = url.end()
    return as_links(found)


def _is_announced(before: str, text: str, end: int) -> bool:
    if re.search(r"""href\s?=\s?["']?$""", before[-9:], re.I):
        # Only up to the next link, so that no text is searched again for each of many.
        following = _HREF.search(text, end, end + 3000)
        if not (anchor := _ANCHOR_REST.match(text, end, following.start() if following else len(text))):
            return False
        label = _words(" ".join([anchor[1], *_ALT.findall(anchor[1])]))[:_MAX_LABEL]
        if label_acts(label):
            return True
        if not _SAYS_NOTHING.search(label):
            return False
        before, end = _BLOCK_END.split(before)[-1], anchor.end()
    sentence = _SENTENCE_END.split(_TAG.sub(" ", before))[-1]
    lines = {_words(each)[-_MAX_LABEL:] for each in (sentence, *sentence.rstrip().splitlines()[-1:])}
    return any(map(_ORDER.search, lines)) or bool(_PURPOSE.match(text, end))


def _words(markup: str) -> str:
    return " ".join(html.unescape(_TAG.sub(" ", markup)).split())
