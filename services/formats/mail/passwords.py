"""Finds the passwords and keys that a mail spells out. A heuristic: a value, just after the words that announce one."""

import html
import re
from collections.abc import Iterator
from itertools import takewhile

from housekey.formats.mail import password_cues as cues
from housekey.formats.secret_shapes import keys_in

MAX_PASSWORDS = 200  # of one message

_LINK = "\ufffc"
_QUOTED = re.compile(r"""["“„«「『'‘`]\s?([^\n"“”»」』'’`]{3,100}?)\s?["”“»」』'’`](?![A-Za-z\d])""")
# Chinese and Japanese put no space after a value.
_VALUE = re.compile(r"[!-~\xa1-\u052f]{1,200}")
_APP_PASSWORD = re.compile(r"[a-z]{4}(?: [a-z]{4}){3}(?=\.?(?:\n|$))")
_NO_SECRET = re.compile(
    r"[*•x._-]+|\W+|[<{\[(].*[>}\])]|\$[{(A-Z][A-Z_{}()]*|www\..*|[\w.+-]+@[\w-]+\.[a-z.]{2,}"
    r"|\d{1,3}(?:[+%]|-\d{1,3}|-[a-z]+)?|\d{1,4}(?:[./:-]\d{1,4}){2,3}|[AS](?:ES|HA)-?\d+\S*|1Password|LastPass|KeePass\w*"
)
_ENDS_CLAUSE = ".,;!?。，"
_MAX_WORDS = 8


class Passwords:
    """Those of one message, and its keys."""

    def __init__(self, subject: str) -> None:
        self._is_about_one = bool(cues.PASSWORD.search(subject.lower()))
        self._values: set[str] = set()
        self._has_keys = False

    def __bool__(self) -> bool:
        return self._has_keys or bool(self._values)

    def learn(self, text: str, prose: str, lower: str, is_body: bool) -> None:
        """`prose` is the text without its links, and `lower` is that in lower case."""
        self._has_keys = self._has_keys or any(_spans_of_keys(text))
        for value in _announced(prose, lower, by_subject=is_body and self._is_about_one):
            self._values.add(value)
            if len(self._values) > MAX_PASSWORDS:
                raise ValueError(f"it holds more than {MAX_PASSWORDS} passwords")

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        """In no order, and they may overlap."""
        yield from _spans_of_keys(text)
        # Gmail's snippet is escaped, and a line may be wrapped within a passphrase.
        for value in self._values | {html.escape(each) for each in self._values}:
            for found in re.finditer(r"\s{1,4}".join(map(re.escape, value.split())), text):
                start, end = found.span()
                if not re.search("[A-Za-z0-9]", text[max(start - 1, 0) : start] + text[end : end + 1]):
                    yield start, end


def _spans_of_keys(text: str) -> Iterator[tuple[int, int]]:
    for found in keys_in(text):
        key, (start, end) = found[0], found.span()
        if key.startswith("://"):
            yield start + key.index(":", 3) + 1, start + key.index("@")
        # A newsletter's links hold signed tokens, and words such as sk-hynix-results-2026. A placeholder is no secret.
        elif key.startswith("-----") or (re.search(r"[A-Za-z\d]{12}", key) and len(set(key[-16:])) > 5):
            is_in_link = key.startswith("eyJ") and re.search(r"[/?&]\w{0,40}=?$", text[max(start - 42, 0) : start])
            if not is_in_link and "hk_ph_" not in key:
                yield start, end


def _announced(prose: str, lower: str, by_subject: bool) -> Iterator[str]:
    for cue in cues.PASSWORD.finditer(lower):
        if value := _after(prose, lower, cue) or _before(prose, lower, cue):
            yield value
    for cue in cues.KEY.finditer(lower):
        if (
            re.search(r"\d", cue["value"])
            and re.search(r"[a-z]", cue["value"])
            and not cues.OTHER_KEY.search(lower[max(cue.start() - 20, 0) : cue.start()])
        ):
            yield prose[cue.start("value") : cue.end("value")].rstrip(".")
    if by_subject:
        yield from (line for line in prose.split("\n") if _VALUE.fullmatch(line) and _is_mixed(line))


