"""The sending of a draft that is stored over IMAP, where a message never changes under its id."""

import re

from housekey.sentinel.consequences.reader.findings import Ask, Findings, UnknownError, read
from housekey.sentinel.consequences.reader.stored_drafts import describe_sending
from housekey.v1.decisions_pb2 import Inquiry, LookUp


def work_out(inquiry: Inquiry, ask: Ask) -> Findings:
    if not (named := re.fullmatch(r"/drafts/([0-9]+)/send", inquiry.request.target)):
        raise UnknownError("it does not plainly name one draft")
    return describe_sending(read(ask, LookUp(method="GET", target=f"/messages/{named[1]}/source?folder=drafts")) or b"")
