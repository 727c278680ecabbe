"""Finding placeholders, and putting the secret where they stand."""

import base64
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mitmproxy import http

from housekey.authd.credentials.interface import Outgoing
from housekey.authd.credentials.token import Token, placeholders_in, swap, swap_in_message
from housekey.authd.vault.sealing import Secret
from housekey.v1.decisions_pb2 import Decision

PLACEHOLDER, SECRET = b"hk_ph_" + b"1f" * 16, b"THE-SECRET"
text = st.lists(st.sampled_from([PLACEHOLDER, PLACEHOLDER[:20], *b"Basic_ & ; = ? / % : key a".split(b" ")])).map(
    b"".join
)
values = text | text.map(lambda each: b"Basic " + base64.b64encode(each)) | st.binary(max_size=9)
headers = st.lists(st.tuples(st.sampled_from([b"Authorization", b"AUTHORIZATION", b"X-Note"]), values), max_size=3)


def request_of(target, fields):
    request = http.Request.make("POST", "https://a.test/", PLACEHOLDER)
    request.data.path, request.headers = b"/" + target, http.Headers(fields)
    return request


def plain(value):
    try:
        return value + base64.b64decode(value.removeprefix(b"Basic "), validate=True)
    except ValueError:
        return value


@given(text, headers)
def test_the_secret_goes_only_where_the_connector_says(target, fields):
    request = request_of(target, fields)

    swap(request, ["header:authorization", "query:key"], PLACEHOLDER, Secret(SECRET))

    path, _, query = request.data.path.partition(b"?")
    elsewhere = [path, request.raw_content, *(value for name, value in request.headers.fields if name == b"X-Note")]
    # Some servers also split a query at semicolons.
    elsewhere += [each for each in query.replace(b";", b"&").split(b"&") if not each.startswith(b"key=")]
    assert not any(SECRET in plain(each) for each in elsewhere)
    assert request.data.path.replace(SECRET, PLACEHOLDER) == b"/" + target


@given(text, headers)
def test_whatever_is_swapped_was_found_and_so_was_judged(target, fields):
    request = request_of(target, fields)
    found = placeholders_in(request)

    swap(request, ["header:authorization", "query:key", "path"], PLACEHOLDER, Secret(SECRET))

    if (request.data.path, request.headers.fields) != (b"/" + target, tuple(fields)):
        assert PLACEHOLDER in found


@pytest.mark.parametrize(
    ("allowed_for", "kind", "sent"),
    [("acme", "token", SECRET), ("other", "token", PLACEHOLDER), ("acme", "mailbox", PLACEHOLDER)],
)
def test_even_an_allow_gives_no_service_the_secret_of_another(allowed_for, kind, sent):
    request, row = request_of(b"", [(b"Authorization", PLACEHOLDER)]), SimpleNamespace(connector="acme", kind=kind)
    decision = Decision(connector=allowed_for, places=["header:authorization"])

    Token().inject(Outgoing(SimpleNamespace(request=request), None, decision, [], row, PLACEHOLDER, Secret(SECRET), {}))

    assert request.headers.fields == ((b"Authorization", sent),)


@pytest.mark.parametrize(
    ("message", "sent"),
    [
        ('{"d": {"token": "PH", "status": "PH"}}', '{"d": {"token": "real", "status": "PH"}}'),
        ('{"d": {"token": "PH!"}}', None),
        ('{"token": "PH", "d": ["PH"]}', None),
        ("PH", None),
    ],
)
def test_in_a_websockets_message_a_placeholder_counts_only_in_the_named_field(message, sent):
    assert swap_in_message(["d", "token"], b"PH", Secret(b"real"), message.encode()) == (sent or message).encode()
