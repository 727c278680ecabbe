"""Guesses an operation's risk from its words. When in doubt it guesses high, since a person reviews the draft."""

import re
from collections.abc import Iterable

from housekey.formats.openapi import Operation

_CREDENTIALS = re.compile(r"\b(token|secret|password|credential|key|apikey|oauth\d?|login|mfa|2fa|totp)s?\b")
_CRITICAL = re.compile(
    r"\b(pay|payment|payout|charge|refund|transfer|purchase|order|checkout|invoice|subscription|billing"
    r"|permission|role|member|membership|collaborator|acl|share|invite|invitation|hook|webhook|forward|forwarding"
    r"|delete|destroy|purge|erase)s?\b"
)
# Words that a service for money has, and few others.
_MONEY = re.compile(
    r"\b(top ?up|payout|payee|beneficiary|beneficiaries|withdraw|withdrawal|deposit|iban|sepa|ach|debit|wallet"
    r"|cardholder|issuing|chargeback|remittance|disbursement|bank|banking|loan|mandate"
    r"|money|payment|refund|trading|fund|balance|(?:issue|virtual|credit|prepaid|gift) card)s?\b"
)
_EFFECT = re.compile(
    r"(create|add|send|post|set|update|edit|delete|remove|destroy|purge|cancel|reset|revoke|enable|disable"
    r"|start|stop|restart|trigger|execute|pay|approve|invite|subscribe|unsubscribe|logout)"
)


def words_of(text: str) -> list[str]:
    """`listHTTPHooks` and `list-http-hooks` give the same."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", text)
    return re.findall(r"[a-z0-9]+", spaced.lower())


def _plain_path(operation: Operation) -> str:
    return re.sub(r"\{[^{}]*\}", "", operation.path)


def _words_in(operation: Operation) -> str:
    return " ".join(words_of(f"{_plain_path(operation)} {operation.id}"))


def handles_money(title: str, operations: Iterable[Operation]) -> bool:
    """No list of words has every way to move money, so all writes of such a service are critical."""
    found = {word for each in operations for word in _MONEY.findall(_words_in(each))}
    return len(found) > 1 or bool(_MONEY.search(" ".join(words_of(title))))


def risk_of(operation: Operation, is_for_money: bool) -> tuple[str, bool]:
    """The risk, and whether the owner must do it in person."""
    path, words = _plain_path(operation), _words_in(operation)
    # Even a read may return the credential.
    if _CREDENTIALS.search(words):
        return "critical", True
    # Some services take GET for everything.
    last_parts = (re.split(r"[/.:]", text)[-1] for text in (path.rstrip("/"), operation.id))
    has_effect = any(_EFFECT.fullmatch(word) for part in last_parts for word in words_of(part)[:1])
    if operation.method in ("GET", "HEAD", "OPTIONS", "QUERY") and not has_effect:
        return "read", False
    is_critical = is_for_money or operation.method == "DELETE" or _CRITICAL.search(words) or _MONEY.search(words)
    return "critical" if is_critical else "write", False
