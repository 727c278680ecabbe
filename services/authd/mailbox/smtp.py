"""Hands a message to the SMTP server: always over TLS, and at most once."""

import base64
import smtplib
import socket
import ssl
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from housekey.authd.mailbox.account import IMPLICIT_TLS_PORTS, SILENCE_SECONDS, LoginRejectedError, MailAccount
from housekey.authd.mailbox.problems import MailboxError
from housekey.authd.network.dialling import Dial

_UNKNOWN_OUTCOME = (
    "The outcome is unknown: the server fell silent while it was taking the message, and may have sent it. "
    "Do not send it again; tell the owner."
)


class _Client(smtplib.SMTP):
    def __init__(self, connected: socket.socket, host: str, port: int) -> None:
        self._connected = connected
        # By default smtplib looks up this machine's name, which then travels in the message's headers.
        super().__init__(host, port, local_hostname="[127.0.0.1]")

    def _get_socket(self, host: str, port: int, timeout: object) -> socket.socket:
        """There is no public way to give it a socket that the address guard has dialled."""
        return self._connected


@contextmanager
def smtp_session(account: MailAccount, dial: Dial, tls: ssl.SSLContext) -> Iterator[smtplib.SMTP]:
    host, port = account.smtp
    try:
        with dial(host, port) as plain:
            plain.settimeout(SILENCE_SECONDS)
            is_implicit = port in IMPLICIT_TLS_PORTS
            connected = tls.wrap_socket(plain, server_hostname=host) if is_implicit else plain
            with closing(_Client(connected, host, port)) as client:
                client.ehlo()
                if not is_implicit:
                    if not client.has_extn("starttls"):
                        raise MailboxError(502, f"{host}:{port} offers no TLS, so the password was not sent.")
                    client.starttls(context=tls)
                    client.ehlo()
                _sign_in(client, account)
                yield client
                with suppress(OSError):
                    client.quit()
    except OSError as error:  # smtplib's own errors too
        detail = f"The SMTP server {host}:{port} failed, and nothing was sent: {account.quote(error)}"
        raise MailboxError(502, detail) from None


def _sign_in(client: smtplib.SMTP, account: MailAccount) -> None:
    """smtplib's own login takes only ASCII, and tries a wrong password once for each mechanism."""

    def encoded(text: str) -> str:
        return base64.b64encode(text.encode()).decode()

    offered = client.esmtp_features.get("auth", "").upper().split()
    if "PLAIN" in offered:
        code, said = client.docmd("AUTH PLAIN", encoded(f"\0{account.user}\0{account.password}"))
    elif "LOGIN" in offered:
        code, said = client.docmd("AUTH LOGIN")
        for answer in (account.user, account.password):
            if code == 334:
                code, said = client.docmd(encoded(answer))
    else:
        raise smtplib.SMTPException("it offers no way to sign in with a password")
    if code >= 500:
        raise LoginRejectedError(f"{account.smtp[0]} rejected the password: {account.quote(said)}")
    if code != 235:
        raise smtplib.SMTPException(f"{code} {account.quote(said)}")


def submit(client: smtplib.SMTP, account: MailAccount, recipients: list[str], message: bytes) -> None:
    """To all of the recipients or to none, so that a second try cannot reach anyone twice."""

    def require(what: str, reply: tuple[int, bytes]) -> None:
        if reply[0] not in (250, 251):
            detail = f"The server refused {what}, and nothing was sent: {reply[0]} {account.quote(reply[1])}"
            raise MailboxError(422 if reply[0] >= 500 else 503, detail)

    require("the sender", client.mail(account.address))
    for recipient in recipients:
        require(recipient, client.docmd("RCPT", f"TO:<{recipient}>"))
    try:
        reply = client.data(message)
    except smtplib.SMTPDataError as error:
        reply = error.smtp_code, account.quote(error.smtp_error).encode()
    except OSError:
        raise MailboxError(504, _UNKNOWN_OUTCOME) from None
    if reply[0] != 250 and not 400 <= reply[0] < 600:
        raise MailboxError(504, _UNKNOWN_OUTCOME)
    require("the message", reply)
