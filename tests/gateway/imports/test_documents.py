"""What the reader makes of each kind of document."""

import os
import re
import signal
import socket
import time

import pytest

from housekey.common.errors import FileError
from housekey.gateway.imports.reader import parts
from housekey.gateway.imports.reader.documents import apart, mailbox
from housekey.gateway.imports.reader.documents import pdf as pdf_reader
from tests.gateway.imports.documents import CALENDAR, CONTACTS, mail, note_page_end, pdf, word
from tests.gateway.imports.samples import GITHUB_KEY, Read, write


@pytest.fixture
def read(tmp_path):
    return lambda name, content, **options: Read(write(tmp_path, {name: content}) / name, **options)


def placed(reading):
    return [(each.place, each.text) for each in reading.memories]


def test_a_pdf_keeps_its_pages_and_loses_its_secrets(read, tmp_path):
    lease = read("lease.pdf", pdf("The rent is 900 euros.", None, f"Café rules.\nUse {GITHUB_KEY} here."))

    assert placed(lease) == [("page 1", "The rent is 900 euros."), ("page 3", "Café rules.\nUse <secret> here.")]
    assert {(each.source, each.title) for each in lease.memories} == {(str(tmp_path / "lease.pdf"), "lease.pdf")}
    assert (lease.kind, lease.damaged, list(lease.secrets.values())) == ("documents", {}, [GITHUB_KEY])
    assert "no text" in lease.skipped["lease.pdf, page 2"]


@pytest.mark.parametrize(("name", "text"), [("a.vcf", CONTACTS), ("a.ics", CALENDAR)], ids=["vcf", "ics"])
def test_spaces_at_the_end_of_lines_change_nothing(read, name, text):
    clean = read(name, text).texts
    spaced = read(name, re.sub(r"(?<!=)\n(?![ \t])", " \t\n", text))

    assert (spaced.texts, spaced.damaged) == (clean, {})


def test_a_bad_document_costs_only_itself_and_retires_nothing(tmp_path):
    files = {"scan.pdf": pdf(None, None), "locked.pdf": pdf("Hidden.", password="x"), "cut.pdf": pdf("Cut.")[:300]}
    files |= {"old.doc": b"\xd0\xcf\x11\xe0", "text.docx": "Text.", "cut.ics": CALENDAR[:-40], "a.mbox": "Dear Bo"}
    reading = Read(write(tmp_path, files | {"a.vcf": "Bo", "~$good.docx": "lock", "good.pdf": pdf("Good.")}))
    causes = {"scan.pdf": "probably a scan", "locked.pdf": "locked with a password", "cut.pdf": "damaged"}
    causes |= {"old.doc": "before 2007", "text.docx": "damaged", "cut.ics": "cut off", "a.mbox": "no mailbox"}

    assert (reading.texts, set(reading.damaged)) == (["Good."], {*causes, "a.vcf"})
    assert [name for name, cause in causes.items() if cause not in reading.damaged[name]] == []
    assert [item.document.source for item in reading.items if item.document.source] == [str(tmp_path / "good.pdf")]


@pytest.mark.parametrize("fault", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: time.sleep(20) or []])
def test_a_library_that_crashes_or_hangs_ends_only_its_child(monkeypatch, fault):
    monkeypatch.setattr(apart, "SECONDS", 1)
    with pytest.raises(FileError, match="too much time or memory"):
        apart.apart(fault)


def test_the_code_that_reads_a_pdf_can_open_no_file_and_no_socket(read, monkeypatch, tmp_path):
    def pages(data):
        for attempt in ((tmp_path / "a.pdf").open, socket.socket):
            try:
                yield parts.Part(f"Opened {attempt()}")
            except OSError:
                yield parts.Part("Refused")

    monkeypatch.setattr(pdf_reader, "_pages", pages)
    assert read("a.pdf", "x").texts == ["Refused", "Refused"]


def test_word_has_the_pages_that_word_noted(read):
    def fill(document):
        document.sections[0].footer.paragraphs[0].text = "Tern Ltd"
        note_page_end(document.add_paragraph("One ends "), "and two begins.")
        document.add_page_break()
        note_page_end(document.add_heading(), "Three")
        for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Four", "too"), strict=True):
            note_page_end(cell.paragraphs[0], text)

    found = placed(read("a.docx", word(fill)))
    assert found[:3] == [("page 1", "One ends"), ("page 2", "and two begins."), ("page 3", "# Three")]
    assert (found[3][0], found[3][1].split("\n")[0]) == ("page 4", "| Four | too |")
    assert found[4:] == [("header and footer", "(footer: Tern Ltd)")]


def test_word_claims_no_page_that_the_file_does_not_tell(read):
    long = read("a.docx", word(lambda document: document.add_paragraph("Many words here. " * 400)))
    assert {each.place for each in long.memories} == {""}


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_contacts_as_apple_and_android_write_them(read, saved):
    cards = read("all.vcf", saved(CONTACTS + "BEGIN:VCARD\nFN:Cut"))

    assert cards.texts == [
        "Contact: Ngozi Okafor\nOrganisation: Tern, Ltd, Sales\nEmail: ngozi@tern.test\nBirthday: --03-09\n"
        "Related (spouse): Emeka\nNote: Met in Lagos. Likes running.",
        "Contact: Jürgen Müller\nPhone (cell): +49 170 5550123\nAddress (home): Weg 1, Ulm, 89073",
    ]
    assert (cards.memories[1].place, list(cards.damaged)) == ("card 2", ["all.vcf, card 3"])
    assert not [item for item in cards.items if item.HasField("document")]


