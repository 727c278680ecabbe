"""Small documents, written as the programs that people use write them."""

import io

import docx
from docx.oxml import OxmlElement
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas


def pdf(*pages, password=None):
    """A page that is None is a picture."""
    canvas = Canvas(file := io.BytesIO(), encrypt=password)
    for text in pages:
        if text is None:
            canvas.drawImage(ImageReader(Image.new("L", (40, 40))), 0, 0)
        for number, line in enumerate((text or "").splitlines()):
            canvas.drawString(50, 750 - 15 * number, line)
        canvas.showPage()
    canvas.save()
    return file.getvalue()


def note_page_end(paragraph, text):
    """As Word does, in the run with which the next page begins."""
    run = paragraph.add_run(text)
    run.element.insert(0, OxmlElement("w:lastRenderedPageBreak"))


def word(fill):
    fill(document := docx.Document())
    document.save(file := io.BytesIO())
    return file.getvalue()


CONTACTS = """BEGIN:VCARD
VERSION:3.0
N:Okafor;Ngozi;;;
FN:Ngozi Okafor
ORG:Tern\\, Ltd;Sales
item1.EMAIL;type=INTERNET;type=pref:ngozi@tern.test
item2.X-ABRELATEDNAMES:Emeka
item2.X-ABLabel:_$!<Spouse>!$_
BDAY;X-APPLE-OMIT-YEAR=1604:1604-03-09
NOTE:Met in Lagos.\\nLikes ru
 nning.
PHOTO;ENCODING=b;TYPE=JPEG:/9j/4
 AAQ
END:VCARD
BEGIN:VCARD
VERSION:2.1
N;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:M=C3=BCller;J=C3=
=BCrgen;;;
TEL;CELL;PREF:+49 170 5550123
ADR;HOME:;;Weg 1;Ulm;;89073;
PHOTO;ENCODING=BASE64;JPEG:/9j/4
AAQ

END:VCARD
"""

CALENDAR = """BEGIN:VCALENDAR
VERSION:2.0
PRODID:-//Test//EN
BEGIN:VEVENT
UID:a
DTSTART:20240508T070000Z
DTEND:20240508T080000Z
SUMMARY:Dentist
LOCATION:Café Street 4\\, Ulm
END:VEVENT
BEGIN:VEVENT
UID:b
DTSTART;TZID=W. Europe Standard Time:20240506T190000
DURATION:PT2H
RRULE:FREQ=WEEKLY;BYDAY=MO
EXDATE;TZID=W. Europe Standard Time:20240513T190000
SUMMARY:Choir
ORGANIZER;CN=Bo:mailto:bo@choir.test
ATTENDEE;PARTSTAT=ACCEPTED:mailto:ana@home.test
END:VEVENT
BEGIN:VEVENT
UID:c
DTSTART;VALUE=DATE:20240701
DTEND;VALUE=DATE:20240704
SUMMARY:Sailing
STATUS:CANCELLED
END:VEVENT
BEGIN:VTODO
UID:d
SUMMARY:Renew the passport
DUE;VALUE=DATE:20240901
END:VTODO
END:VCALENDAR
"""


def mail(subject, body, *headers, sender="Bo <bo@boats.test>"):
    lines = [f"From: {sender}", "To: ana@home.test", f"Subject: {subject}", "Date: Wed, 8 May 2024 09:00:00 +0200"]
    return "\n".join(["From 179@xxx Wed May 08 07:00:00 +0000 2024", *lines, *headers, "", body, "", ""])


def said(name, sender, text, parent=None, **more):
    """A message of a Claude export."""
    message = {"uuid": name, "sender": sender, "text": text, "created_at": "2026-03-09T10:00:00.123456Z"}
    message |= {"content": [{"type": "text", "text": text, "citations": []}], "attachments": [], "files": []}
    return message | ({"parent_message_uuid": parent} if parent else {}) | more


def claude_chat(*messages):
    return {"uuid": "c1", "name": "Birds", "summary": "", "account": {"uuid": "a"}, "chat_messages": messages}
