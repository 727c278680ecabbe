"""Keeps a request's body until the verdict and describes it, so that Sentinel judges the very bytes that will leave."""

import asyncio
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from mitmproxy import http

from housekey.authd.credentials.token import field_place, foreign_fields
from housekey.authd.ledger.metering import Call, names_stored_input, read_call
from housekey.authd.links.traffic import addresses_in_body
from housekey.authd.proxy.codings import CodingError, decode_start
from housekey.authd.proxy.limits import MAX_INSPECTED_BODY_BYTES, USUAL_MODEL_BODY_BYTES
from housekey.authd.proxy.mitm.exchange import Exchange
from housekey.authd.proxy.reply.issued_tokens import holds_withheld
from housekey.authd.proxy.request.describe import Described
from housekey.authd.proxy.request.inference import inspect_request
from housekey.authd.proxy.request.overrides import REROUTED, is_override, may_be_in_body, objection_to_body
from housekey.authd.proxy.request.spool import Spool
from housekey.common.errors import RefusedError, StateError
from housekey.common.settings import Inference

_WOULD_OVERWRITE = (
    "The body holds hk_withheld, which Housekey put in place of a key, so sending it would overwrite that key. "
    "Leave that value out, or edit a copy from git."
)
_OVERFLOW = "The bodies that wait for a verdict are past limits.spooled_mb, or the disk is full."
_START_OF_A_LARGE_BODY_BYTES = 64 << 10
_MAX_FORM_FIELDS = 10_000
_FORM_FIELD = re.compile(rb"(?:^|(?<=[&;]))[\w%+$.\[\] -]{1,600}+=[^&;]{0,4000}")
_DISPOSITION = re.compile(rb"(?i)content-disposition[ \t]*:((?:[^\n]|\n[ \t]){0,4001})")
_PART_NAME = re.compile(rb"""(?i)(?<![a-z])name(\*?)[\d*]*\s*=\s*["']?(?=([^";\r\n]{0,200}))""")
_BODY_WORTH_A_THREAD = 64 << 10


@dataclass(frozen=True)
class Body:
    """What the later stages need to know of it."""

    model_call: Call | None = None
    # The web addresses that it holds. None if it cannot be searched.
    addresses: set[tuple[str, str]] | None = field(default_factory=set)


def must_wait_for_body(exchange: Exchange, described: Described) -> bool:
    """Whether our own checks need it. Sentinel may still ask for any other."""
    request, credential = exchange.request, described.credential
    if not exchange.has_body or described.for_sentinel.objection:
        return False
    # Some HTTP/2 clients end a GET with an empty piece of body.
    is_read = described.is_model or credential.is_served_by_authd or request.method in ("GET", "HEAD")
    return is_read or _is_form(request) or (may_be_in_body(request) and not credential.has_opaque_body)


@dataclass(frozen=True)
class BodyReader:
    spool_folder: Path
    inference: Inference

    async def read(self, exchange: Exchange, described: Described) -> Body:
        usage = exchange.session.usage
        # Creating a file would slow each late step.
        if described.is_model and usage.model_bodies_in_memory.take(1):
            exchange.at_end(lambda: usage.model_bodies_in_memory.give_back(1))
            spool = Spool(self.spool_folder, usage.spooled_bytes, USUAL_MODEL_BODY_BYTES)
        else:
            spool = Spool(self.spool_folder, usage.spooled_bytes)
        await exchange.read_body(spool)
        described.http.has_body, described.http.body_digest = bool(spool.size), spool.digest
        try:
            body, is_whole = _decode(exchange, described, spool)
            if described.is_model:
                return Body(await _in_thread_if_large(len(body), partial(self._read_call, exchange, described, body)))
            return await _inspect(exchange, described, spool, body, is_whole)
        except (RefusedError, StateError) as objection:
            described.for_sentinel.objection = str(objection)
            return Body()

    def _read_call(self, exchange: Exchange, described: Described, body: bytes) -> Call | None:
        # A program that the owner starts chooses its models itself, unless the key is not theirs.
        is_shared = any(each.is_shared for each in described.models)
        is_free = exchange.session.spender.kind == "exec" and not is_shared
        names = () if is_free else [each.name for each in described.models]
        request = inspect_request(body, self.inference, names)
        if is_shared and names_stored_input(request):
            raise RefusedError(
                "What the provider stores under the shared key may be another user's; send the whole input."
            )
        return read_call(described.http.target.partition("?")[0], body, request)


