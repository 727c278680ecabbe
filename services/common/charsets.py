"""Reads a charset's label as browsers do. Senders rely on that: Shift_JIS, for one, means Microsoft's larger set."""

import codecs
import re

import webencodings

# Python's own codecs are no charsets, and punycode takes quadratic time.
_NO_CHARSET = re.compile("punycode|idna|escape|undefined")


def codec_for(label: str) -> str | None:
    """Python's name for it, or None if it names no charset."""
    found = webencodings.lookup(label)
    if found and found.name not in ("replacement", "x-user-defined"):
        # The standard reads GBK with this decoder.
        return "gb18030" if found.name == "gbk" else str(found.codec_info.name)
    try:
        b" ".decode(label, "replace")  # mail programs know more, such as UTF-7
        name = codecs.lookup(label).name
    except (LookupError, ValueError):
        return None
    return None if _NO_CHARSET.search(name) else name
