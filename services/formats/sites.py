"""Which addresses belong to a site. A site is a host, with a port if that is not the usual one."""

from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

_USUAL_PORTS = (None, 80, 443)


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # slow to load, and only a browser needs it

    return PublicSuffixList()


def domain_of(host: str) -> str:
    """What one party registers, as `example.co.uk` is of `app.example.co.uk`."""
    try:
        return str(ip_address(host))
    except ValueError:
        return _suffixes().privatesuffix(host) or host


def is_within(host: str, domain: str) -> bool:
    return f".{host}".endswith(f".{domain}")


def _hosts(site: str, url: str) -> tuple[str, str]:
    """The site's and the URL's, without `www.`. The second is empty if the port is not the site's."""
    ours, host = urlsplit(f"//{site}"), ""
    with suppress(ValueError):  # it may be a page's word
        theirs = urlsplit(url)
        if theirs.port == ours.port or (ours.port in _USUAL_PORTS and theirs.port in _USUAL_PORTS):
            host = theirs.hostname or ""
    return (ours.hostname or "").removeprefix("www."), host.removeprefix("www.")


def is_own_origin(site: str, url: str) -> bool:
    """Only there may its password go."""
    ours, theirs = _hosts(site, url)
    return ours == theirs


def covers(site: str, url: str) -> bool:
    """Whether the URL opens in the site's browser."""
    ours, theirs = _hosts(site, url)
    return is_within(theirs, ours) and domain_of(theirs) == domain_of(ours)


def shares_cookies(site: str, url: str) -> bool:
    """A site may sign in at `accounts.example.com`, and read from `api.example.com`."""
    ours, theirs = _hosts(site, url)
    return bool(theirs) and domain_of(theirs) == domain_of(ours)