def _decode(exchange: Exchange, described: Described, spool: Spool) -> tuple[bytes, bool]:
    """Returns the body, or the start of a large one, and whether that is all."""
    credential, budget = described.credential, exchange.session.usage.inspected_bytes
    coding = exchange.request.headers.get("content-encoding", "").strip().lower()
    coding = "" if coding == "identity" or credential.has_opaque_body else coding
    limit = MAX_INSPECTED_BODY_BYTES if spool.size <= MAX_INSPECTED_BODY_BYTES else _START_OF_A_LARGE_BODY_BYTES
    try:
        body, is_whole = decode_start(coding, spool.pieces(), limit)
    except CodingError:
        broken = "The body's content coding is unknown or broken."
        raise RefusedError(_OVERFLOW if spool.has_overflowed else broken) from None
    if not is_whole and (coding or described.is_model or credential.is_served_by_authd):
        raise RefusedError("The body is larger than the 48 MiB that can be inspected.")
    if not budget.take(size := len(body)):
        raise RefusedError("The run has more than 128 MiB of bodies under inspection; send them one by one.")
    exchange.at_end(lambda: budget.give_back(size))
    if coding:
        # A server that ignores the coding could find another request in the coded bytes, as in gzip's file name.
        exchange.replace_body(body)
    if spool.has_overflowed:
        raise RefusedError(_OVERFLOW)
    return body, is_whole


async def _inspect(exchange: Exchange, described: Described, spool: Spool, body: bytes, is_whole: bool) -> Body:
    head = described.http
    head.body, head.omitted_bytes = body, 0 if is_whole else spool.size - len(body)
    if holds_withheld(body):
        raise RefusedError(_WOULD_OVERWRITE)
    if _is_form(exchange.request):
        # Servers merge a form with the query, so the same checks hold for it.
        head.foreign_places.extend(places := _foreign_places_in_form(head.content_type, body))
        # Ordinary sites' forms name their method in a field, and whatever a page posts counts as a write.
        if not exchange.session.is_browser and any(is_override(place.removeprefix("query:")) for place in places):
            raise RefusedError(REROUTED)
    if not described.credential.has_opaque_body:
        pieces, whole = ([body], body) if is_whole else (spool.pieces(), None)
        if objection := await _in_thread_if_large(
            spool.size, partial(objection_to_body, head.content_type, pieces, whole)
        ):
            raise RefusedError(objection)
    await described.credential.describe_body(head, body)
    found = await _in_thread_if_large(len(body), partial(addresses_in_body, body, is_whole))
    head.unsearchable = found is None or len(found) >= exchange.session.links.room_for_sent
    return Body(addresses=found)


async def _in_thread_if_large[T](size: int, work: Callable[[], T]) -> T:
    return await asyncio.to_thread(work) if size > _BODY_WORTH_A_THREAD else work()


def _is_form(request: http.Request) -> bool:
    kind = request.headers.get("content-type", "").lower()
    return "x-www-form-urlencoded" in kind or "multipart/form-data" in kind


def _foreign_places_in_form(content_type: str, body: bytes) -> list[str]:
    if "multipart" in content_type.lower():
        headers = [each[1] for each in islice(_DISPOSITION.finditer(body), _MAX_FORM_FIELDS + 1)]
        # Parsers differ on which name in a header counts, so all do.
        names = [name for header in headers for name in _PART_NAME.findall(header)]
        if any(len(header) > 4000 for header in headers) or any(is_encoded for is_encoded, _ in names):
            raise RefusedError("A part of the form has a Content-Disposition that is too long, or encodes its name.")
        plain = (re.split(rb"[ ',]", name.replace(b"\\", b"").strip())[0] for _, name in names)
        places = [field_place(unquote(name.decode("latin-1"))) for name in plain]
    else:
        # curl declares every body a form, whatever it holds, so only what looks like a field counts.
        fields = [each[0] for each in islice(_FORM_FIELD.finditer(body), _MAX_FORM_FIELDS + 1)]
        places = [next(iter(foreign_fields(each)), "") for each in fields]
    if len(places) > _MAX_FORM_FIELDS:
        raise RefusedError(
            f"The form has more than {_MAX_FORM_FIELDS:,} fields; if it is no form, give it another Content-Type."
        )
    return sorted(set(places) - {""})
