"""The sending of a stored Outlook draft, whose message the request does not hold."""

import json
import re

from housekey.sentinel.consequences.reader.findings import Ask, Findings, UnknownError, read
from housekey.sentinel.consequences.reader.stored_drafts import describe_sending
from housekey.sentinel.naming.graph_mail import FILE_FIELDS, RECIPIENT_HEADERS, as_mime
from housekey.v1.decisions_pb2 import Inquiry, LookUp

_FIELDS = ("subject", "body", *RECIPIENT_HEADERS)


def work_out(inquiry: Inquiry, ask: Ask) -> Findings:
    if not (named := re.fullmatch(r"(/v1\.0/me/messages/[\w=%-]+)/send", inquiry.request.target, re.A)):
        raise UnknownError("it does not plainly name one draft")
    # As JSON, since its MIME form need not have the Bcc.
    wanted = LookUp(method="GET", target=f"{named[1]}?$select={','.join(_FIELDS)}&$expand=attachments")
    stored = json.loads(read(ask, wanted) or b"")
    message = {name: stored[name] for name in _FIELDS if stored.get(name)}
    message["attachments"] = [
        {name: each[name] for name in FILE_FIELDS if each.get(name) is not None} for each in stored["attachments"]
    ]
    return describe_sending(as_mime(message, ""))
