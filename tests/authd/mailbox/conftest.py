import json
from urllib.parse import urlencode

import pytest

from housekey.authd.mailbox.api import answer
from housekey.formats.mail.redaction import redact_reply


class Mailbox:
    """The routes as authd serves them, and the same account as its owner sees it."""

    def __init__(self, servers):
        self.servers, self.account = servers, servers.new_account()
        self.owner, self.sent = servers.as_owner(self.account), servers.postbox.envelopes

    def call(self, method, path, body="", content_type="message/rfc822", **query):
        target = f"{path}?{urlencode(query)}" if query else path
        data = body if isinstance(body, bytes) else body.encode()
        reply = answer(self.account, self.servers.dial, self.servers.tls, method, target, content_type, data)
        redacted = redact_reply(reply.content_type, reply.body)
        return reply.status, json.loads(redacted) if "json" in reply.content_type else redacted

    def get(self, path, **query):
        status, document = self.call("GET", path, **query)
        assert status == 200, document
        return document

    def found(self, **query):
        return [each["id"] for each in self.get("/messages", **query)["messages"]]

    def receive(self, subject, text="Hello.", sender="ben@example.com", folder="INBOX", **options):
        head = f"From: {sender}\nSubject: {subject}\nContent-Type: text/plain; charset=utf-8\n"
        self.owner.append(folder, f"{head}\n{text}\n".encode(), **options)

    def stored(self, folder):
        self.owner.select_folder(folder, readonly=True)
        return list(self.owner.fetch(self.owner.search(), ["FLAGS", "BODY.PEEK[]"]).values())


@pytest.fixture
def mailbox(mail_servers):
    mailbox = Mailbox(mail_servers)
    with mailbox.owner:
        yield mailbox