def test_a_calendar_in_the_owners_zone(read):
    events = read("a.ics", CALENDAR.replace("\n", "\r\n"), zone="Asia/Tokyo")

    assert events.texts == [
        "Event: Dentist\nWhen: Wednesday 2024-05-08 16:00 JST to Wednesday 2024-05-08 17:00 JST\n"
        "Where: Café Street 4, Ulm",
        "Event: Choir\nWhen: Monday 2024-05-06 19:00 CEST to Monday 2024-05-06 21:00 CEST\n"
        "Repeats: FREQ=WEEKLY;BYDAY=MO\nExcept: Monday 2024-05-13 19:00 CEST\n"
        "Organiser: bo@choir.test\nGuests: ana@home.test (yes)",
        "Event: Sailing\nWhen: Monday 2024-07-01 to Wednesday 2024-07-03\nStatus: cancelled",
        "Task: Renew the passport\nDue: Sunday 2024-09-01",
    ]
    assert events.memory("Sailing").time.ToJsonString() == "2024-06-30T15:00:00Z"


@pytest.mark.parametrize(
    ("saved", "row"),
    [
        ('Name,Amount\nZoë,"1,50"\n', 2),
        ("Name;Amount\r\nZoë;1,50\r\n;\r\n".encode("cp1252"), 2),
        ("sep=;\nName;Amount\nZoë;1,50".encode("utf-8-sig"), 2),
        ("Name\tAmount\t\nZoë\t1,50\t\n".encode("utf-16"), 2),
        ("Costs;\n\nName; Amount\n\nZoë; 1,50\nName;Amount\n", 5),
    ],
)
def test_a_table_however_it_was_saved(read, saved, row):
    assert placed(read("a.csv", saved))[-1] == (f"row {row}", "Name: Zoë\nAmount: 1,50")


def test_a_table_without_a_header_loses_no_row(read):
    assert read("a.csv", "Bo,2024-05-08\nCy,2024-06-01\n").texts == ["Bo\n2024-05-08", "Cy\n2024-06-01"]


def test_a_column_of_passwords_stays_out(read):
    table = read("a.csv", "name,login_password,login_totp,Issue key\nBank,$ecret word,JBSWY3DP,HK-7\n")
    assert table.texts == ["name: Bank\nlogin_password: <secret>\nlogin_totp: <secret>\nIssue key: HK-7"]


def test_a_mailbox(read, monkeypatch):
    monkeypatch.setattr(mailbox, "MAX_MESSAGE_MIB", 1)
    mixed = "--b\nContent-Type: text/html; charset=latin-1\nContent-Transfer-Encoding: quoted-printable\n\n"
    mixed += '<p>Caf=E9</p>\n--b\nContent-Type: application/pdf; name="bill.pdf"\n\n%PDF\n--b--'
    messages = [
        mail("=?utf-8?q?Gr=C3=BC=C3=9Fe?=", "Hello.\n\n>From the pier.\n\nFrom now on, row."),
        mail("Bill", mixed, 'Content-Type: multipart/mixed; boundary="b"', sender="owner"),
        mail("Win", "A prize.", "X-Gmail-Labels: Spam,Unread"),
        mail("Large", "x\n" * 600_000),
        mail("Sign in", "Your verification code is 482913.\nReset your password: https://a.test/reset?token=ab12cd"),
    ]
    box = read("Inbox", "".join(messages))
    first, second, last = box.memories

    assert first.text.endswith("To: ana@home.test\nSubject: Grüße\nHello.\n\nFrom the pier.\n\nFrom now on, row.")
    assert (first.title, first.speaker, first.time.seconds) == ("Inbox: Grüße", "bo@boats.test", 1715151600)
    assert (second.text.endswith("Attachments: bill.pdf\nCafé"), second.speaker) == (True, "")
    assert (last.place, "482913" in last.text, "ab12cd" in last.text) == ("message 5", False, False)
    assert list(box.damaged) == ["Inbox, message 4"]


def test_documents_are_untrusted_unless_vouched_for_and_other_peoples_words_always(tmp_path):
    files = {"a.md": "Note.", "a.pdf": pdf("Paper."), "a.ics": CALENDAR, "a.mbox": mail("Hi", "Mail.")}

    def trusted(**options):
        return [each.title for each in Read(write(tmp_path, files), **options).memories if not each.labels]

    assert trusted() == ["a"]
    assert trusted(vouched=True) == ["a", "a.ics: Dentist", "a.ics: Sailing", "a.ics: Renew the passport", "a.pdf"]


def test_a_document_has_only_so_many_passages(read, monkeypatch):
    monkeypatch.setattr(parts, "MAX_PASSAGES", 2)
    table = read("a.csv", "a\nb\nc\n")
    assert (table.texts, "more than 2 passages" in table.damaged["a.csv"]) == (["a", "b"], True)
