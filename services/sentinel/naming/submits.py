"""Says what a write means that a page sends to a site where the browser is signed in."""

import re
from contextlib import suppress

from housekey.sentinel.naming.calls import graphql_calls
from housekey.sentinel.naming.content import Content, field_values
from housekey.sentinel.naming.unclear import UnclearError

_PAYS = re.compile(
    r"(?<![a-z])(pay(ments?|out)?|checkout|purchase|buy|order(?! ?by)|transfers?|withdraw|donat(e|ion)|billing|top.?up"
    r"|(be)?zahlen|kaufen|bestellen|payer|pagar|comprar)(?![a-z])"
)
_FIELD_OF_A_PAYMENT = re.compile(r"card.?(num|no)|cc.?num|(?<![a-z])(cv[cv]2?|iban|amount)(?![a-z])|payment")
_NEW_PASSWORD = re.compile(
    r"(new|change|reset|confirm|repeat|set).?pass(w|$)|passw(or)?d.?(new|change|reset|confirm|repeat|2$)"
)


def _words(text: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:2000]).lower()


def _field_names(content: Content) -> list[str]:
    """Of a JSON body, at any depth. What cannot be read asks in any case, unless the owner has allowed its address."""
    with suppress(UnclearError):
        return [_words(name) for name in content.form]
    return [_words(each.decode()) for each in re.findall(rb'"([\w.\[\]-]{1,80})"\s*[:\r]', content.body[: 1 << 20])]


def is_query(method: str, content: Content) -> bool:
    """Many sites read with a POST of GraphQL."""
    with suppress(UnclearError, RecursionError):
        return method == "POST" and content.is_json and all(call.kind == "query" for call in graphql_calls(content))
    return False


def deletes(method: str, content: Content) -> bool:
    """A form cannot send a DELETE, so Rails, Laravel and others take the method from a field."""
    with suppress(UnclearError):
        return "DELETE" in map(str.upper, [method, *field_values(content.form, "_method")])
    return method == "DELETE"


def pays(path: str, control: str, content: Content) -> bool:
    return bool(_PAYS.search(_words(f"{path} {control}"))) or any(
        map(_FIELD_OF_A_PAYMENT.search, _field_names(content))
    )


def changes_password(path: str, control: str, content: Content) -> bool:
    return any(map(_NEW_PASSWORD.search, [_words(path), _words(control), *_field_names(content)]))
