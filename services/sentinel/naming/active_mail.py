"""Finds what a mail program would load or answer by itself, which tells a stranger of a draft that was never sent.

It goes by lists of what is harmless, and reads strictly, so that a lenient mail program cannot find more than it did.
"""

import re
from email.message import EmailMessage

MAX_TAGS = 50_000

_HEADERS = re.compile(
    r"to|cc|bcc|from|subject|date|message-id|in-reply-to|references|mime-version|keywords|comments|user-agent"
    r"|content-(type|transfer-encoding|disposition|id|language|description)"
    r"|importance|priority|sensitivity|thread-(topic|index)|x-(priority|mailer|unsent|attachment-id)"
)
_CONTAINERS = ("multipart/mixed", "multipart/alternative", "multipart/related")
# Mail programs also go by a file's name and by its first bytes, so all three must agree.
_FILES = {
    "text/plain": (r"txt|text|log|md|csv|tsv|json|patch|diff", rb""),
    "text/markdown": (r"md|markdown", rb""),
    "text/csv": (r"csv", rb""),
    "text/html": (r"html?", rb""),
    "image/png": (r"png", rb"\x89PNG"),
    "image/jpeg": (r"jpe?g", rb"\xff\xd8\xff"),
    "image/gif": (r"gif", rb"GIF8"),
    "image/webp": (r"webp", rb"RIFF....WEBP"),
    "application/pdf": (r"pdf", rb"%PDF-"),
}
_CODINGS = {
    **dict.fromkeys(("7bit", "8bit", "binary"), re.compile(r".*+", re.S)),
    "base64": re.compile(r"[A-Za-z0-9+/\s]*+[=\s]*+"),
    "quoted-printable": re.compile(r"(?:[^=]++|=(?:[0-9A-Fa-f]{2}|\r?\n|\Z))*+"),
}
# In these, and in no others such as UTF-7, markup is spelt only in ASCII.
_CHARSETS = re.compile(r"utf-?8|us-ascii|iso-8859-\d+|windows-125\d")

_TAGS = re.compile(
    r"html|head|body|title|style|meta|div|span|p|br|hr|a|img|font|center|blockquote|pre|code|tt|kbd|h[1-6]|[ou]l|li"
    r"|d[ltd]|[biusq]|em|strong|small|big|su[bp]|del|ins|strike|mark|cite|abbr|wbr|address|time|section|article|header"
    r"|footer|main|figure|figcaption|table|caption|col|colgroup|t[rhd]|thead|tbody|tfoot"
)
_ANY_VALUE = (
    "class id dir lang title alt role name type start width height align valign border cellpadding cellspacing colspan "
    "rowspan span scope color bgcolor face size target datetime"
)
_VALUES = dict.fromkeys(_ANY_VALUE.split(), r".*") | {
    "href": r"(https?://|mailto:|tel:|#).*",
    "src": r"cid:[\w.@$+-]+|data:image/(png|jpeg|gif|webp);base64,[\w+/=\s]*",
    "rel": r"(noopener|noreferrer|nofollow| )*",
    "charset": r"utf-8",
    "http-equiv": r"content-type",
    "content": r"text/html; ?charset=utf-8|width=device-width[\w ,.=-]*",
    "xmlns": r"http://www\.w3\.org/1999/xhtml",
}
_ATTRIBUTE = re.compile(r"""\s++([a-z-]++)(?:\s*+=\s*+(?:"([^"<>]*+)"|'([^'<>]*+)'|([\w#%.-]++)))?""", re.I | re.A)
_TAG = re.compile(
    rf"<!doctype html>|</?(?P<name>[a-z\d]++)(?P<attributes>(?:{_ATTRIBUTE.pattern})*+)\s*+/?>", re.I | re.A
)
_MARKUP = re.compile(r"<[^\s\d=]")
_STYLE_END = re.compile(r"</style[\s/>]|\Z", re.I | re.A)
# CSS loads only through a function or an at-rule. An escape, an entity or a comment could spell one.
_HARMLESS_CSS = re.compile(r"(?<![\w-])(?:rgba?|hsla?|calc)\(|(?:@media|\band) \(|@media |&quot;|&#39;|&#x27;", re.I)
_ACTIVE_CSS = re.compile(r"[(@\\&</]")
# As in `font: 14px/1.5 serif`.
_RATIO = re.compile(r"(?<=[\w%])/(?=\d)")


