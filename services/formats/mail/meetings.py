"""Recognises how to join a meeting. Its passcode is sent to every guest, and opens no account."""

import re

_MEETING = re.compile(
    r"zoom(?:gov)?\.(?:us|com)/(?:j|w|my)/|teams\.(?:microsoft|live)\.com/(?:l/meetup-join|meet)/|meet\.google\.com/"
    r"|webex\.com/(?:[\w-]{1,60}/j\.php|meet/)|(?:meet\.goto|gotomeeting)\.com/(?:join/)?\d|meet\.jit\.si/"
    r"|(?:meeting|webinar|conference|besprechungs)[ -](?:id|number)\b|id de (?:la )?r[eé]uni[oó]n"
    r"|ミーティング ?id|会议号",
    re.I,
)
# Only a bare label counts: "your password" and "one-time passcode" are something else.
_ENTRY = re.compile(
    r"(?:\b(?P<named>meeting|webinar|conference|phone) |(?<![^\W\d][ -])(?<![\w-]))"
    r"(?:pass ?code|password|pin|\(?access code\)?|kenncode|passwort|kennwort|code secret|mot de passe|contraseña"
    r"|código de acceso|パスコード|(?:会议)?密码) ?[:：]",
    re.I,
)
_VALUE = re.compile(r"\s{0,4}\S{1,40}")
_ACCOUNT = re.compile(r"user|log ?in|sign[ -]?in|account|wi-?fi|network|benutzer|identifiant|usuario", re.I)
_LINK = re.compile(r"https?://\S{1,2000}")
# Any other word or link may be what a bare label belongs to.
_OTHER_SUBJECT = re.compile(r"(?!id\b)\b[^\W\d_]", re.I)
_DIAL_IN = re.compile(r"\+\d[\d ()-]{6,20}\W{0,6}(?:pin|access code)\W{1,3}\Z", re.I)
_REACH, _LONGEST_LINK = 200, 1000


def _belongs_to_meeting(entry: re.Match[str], between: str) -> bool:
    if len(words := _LINK.sub("", between)) > _REACH or _ACCOUNT.search(words):
        return False
    return bool(entry["named"] or not _OTHER_SUBJECT.search(between) or _DIAL_IN.search(between + entry[0]))


def without_meeting_codes(text: str) -> str:
    """Leaves out each passcode, with its label, that closely follows a meeting's link or number."""
    pieces, position, meetings = [], 0, _MEETING.finditer(text)
    last, coming = None, next(meetings, None)
    for entry in _ENTRY.finditer(text) if coming else ():
        while coming and coming.end() <= entry.start():
            last, coming = coming, next(meetings, None)
        if not last or entry.start() < position or entry.start() - last.end() > _REACH + _LONGEST_LINK:
            continue
        between = _LINK.sub("", f"https://{text[last.end() - 1 : entry.start()]}", count=1)
        if _belongs_to_meeting(entry, between) and (value := _VALUE.match(text, entry.end())):
            pieces.append(text[position : entry.start()])
            position = value.end()
    return "\n".join([*pieces, text[position:]])
