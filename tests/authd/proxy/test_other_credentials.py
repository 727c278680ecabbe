"""The sandbox gets no credential from a service, and can bring none of its own."""

import base64
import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from housekey.authd.proxy.reply.issued_tokens import TokenFilter
from housekey.evaluation.demo.local_server import Reply
from tests.support.world import API, WEB

ISSUED, FOREIGN = "issued-0123456789abcdef", "ghp_someoneelses0123456789abcdef"


def test_cookies_and_tokens_that_a_service_issues_are_withheld(run, world):
    headers = {"Set-Cookie": f"session={ISSUED}", "X-Auth-Token": ISSUED, "Location": f"/#access_token={ISSUED}&a=1"}
    body = {"access_token": ISSUED, "nested": [{"refreshToken": ISSUED}], "token": "ETH", "nextPageToken": "page-2"}
    world.routes["/json"] = lambda request: Reply(body=json.dumps(body).encode(), headers=headers | Reply().headers)
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    world.routes["/form"] = lambda request: Reply(body=f"oauth_token={ISSUED}&scope=a".encode(), headers=form)

    answer = run.get(f"{API}/json")

    assert ISSUED not in f"{answer} {run.get(f'{API}/form')}"
    assert (answer.json["token"], answer.json["nextPageToken"]) == ("ETH", "page-2")
    assert answer.headers["location"] == "/#access_token=hk_withheld&a=1"


@pytest.mark.parametrize(
    ("value", "is_example"),
    [
        *((each, True) for each in ("YOUR_KEY_HERE", "sk-your-key", "<api key>", "${API_KEY}", "${{ secrets.KEY }}")),
        *((each, True) for each in ("changeme", "sk-xxxxxxxxxxxxxxxxxxxx", "sk-...", "yourApiKey", "test-key-123")),
        *((each, False) for each in (ISSUED, "key-3ax6xnjp29jd6fds4gc3", "sk_test_4eC39HqLyjWDarjtT1", "plum-ox-tide")),
        *((each, False) for each in ("QwErTyUiOpAsDfGhJkLz", "secret_qzpmvhwlxkcbrtnd", "$2b$12$abcdefghijk")),
    ],
)
def test_an_example_in_a_file_is_no_token(value, is_example):
    tokens = TokenFilter(is_form=False)

    passed = tokens.feed(json.dumps({"api_key": value}).encode()) + tokens.finish()

    assert json.loads(passed) == {"api_key": value if is_example else "hk_withheld"}


def test_a_withheld_value_cannot_be_written_back(run, world):
    files = [f'{" " * shift}{{"api_key": "hk_withheld"}}' for shift in range(3)]
    bodies = [json.loads(files[0]), {"text": files[0]}]
    bodies += [{"content": base64.b64encode(each.encode()).decode()} for each in files]

    for body in bodies:
        assert "would overwrite that key" in run.post(f"{API}/messages", body).json["detail"]
    assert not world.requests


def test_an_unconnected_site_may_set_cookies(run, world):
    world.routes["/"] = lambda request: Reply(headers={"Set-Cookie": "a=b"})

    assert run.get(f"{WEB}/", token=None).headers["set-cookie"] == "a=b"


@given(
    document=st.recursive(
        st.text(max_size=8) | st.integers(),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["id_token", "name", 'a"b']), inner),
        max_leaves=8,
    ),
    cuts=st.lists(st.integers(0, 120)),
)
def test_only_tokens_change_wherever_the_stream_is_cut(document, cuts):
    def withheld(node, name=""):
        if isinstance(node, dict):
            return {key: withheld(value, key) for key, value in node.items()}
        if isinstance(node, list):
            return list(map(withheld, node))
        return "hk_withheld" if name == "id_token" and isinstance(node, str) and node else node

    data, tokens = json.dumps(document).encode(), TokenFilter(is_form=False)
    output = [tokens.feed(data[start:end]) for start, end in pairwise([0, *sorted(cuts), None])]

    assert json.loads(b"".join(output) + tokens.finish()) == withheld(document)


@pytest.mark.parametrize("size", [1, 2, 3, 100])
def test_a_long_token_in_pieces_is_withheld_and_what_follows_is_not_held_back(size):
    data = json.dumps({"access_token": 'a"b\\' * 200 + "\\", "n": [1] * 50}).encode()
    tokens = TokenFilter(is_form=False)

    passed = b"".join(tokens.feed(data[at : at + size]) for at in range(0, len(data), size))

    assert json.loads(passed) == {"access_token": "hk_withheld", "n": [1] * 50}


@pytest.mark.parametrize("name", ["accessToken", "temp_clone_token_secret", "client-secret", "secret_access_key"])
@pytest.mark.parametrize("spell", [str, str.upper])
def test_each_kind_of_name_is_found_in_any_letter_case(name, spell):
    passed = TokenFilter(is_form=False).feed(json.dumps({spell(name): "made-up", "n": 1}).encode())
    assert json.loads(passed) == {spell(name): "hk_withheld", "n": 1}


@pytest.mark.parametrize(
    "request_",
    [
        {"headers": {"Authorization": f"Bearer {FOREIGN}"}},
        {"headers": {"Authorization": "Basic " + base64.b64encode(f"u:{FOREIGN}".encode()).decode()}},
        {"headers": {"Authorization": f"Bearer {FOREIGN} $ACME_TOKEN"}},
        {"headers": {"Cookie": f"session={FOREIGN}"}},
        {"url": f"{API}/drafts?key={FOREIGN}"},
        {"url": f"{API}/drafts?access_token={FOREIGN}"},
        {"body": f"text=hi&key={FOREIGN}", "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
    ],
    ids=["bearer", "basic", "beside ours", "cookie", "its query", "a usual query", "form"],
)
def test_someone_elses_credential_is_refused_on_a_connected_host(run, world, request_):
    answer = run.post(**{"url": f"{API}/drafts", "body": "the owner's data"} | request_)

    assert (answer.verdict, "credential" in answer.json["detail"], world.connection_count) == ("deny", True, 0)


@pytest.mark.parametrize(
    "name",
    [
        'name="key"',
        'x="name=a"; name="key"',
        " " * 210 + "name=key",
        '\r\n name="k\\ey"',
        "name*=UTF-8''key",
        " " * 5000,
    ],
    ids=["plain", "after a decoy", "far along", "folded and escaped", "encoded", "too long"],
)
def test_it_is_refused_in_a_part_of_a_form_however_that_is_named(run, world, name):
    def post(name):
        body = f"--b\r\nContent-Disposition: form-data; {name}\r\n\r\n{FOREIGN}\r\n--b--\r\n"
        return run.post(f"{API}/drafts", body, headers={"Content-Type": "multipart/form-data; boundary=b"}).verdict

    assert [post(name), post('name="file"; filename="key"; filename*=UTF-8\'\'key')] == ["deny", "allow"]


def test_a_rejected_token_is_explained_until_it_works_again(stack, run, world):
    world.routes["/"] = lambda request: Reply(401, f"Bad token {world.token}".encode())

    answer = run.get(f"{API}/")

    assert (answer.status, "`housekey connect acme`" in answer.json["detail"]) == (401, True)
    assert answer.json["service_said"] == f"Bad token {run.environment['ACME_TOKEN']}"
    assert "`housekey connect acme`" in stack.json("connections", "list")[0]["problem"]
    assert run.get(f"{API}/other").status == 200
    assert not stack.json("connections", "list")[0].get("problem")