def _after(prose: str, lower: str, cue: re.Match[str]) -> str:
    before = lower[max(cue.start() - 40, 0) : cue.start()]
    for pattern in (cues.DIRECTLY, cues.FURTHER_ON):
        if link := pattern.match(lower, cue.end()):
            rest = prose[link.end() : link.end() + 300]
            is_direct = bool(link["colon"] or link["verb"])
            if not is_direct and re.match(r"\d{1,4}(?:st|nd|rd|th)?\b", rest):
                continue  # as in "changed on 24 March"
            if (is_english := bool(cues.ENGLISH.match(cue[0]))) and link["word"] == " on" and not is_direct:
                continue  # as in "changed on Pixel9"
            # In Spanish, `clave` is also the key to a matter.
            takes_words = is_direct and cue[0] != "clave" and not cues.IN_GENERAL.search(before)
            if value := _value(rest, takes_words, bool(link["verb"]), is_english):
                return value
    # As in a table, or in "with the password hunter2".
    gap = cues.GAP.match(lower, cue.end())
    value = _first_word(prose[gap.end() : gap.end() + 300]) if gap else ""
    return value if _is_mixed(value) else ""


def _before(prose: str, lower: str, cue: re.Match[str]) -> str:
    start = max(cue.start() - 120, 0)
    found = cues.IS_YOUR.search(lower[start : cue.start()])
    value = _first_word("".join(prose[start : start + found.start()].split()[-1:])) if found else ""
    return value if _is_mixed(value) else ""


def _value(rest: str, takes_words: bool, follows_verb: bool, is_english: bool) -> str:
    if quoted := _QUOTED.match(rest):
        is_secret = _LINK not in quoted[1] and not _NO_SECRET.fullmatch(quoted[1]) and not _is_ordinary(quoted[1])
        return quoted[1] if is_secret and (takes_words or _is_unlike_a_word(quoted[1])) else ""
    first = _first_word(rest)
    if len(first) < 4 and not (is_english and takes_words and first.isalpha()):
        return ""
    if _is_unlike_a_word(first) or (takes_words and re.search("[a-z][A-Z]", first)):
        return first
    if not takes_words:
        return ""
    if groups := _APP_PASSWORD.match(rest):
        return groups[0] if sum(map(_is_ordinary, groups[0].split())) < 2 else ""
    clause = re.split(rf"[{_ENDS_CLAUSE}](?:\s|$)|\n| [(–—-]", rest, maxsplit=1)[0].split()
    words = list(takewhile(lambda word: _VALUE.fullmatch(word) and not _is_ordinary(word), clause))
    if is_english:
        # Several words with no ordinary one among them are a passphrase, even if the first could begin a sentence.
        if len(clause) >= 4 and not cues.GRAMMAR.fullmatch(first.lower()) and not any(map(_is_ordinary, clause[1:])):
            words = clause
        is_whole = words == clause or (bool(words) and cues.GOES_ON.fullmatch(clause[len(words)].lower()) is not None)
    else:
        # Their lists of ordinary words are shorter, so only a word that stands alone counts.
        is_whole = len(clause) == 1 and words == clause and not (follows_verb and not first.isascii())
    value = " ".join(words).strip("*")
    return value if is_whole and len(words) <= _MAX_WORDS and len(value) >= 4 else ""


def _first_word(text: str) -> str:
    """Without the punctuation of its sentence, and nothing if it only stands in for a password."""
    found = _VALUE.match(text)
    word = found[0].rstrip(".,;:") if found else ""
    return "" if _NO_SECRET.fullmatch(word) or _NO_SECRET.fullmatch(word.rstrip(")!?")) else word.strip("*\"'`")


def _is_unlike_a_word(value: str) -> bool:
    return bool(re.search(r"\d|[#$%&*+=@^_~|]|[!?]\w", value))


def _is_mixed(value: str) -> bool:
    is_long = len(value) >= 6 and not _NO_SECRET.fullmatch(value) and not cues.REFERENCE.fullmatch(value)
    return is_long and bool(re.search(r"\d", value) and re.search(r"[A-Za-z]", value))


def _is_ordinary(word: str) -> bool:
    word = word.lower().strip("*()!?:\"'")
    return not word or bool(
        cues.GRAMMAR.fullmatch(word) or cues.SAID_OF_A_PASSWORD.fullmatch(word) or _NO_SECRET.fullmatch(word)
    )
