"""The sending of a stored Gmail draft, whose message the request does not hold."""

import json
import re

from housekey.sentinel.consequences.reader.findings import Ask, Findings, UnknownError, json_object, read
from housekey.sentinel.consequences.reader.stored_drafts import describe_sending
from housekey.sentinel.naming.mail import decode_base64
from housekey.v1.decisions_pb2 import Inquiry, LookUp


def work_out(inquiry: Inquiry, ask: Ask) -> Findings:
    given, (path, _, query) = json_object(inquiry.request), inquiry.request.target.partition("?")
    message = given.get("message", {})
    is_plain = set(given) <= {"id", "message"} and set(message) <= {"id", "threadId", "labelIds", "raw"}
    if not (is_plain and query in ("", "alt=json") and re.fullmatch(r"[\w-]{1,100}", given.get("id", ""), re.A)):
        raise UnknownError("it does not plainly name one draft")
    if "raw" not in message:
        draft = LookUp(method="GET", target=f"{path.rstrip('/').rpartition('/')[0]}/{given['id']}?format=raw")
        message = json.loads(read(ask, draft) or b"")["message"]
    findings = describe_sending(decode_base64(message["raw"]))
    # Gmail sends a message that comes with the id in place of the stored one, which could change after this read.
    pinned = {"id": given["id"], "message": {name: message[name] for name in ("raw", "threadId") if name in message}}
    findings.pinned_body = json.dumps(pinned).encode()
    return findings
