"""A site's cookies, read as RFC 6265 says. The browser has placeholders for the HttpOnly ones."""

import hashlib
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from email.utils import mktime_tz, parsedate_tz

from housekey.formats.sites import domain_of, is_within

MAX_COOKIES, _MAX_COOKIE_BYTES = 200, 4096
_MAX_SECONDS = 400 * 86_400
_PLACEHOLDER_START = "hk_ck_"
# A site also writes these into its own forms and links, which would break without them. None opens a session.
_MEANT_FOR_PAGES = re.compile(
    r"[cx]srf|forgery|nonce|^(?!.*(sess|sid|token|auth(?![-_.]?state))).*(state|user.?id|account|device|locale|lang)",
    re.I,
)


@dataclass(frozen=True, repr=False)
class Cookie:
    """Its fields are those of a BrowserCookie."""

    name: str
    value: str
    domain: str
    path: str
    expires: int = 0
    secure: bool = False
    http_only: bool = False
    same_site: str = "Lax"

    @property
    def placeholder(self) -> str:
        """It need not be secret, since it counts only in this site's browser. It outlasts a change of the value."""
        return _PLACEHOLDER_START + hashlib.sha256(repr((self.name, self.domain, self.path)).encode()).hexdigest()[:24]

    @property
    def is_expired(self) -> bool:
        return 0 < self.expires <= time.time()

    @property
    def must_not_be_echoed(self) -> bool:
        return self.http_only and not _MEANT_FOR_PAGES.search(self.name)

    def as_the_browser_holds_it(self) -> "Cookie":
        return replace(self, value=self.placeholder) if self.http_only else self

    def goes_to(self, host: str) -> bool:
        return is_within(host, self.domain[1:]) if self.domain.startswith(".") else host == self.domain


def read_cookie(header: str, host: str, request_path: str) -> Cookie | None:
    """None if a browser would refuse it."""
    pair, *rest = header.split(";")
    name, has_value, value = (each.strip() for each in pair.partition("="))
    given = {key.strip().lower(): text.strip() for key, _, text in (each.partition("=") for each in rest)}
    domain = given.get("domain", "").lower().removeprefix(".")
    is_too_wide = domain and not (is_within(host, domain) and is_within(domain, domain_of(host)))
    if not (name and has_value and pair.isascii()) or len(pair) > _MAX_COOKIE_BYTES or is_too_wide:
        return None
    path = given.get("path", "")[:1024]
    same_site = given.get("samesite", "").title()
    return Cookie(
        name,
        value,
        f".{domain}" if domain and "." in domain and not domain[-1].isdigit() else host,
        path if path.startswith("/") and path.isascii() else request_path.rpartition("/")[0][:1024] or "/",
        _end_of(given),
        "secure" in given,
        "httponly" in given,
        same_site if same_site in ("Strict", "None") else "Lax",
    )


def _end_of(given: dict[str, str]) -> int:
    now, end = int(time.time()), None
    with suppress(ValueError, OverflowError):
        end = mktime_tz(parsed) if (parsed := parsedate_tz(given.get("expires", ""))) else None
    with suppress(ValueError):
        end = now + int(given.get("max-age", ""))
    return 0 if end is None else max(min(end, now + _MAX_SECONDS), 1)


def with_placeholder(header: str, cookie: Cookie) -> str:
    """A Set-Cookie header as the browser gets it."""
    return ";".join([f"{cookie.name}={cookie.as_the_browser_holds_it().value}", *header.split(";")[1:]])


def with_real_values(header: str, kept: Iterable[Cookie], host: str) -> str:
    """A Cookie header as it leaves. A placeholder counts only under its own name, which no page would show."""
    real = {f"{each.name}={each.placeholder}": f"{each.name}={each.value}" for each in kept if each.goes_to(host)}
    pairs = (real.get(pair, pair) for pair in map(str.strip, header.split(";")))
    return "; ".join(pair for pair in pairs if pair and _PLACEHOLDER_START not in pair)


def merged(kept: Iterable[Cookie], new: Iterable[Cookie]) -> list[Cookie]:
    """Past the limit, those that were set longest ago go."""
    by_name = {each.placeholder: each for each in kept}
    for cookie in new:
        by_name.pop(cookie.placeholder, None)
        by_name[cookie.placeholder] = cookie
    return [each for each in by_name.values() if not each.is_expired][-MAX_COOKIES:]
