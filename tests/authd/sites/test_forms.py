import pytest

from housekey.authd.sites.forms import with_password, without_one_time_parts

FORM, JSON, PARTS = "application/x-www-form-urlencoded", "application/json", "multipart/form-data; boundary="
PASSWORD = 'ü "&='


def parts(boundary="WebKitFormBoundary1", **fields):
    head = f"--{boundary}\r\nContent-Disposition: form-data"
    return "".join(f'{head}; name="{name}"\r\n\r\n{value}\r\n' for name, value in fields.items()) + f"--{boundary}--"


@pytest.mark.parametrize(
    ("kind", "body", "spelled"),
    [
        (FORM, "u=a&session%5Bpassword%5D=PH&next=1", "%C3%BC+%22%26%3D"),
        (f"{FORM}; charset=UTF-8", "pwd=PH", "%C3%BC+%22%26%3D"),
        (JSON, '{"login": {"u": "a", "userPassword" : "PH"}}', '\\u00fc \\"&='),
        (PARTS, parts(_pass="PH"), PASSWORD),
    ],
)
def test_the_password_is_spelled_as_its_form_needs(kind, body, spelled):
    assert with_password(kind, body.encode(), "PH", PASSWORD) == body.replace("PH", spelled).encode()


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (FORM, "comment=PH"),
        (FORM, "passenger=PH"),
        (FORM, "comment=password=PH"),
        (FORM, "password=PH+and+more"),
        (FORM, "password=PH&comment=PH"),
        (JSON, '{"comment": "\\"password\\": \\"PH\\""}'),
        (PARTS, parts(comment="PH")),
        ("text/plain", "password=PH"),
    ],
)
def test_the_password_goes_nowhere_else(kind, body):
    assert with_password(kind, body.encode(), "PH", PASSWORD) is None


def test_a_form_reads_the_same_with_a_new_token_and_boundary_but_not_with_other_entries():
    def read(boundary, **fields):
        return without_one_time_parts(PARTS + boundary, parts(boundary, **fields).encode())

    first = read("WebKitFormBoundary1", _token="a", to="sam")
    assert first == read("WebKitFormBoundary2", _token="b", to="sam") != read("WebKitFormBoundary1", _token="a", to="x")
    assert without_one_time_parts(FORM, b"csrfmiddlewaretoken=a&card_token=b")[1] == (
        b"csrfmiddlewaretoken=(token)&card_token=b"
    )
    assert read("WebKitFormBoundary1", file="--housekey-form-boundary--")[0] == f"{PARTS}WebKitFormBoundary1"