def active_content(message: EmailMessage, source: bytes) -> str:
    """Names the first thing that is not known to be harmless, or nothing."""
    parts = list(message.walk())
    # A program that splits the parts otherwise would find one that we took for text.
    if len(re.findall(rb"(?i)[\r\n]content-type\s{0,80}:", b"\n" + source)) != sum(
        "content-type" in each for each in parts
    ):
        return "a part that could be read in two ways"
    return next(filter(None, map(_in_part, parts)), "")


def _in_part(part: EmailMessage) -> str:
    names, kind = [name.lower() for name in part], part.get_content_type()
    if unknown := next((name for name in names if not _HEADERS.fullmatch(name)), ""):
        return f"the header {_shown(unknown)}"
    framing = [(name.lower(), value) for name, value in part.raw_items() if name.lower().startswith("content-")]
    is_doubtful = any(part[name].defects or re.search(r"(?i)(boundary|charset)\s*\*", value) for name, value in framing)
    coding = _CODINGS.get(str(part.get("content-transfer-encoding", "7bit")).strip().lower())
    if is_doubtful or len(dict(framing)) < len(framing) or coding is None:
        return "a part that could be read in two ways"
    if kind in _CONTAINERS:
        return "markup between its parts" if "<" in f"{part.preamble}{part.epilogue}" else ""
    if kind not in _FILES:
        return f"a part of the type {_shown(kind)}"
    (endings, start), data = _FILES[kind], part.get_payload(decode=True)
    assert isinstance(data, bytes)
    file_names = filter(None, (part.get_filename(), part["content-type"] and part["content-type"].params.get("name")))
    if not all(re.fullmatch(rf"(?is).*\.({endings})", each) for each in file_names) or not re.match(start, data, re.S):
        return f"a file that may not be {kind}"
    if kind != "text/html":
        return ""
    is_plain = coding.fullmatch(str(part.get_payload())) and _CHARSETS.fullmatch(part.get_content_charset("utf-8"))
    if not is_plain or re.search(rb"[\0-\x08\x0b\x0e-\x1f]", data):
        return "HTML in an unusual encoding"
    return _in_html(data.decode("latin-1"))


def _in_html(page: str) -> str:
    if page.count("<") > MAX_TAGS:
        return f"more than {MAX_TAGS:,} HTML tags"
    for start in _MARKUP.finditer(page):
        if not (tag := _TAG.match(page, start.start())):
            return "HTML that is not plainly written"
        name = (tag["name"] or "html").lower()
        if not _TAGS.fullmatch(name):
            return f"the HTML tag {_shown(name)}"
        if name == "style" and not tag[0].startswith("</"):
            end = _STYLE_END.search(page, tag.end())
            if not end or _is_active_css(page[tag.end() : end.start()]):
                return "a style that may load something"
        for attribute, *spellings in _ATTRIBUTE.findall(tag["attributes"] or ""):
            if not _is_harmless(name, attribute.lower(), "".join(spellings)):
                return f"the HTML attribute {_shown(attribute)} of {_shown(name)}"
    return ""


def _is_harmless(tag: str, attribute: str, value: str) -> bool:
    if attribute == "style":
        return not _is_active_css(value)
    if attribute not in _VALUES or (attribute == "href" and tag != "a"):
        return False
    return bool(re.fullmatch(_VALUES[attribute], value, re.I | re.S | re.A))


def _is_active_css(css: str) -> bool:
    return bool(_ACTIVE_CSS.search(_RATIO.sub(" ", _HARMLESS_CSS.sub(" ", css))))


def _shown(name: str) -> str:
    """In quotes, since the sandbox chose it."""
    return f'"{re.sub(r"[^\w/+.-]", "?", name[:40])}"'
