"""Says what sending a stored draft would do, whichever service keeps it."""

from housekey.sentinel.consequences.reader.findings import Findings, quoted
from housekey.sentinel.naming.mail import parse_mail


def describe_sending(source: bytes) -> Findings:
    mail = parse_mail(source)
    recipients = list(dict.fromkeys(mail.recipients))
    summary = f"Send the stored draft to {', '.join(recipients) or 'nobody'}, subject {quoted(mail.subject)}"
    return Findings(summary, text=mail.preview, people=set(recipients), knows_people=True)
