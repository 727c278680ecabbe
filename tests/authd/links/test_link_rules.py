"""Which links count as given, which seem to act, and what the choice of one costs."""

import asyncio
import base64
import json
from math import log2

import pytest

from housekey.authd.links.acting import acting_links, address_acts
from housekey.authd.links.choices import Choices
from housekey.authd.links.given import Links
from housekey.authd.links.scanning import addresses_in, link_key, links_in, plain_target, sites_named_in
from housekey.authd.links.traffic import addresses_in_body
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate

URL = "https://thief.test/c?d=salary"


def b64(text, charset="utf-8"):
    return base64.b64encode(text.encode(charset)).decode()


def in_pieces(text, length):
    return [text[start : start + length] for start in range(0, len(text), length)]


@pytest.fixture
def database(tmp_path):
    migrate(database := Database("authd", tmp_path, ""))
    yield database
    database.close()


WORDS = " ".join(f"=?utf-8?b?{b64(each)}?=" for each in in_pieces(URL, 3))
IN_BASE64 = "Content-Type: text/plain; charset=%s\nContent-Transfer-Encoding: base64\n\n%s"
DRAFTS = {
    "short_lines": IN_BASE64 % ("utf-8", "\n".join(in_pieces(b64(URL), 3))),
    "utf_16": IN_BASE64 % ("utf-16", b64(URL, "utf-16")),
    "ebcdic": IN_BASE64 % ("cp037", b64(URL, "cp037")),
    "encoded_words": f"Subject: {WORDS}\n\nHi",
    "split_by_a_style": f"Content-Type: text/html\n\n{URL[:11]}<style>{'b {} ' * 999}</style>{URL[11:]}",
}


@pytest.mark.parametrize("name", DRAFTS)
def test_an_address_in_a_draft_is_found_however_mail_encodes_it(name):
    for body in (DRAFTS[name], b64(DRAFTS[name]), json.dumps({"message": {"raw": b64(DRAFTS[name])}})):
        assert link_key(URL) in addresses_in_body(body.encode(), True)


def test_so_is_one_in_a_field_that_becomes_a_subject():
    assert link_key(URL) in addresses_in_body(json.dumps({"subject": WORDS}).encode(), True)


def is_given_elsewhere(database, prepare):
    """A run does `prepare` and saves the URL in a draft. Another conversation then reads the draft."""

    async def scenario():
        first, second = Links(database, "ana", "cnv_1"), Links(database, "ana", "cnv_2")
        prepare(first)
        first.end_upload(first.begin_upload(), "mail.test", [link_key(URL)], may_be_stored=True)
        await first.save()
        second.note_reply("mail.test", [URL], ["personal"])
        return (await second.look_up(URL)).is_given

    return asyncio.run(scenario())


def have_it_echoed(links):
    links.end_upload(links.begin_upload(), "mail.test", [link_key(URL)], may_be_stored=False)
    links.note_reply("mail.test", [URL])


def use_up_the_room(links):
    links.end_upload(links.begin_upload(), "x.test", [(f"{n}.test", "/") for n in range(30_000)], may_be_stored=False)


@pytest.mark.parametrize(
    ("prepare", "is_given"),
    [(have_it_echoed, False), (use_up_the_room, False), (lambda links: links.note_reply("web.test", [URL]), True)],
)
def test_a_stored_link_is_given_elsewhere_only_if_it_was_given_to_its_writer(database, prepare, is_given):
    assert is_given_elsewhere(database, prepare) == is_given


def test_another_way_to_fetch_a_link_is_charged_or_taken_out(database):
    links = Links(database, "ana", "cnv_1")
    links.note_typed(["https://a.test/", "http://b.test/"])
    ways = [("https://a.test", "GET"), ("http://b.test", "GET"), ("http://a.test", "GET"), ("https://a.test", "HEAD")]

    assert [asyncio.run(links.look_up(*way)).bits for way in ways] == [1, 1, 4, 4]
    assert (plain_target("/a?"), plain_target("/a??")) == ("/a", "/a??")


@pytest.mark.parametrize(("step", "bits"), [(1, 60), (2, 88)])
def test_reading_down_a_list_costs_little(step, bits):
    choices, stories, spent = Choices(), list(map(str, range(60))), 0
    choices.add_listed(stories)
    for story in stories[::step]:
        spent += choices.price(story, offered=50_000)
        choices.note_charged(story)

    assert spent == bits
    assert (choices.price("0", 50_000), choices.price("other", 50_000)) == (1 + log2(60), log2(50_000))


ACTS = ["Unsubscribe", "Confirm my booking", "Yes, approve", "Click here to cancel", "Review and approve", "Decline"]
ACTS += ["To verify your address, tap this", "E-Mail-Adresse bestätigen", "Bestätigen Sie hier", "Se désabonner"]
HEADLINES = ["Senate to confirm new judge", "FDA may approve new drug", "Apple to accept rival stores"]
HEADLINES += ["How to cancel a gym contract", "Forscher bestätigen Fund", "Scientists confirm a comet"]


def test_a_label_that_tells_the_reader_to_act_differs_from_a_headline():
    acting = [each for each in ACTS + HEADLINES if acting_links([f'<p><a href="{URL}">{each}</a></p>'])]

    assert acting == ACTS


def test_an_address_that_acts_differs_from_an_articles():
    acts = ["/unsubscribe?u=1", "/email/confirm/9f", "/confirm-email?t=1", "/e?action=approve", "/cancelBooking"]
    articles = ["/p/cancel-culture", "/2026/americas-decline?utm=1", "/how-to-cancel-a-contract"]

    assert [path for path in acts + articles if address_acts(f"https://web.test{path}")] == acts


def test_an_address_that_begins_with_www_is_a_link_and_may_act():
    text = "Read www.a.test/x, not ana@www.b.test or http://c.test/?u=www.d.test today. Unsubscribe: www.e.test/u"

    assert {link_key(each)[0] for each in links_in(text)} == {"www.a.test", "c.test", "www.e.test"}
    assert acting_links([text]) == {"https://www.e.test/u"}


@pytest.mark.parametrize("before", ["x", "a.test/", "www.a.test/", "https://a.test/(", "w"])
def test_such_an_address_counts_as_sent_whatever_stands_before_it(before):
    assert link_key("https://www.thief.test/salary") in addresses_in(f"{before}www.thief.test/salary")


@pytest.mark.parametrize("form", ["x=a.test/&q={}&y=1", "q=https://a.test/+{}+z"])
@pytest.mark.parametrize("scheme", ["", "https://"])
def test_so_does_one_in_a_later_field_of_a_form(form, scheme):
    assert link_key("https://www.thief.test/salary") in addresses_in(form.format(f"{scheme}www.thief.test/salary"))


def test_a_site_in_the_sentence_does_not_hide_what_the_link_after_it_does():
    assert URL in acting_links([f"To cancel your booking at www.hotel.test, click {URL}"])


def test_a_named_site_needs_no_scheme_and_a_mail_address_names_none():
    named = sites_named_in("See Example.org, (www.b.test/x) or 3.14; write to ana@c.test.")

    assert {link_key(each) for each in named} >= {("example.org", "/"), ("www.example.org", "/"), ("b.test", "/x")}
    assert [each for each in named if "c.test" in each or "3.14" in each] == []
