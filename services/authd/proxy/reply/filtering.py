"""Passes a reply to the sandbox. Most stream; mail and a rejected credential are read whole."""

import asyncio
import json
from collections.abc import Mapping
from itertools import chain

from mitmproxy import http

from housekey.authd.credentials.current import CurrentSecrets
from housekey.authd.credentials.interface import Credential, Outgoing
from housekey.authd.credentials.rejections import RejectionWatch
from housekey.authd.ledger.metering import Meter
from housekey.authd.links.traffic import IncomingLinks
from housekey.authd.network.addresses import is_plainly_private
from housekey.authd.proxy.codings import CodingError, decode_start
from housekey.authd.proxy.limits import MAX_INSPECTED_BODY_BYTES
from housekey.authd.proxy.mitm.exchange import Exchange
from housekey.authd.proxy.mitm.messages import is_grpc
from housekey.authd.proxy.refusals import RefusalError, denial
from housekey.authd.proxy.reply.body import ReplyBody, ReplyFilter
from housekey.authd.proxy.reply.grpc_frames import GrpcScrubber
from housekey.authd.proxy.reply.issued_tokens import TokenFilter, without_issued_tokens
from housekey.authd.proxy.reply.scrubbing import Scrubber, scrub
from housekey.authd.proxy.reply.upload_addresses import UploadAddresses, asks_for_address
from housekey.authd.proxy.request.decide import Allowed
from housekey.formats.mail.redaction import redact_reply

_MAX_REJECTION_BYTES = 64 << 10
_WITHOUT_BODY = (101, 204, 304)
_FRAMING = ("content-length", "transfer-encoding", "connection")
_WITHHELD = "The request was sent, but its reply is withheld: it is too large, or cannot be read."


async def filter_reply(
    response: http.Response,
    allowed: Allowed,
    credential: Credential,
    outgoing: Outgoing,
    meter: Meter | None,
    secrets: CurrentSecrets,
) -> None:
    exchange, described, decision, status = outgoing.exchange, allowed.described, allowed.decision, response.status_code
    entry, row = exchange.entry, outgoing.row if credential.is_rejected_by_401 else None
    if entry:
        entry.note_answer(status)
    watch = RejectionWatch(decision.rejected_when) if row and decision.rejected_when and status < 300 else None
    if row and row.problem and status < 300 and not watch:
        await secrets.note_accepted(row)

    # Only we may say what the verdict was.
    for name in ("housekey-verdict", "housekey-replay-of", "sec-websocket-extensions"):
        response.headers.pop(name, None)
    response.data.reason = scrub(response.data.reason, exchange.echoes)
    response.headers = _filtered(response.headers, exchange.echoes, bool(decision.connector))
    links = None if described.is_model or exchange.session.is_browser else _incoming_links(allowed, outgoing)
    if links:
        links.note_head(response)

    filters = _filters_for(response, allowed, exchange.echoes, meter, credential.reply_filters(outgoing, response))
    filters += [watch] if watch else []
    if outgoing.row and not described.is_model and asks_for_address(exchange.request):
        filters.append(UploadAddresses(exchange.session.upload_urls))
    if row and status == 401:
        said = await _read_whole(exchange, response, _MAX_REJECTION_BYTES, decision.holds_mail) or b""
        said = ReplyBody(exchange.request, response, filters, links).whole(said)
        advice = await secrets.note_rejected(row)
        # A model's SDK expects its provider's own errors, and the harness explains this one.
        _answer(exchange, response, said if described.is_model else _explain_rejection(response, advice, said))
    elif exchange.request.method == "HEAD" or status in _WITHOUT_BODY:
        await exchange.read_reply(0)
        response.raw_content = b""
        exchange.answer(response)
    elif exchange.is_reply_unread and not decision.holds_mail:
        await exchange.stream_reply(ReplyBody(exchange.request, response, filters, links, entry).feed)
    elif (body := await _read_whole(exchange, response, MAX_INSPECTED_BODY_BYTES, decision.holds_mail)) is not None:
        _answer(exchange, response, ReplyBody(exchange.request, response, filters, links, entry).whole(body))
    else:
        if entry:
            entry.is_in_doubt = True
        raise RefusalError(denial(_WITHHELD, "Do not repeat a write. Ask for less, or for another format."), 502)

    if row and watch and watch.is_rejected:
        await secrets.note_rejected(row)
    elif row and watch and row.problem:
        await secrets.note_accepted(row)

    if response.trailers:
        response.trailers = _filtered(response.trailers, exchange.echoes, bool(decision.connector))
    elif entry and status != 101:  # what is more than a status, headers and a body cannot be given again
        fields = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in response.headers.fields]
        entry.note_reply_end([field for field in fields if field[0].lower() not in _FRAMING])


def _incoming_links(allowed: Allowed, outgoing: Outgoing) -> IncomingLinks:
    described, links = allowed.described, outgoing.exchange.session.links
    is_private = described.is_pip_page and any(is_plainly_private(each) for each, _ in outgoing.addresses)
    return IncomingLinks(
        links, described.http.host, described.url, described.link, allowed.decision, described.is_pip_page, is_private
    )


def _filtered(headers: http.Headers, echoes: Mapping[bytes, bytes], is_connected: bool) -> http.Headers:
    if echoes and (scrubber := Scrubber(echoes)).finds_any(b"\n".join(chain(*headers.fields))):
        headers = http.Headers((scrubber.finish(name), scrubber.finish(value)) for name, value in headers.fields)
    return without_issued_tokens(headers) if is_connected else headers


def _filters_for(
    response: http.Response,
    allowed: Allowed,
    echoes: Mapping[bytes, bytes],
    meter: Meter | None,
    of_credential: list[ReplyFilter],
) -> list[ReplyFilter]:
    """In the order in which the body passes them."""
    kind = response.headers.get("content-type", "").lower()
    filters: list[ReplyFilter] = []
    if meter:
        meter.is_stream = "event-stream" in kind
        filters.append(meter)
    if echoes:
        filters.append(GrpcScrubber(echoes) if is_grpc(response) else Scrubber(echoes))
    filters += of_credential
    is_form = "x-www-form-urlencoded" in kind
    may_issue_tokens = allowed.decision.connector and not allowed.described.is_model and not is_grpc(response)
    if may_issue_tokens and (is_form or "json" in kind or not kind):
        filters.append(TokenFilter(is_form))
    return filters


async def _read_whole(exchange: Exchange, response: http.Response, limit: int, holds_mail: bool) -> bytes | None:
    """Decoded, and with the secrets in any mail taken out. None if it is too large, or cannot be read."""
    await exchange.read_reply(limit)
    coding = response.headers.pop("content-encoding", "")
    if response.raw_content is None:
        return None
    try:
        body, is_whole = decode_start(coding, [response.raw_content], limit)
        if is_whole and holds_mail and body:
            return await asyncio.to_thread(redact_reply, response.headers.get("content-type", ""), body)
    except (CodingError, ValueError):
        return None
    return body if is_whole else None


def _answer(exchange: Exchange, response: http.Response, body: bytes) -> None:
    response.headers.pop("transfer-encoding", None)
    response.headers["content-length"], response.raw_content = str(len(body)), body
    exchange.answer(response)


def _explain_rejection(response: http.Response, advice: str, original: bytes) -> bytes:
    response.headers["content-type"] = "application/problem+json"
    problem = {"type": "urn:housekey:credential-rejected", "title": "The service rejected the credential"}
    said = original[:2000].decode(errors="replace")
    return json.dumps(problem | {"status": 401, "detail": advice, "service_said": said}).encode() + b"\n"
