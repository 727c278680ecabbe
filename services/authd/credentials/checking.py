"""Tries a credential at its service before it is stored, with the request that its connector names."""

import base64
from typing import NamedTuple
from urllib.parse import quote

import httpx2

from housekey.authd.credentials.rejections import rejection_in
from housekey.authd.network.http_client import HttpClient, RedirectError, cause_of
from housekey.authd.vault.sealing import Secret
from housekey.common.errors import StateError
from housekey.common.json_values import field_of, parsed
from housekey.v1.policy_pb2 import Connector

USER_AGENT = "Housekey (credential check)"
_MAX_REDIRECTS = 3
_MAX_IDENTITY = 100


class Checked(NamedTuple):
    # Whose account it is, in the service's words.
    identity: str = ""
    # Why it is not known to work, or nothing.
    caution: str = ""
    # Its service was not asked, could not be reached, or may have refused it.
    is_untried: bool = False


async def check_credential(
    http: HttpClient, connector: Connector, secret: Secret, user: str, replaces: bool
) -> Checked:
    """Raises StateError, with a clause that names the cause, if it must not be stored."""
    if not connector.HasField("check"):
        return Checked(caution=f"It was not tried, since the connector {connector.id} has no `check`.")
    check, token = connector.check, secret.value.decode()
    try:
        reply = await _send(http, _request(connector, token, user))
    except (OSError, ValueError, httpx2.InvalidURL) as error:
        failure = f"{check.host} could not be reached ({cause_of(error)})"
        if replaces:
            raise StateError(failure) from None
        return Checked(caution=f"It was not tried, since {failure}.", is_untried=True)
    status, document = reply.status_code, parsed(reply.content)
    if rejection := ("HTTP 401" if status == 401 else rejection_in(document, connector.rejected_when)):
        raise StateError(f"{check.host} rejected the credential ({rejection})")
    if status >= 500 or status == 429:
        raise StateError(f"{check.host} is down or busy (HTTP {status})")
    if status == 403:
        # Some APIs answer a wrong key in this way, and others every request for a path that they do not have.
        if not (check.conclusive or replaces):
            return Checked(caution=f"{check.host} answered HTTP 403, so the credential may be wrong.", is_untried=True)
        raise StateError(f"{check.host} refused the credential (HTTP 403), which may lack a scope or a permission")
    if not check.conclusive:
        return Checked(caution=f"{check.host} did not reject it, though only a real request will show that it works.")
    if not reply.is_success:
        raise StateError(f"{check.host} did not accept the credential (HTTP {status})")
    if check.account and not isinstance(document, dict):
        raise StateError(f"{check.host} did not answer as {connector.id} does")
    names = (field_of(document, *path.split(".")) for path in check.account)
    name = next((each for each in names if each and isinstance(each, str)), "")
    # It is stored unsealed and shown, so a service that echoes the token must not get it there.
    return Checked(name[:_MAX_IDENTITY] if name.isprintable() and not (token and token in name) else "")


def _request(connector: Connector, token: str, user: str) -> httpx2.Request:
    check = connector.check
    headers = httpx2.Headers({"User-Agent": USER_AGENT, "Accept": "application/json"})
    if check.body:
        headers["Content-Type"] = "application/json"
    headers.update({name.encode(): value.replace("{token}", token).encode() for name, value in check.headers.items()})
    url = httpx2.URL(f"https://{check.host}{check.path.replace('{token}', quote(token, safe=':@'))}")
    if token and not any("{token}" in each for each in (check.path, *check.headers.values())):
        kind, _, name = connector.places[0].partition(":")
        if name == "authorization":
            login = base64.b64encode(f"{user}:{token}".encode()).decode()
            token = f"Basic {login}" if user else f"Bearer {token}"
        if kind == "header":
            headers.update({name.encode(): token.encode()})
        elif kind == "query":
            url = url.copy_add_param(name, token)
    return httpx2.Request(check.method, url, headers=headers, content=check.body.encode())


async def _send(http: HttpClient, request: httpx2.Request) -> httpx2.Response:
    """A redirect is followed only within the server, so the credential goes nowhere else."""
    for _ in range(_MAX_REDIRECTS + 1):
        try:
            return await http.send(request)
        except RedirectError as redirect:
            url = request.url.join(redirect.location)
        if (url.scheme, url.netloc) != (request.url.scheme, request.url.netloc):
            break
        request = httpx2.Request(request.method, url, headers=request.headers, content=request.content)
    return httpx2.Response(302)
