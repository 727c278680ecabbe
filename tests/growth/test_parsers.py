"""No parser of ours takes time that grows faster than its input. Each is given a sample with one part repeated."""

import importlib
import random
from contextlib import suppress
from datetime import UTC, datetime
from io import BytesIO, StringIO
from pathlib import PurePath
from zoneinfo import ZoneInfo

import pytest

from housekey.gateway.imports.reader.source import Source
from housekey.gateway.imports.reader.tree import Tree
from housekey.sentinel.naming.content import Content
from housekey.v1.imports_pb2 import ImportStart
from housekey.v1.runs_pb2 import ToolCall
from tests.gateway.imports.documents import CALENDAR, CONTACTS
from tests.growth.measuring import fault_of

URL = "https://user@www.shop.test:443/a/b%20c/../unsubscribe.html?id=1&next=https%3A%2F%2Fx.test%2F#top"
PROSE = f"Hi Ana. Your code is 123456, and password: Xy7_hunter2! See {URL}, (www.x.test) or a@b.test.\n> é 語\u200b\n"
HTML = f'<html><!-- c --><style>a{{}}</style><p class="x">{PROSE}&amp;<a href="{URL}"><b>Go</b></a><br></p></html>'
MARKDOWN = f"# T\n\n- **a** _b_ `c` [d]({URL}) ![e](f) [[g]] <b>\n\n> h\n\n```\ni\n```\n\n|j|k|\n|-|-|\n|l|m|\n"
NOTE = f"---\nname: note\ndescription: A note\ntags: [a, b]\n---\n{MARKDOWN}"
JSON = '{"a": [1, {"b": "c\\n\\u00e9"}], "access_token": "hk_withheld", "url": "https:\\/\\/x.test\\/", "d": null}'
FORM = "a=1&b%5B%5D=c+d&access_token=e;f"
MAIL = (
    'From: "Ana" <ana@x.test>\nTo: bo@y.test, Cy (c) <cy@z.test>\nSubject: =?utf-8?q?Hi_=C3=A9?= there\n again\n'
    'MIME-Version: 1.0\nContent-Type: multipart/alternative; boundary="b"\n\n'
    f"--b\nContent-Type: text/plain; charset=utf-8\n\n{PROSE}\n"
    f"--b\nContent-Type: text/html; charset=utf-8\n\n{HTML}\n--b--\n"
)
FEED = (
    "<rss><channel><item><title>a</title><link>/b</link><description><![CDATA[c]]></description></item></channel></rss>"
)
NOW = datetime(2030, 1, 1, tzinfo=UTC)


def text(*more):
    return lambda function, given: function(given, *more)


def data(*more):
    return lambda function, given: function(given.encode(), *more)


def typed_data(media_type, *more):
    return lambda function, given: function(media_type, given.encode(), *more)


def named(name):
    return lambda function, given: function(name, given)


def content(media_type):
    return lambda function, given: function(Content("", media_type, given.encode()))


def memory_source():
    return Source(Tree(PurePath()), None, ImportStart(memory_only=True), "", UTC)


def in_pieces(*arguments):
    def feed(kind, given):
        reader, whole = kind(*arguments), given.encode()
        return [*(reader.feed(whole[at : at + 1000]) for at in range(0, len(whole), 1000)), reader.finish()]

    return feed


PARSERS = [
    ("gateway.console.advice:as_html", text(), "No; run `housekey connect a` --as `b`. See: housekey runs show c\n"),
    ("agent.harness.model.streams.calls:object_in", text(), JSON),
    ("agent.harness.search:_DuckDuckGoPage", lambda page, given: page().feed(given), f'<a class="result__a">{HTML}'),
    ("agent.harness.outputs:as_data", named("a page"), "a < / data> b"),
    ("formats.page_text:read_page", text(URL), HTML),
    ("formats.page_text:read_page", text(URL), "<nav>a</nav><main><ol><li>b</li></ol><noscript>c</main><p>d</p>"),
    ("agent.harness.reading.text:encoding_of", lambda find, given: find(given.encode("cp1252", "replace")), PROSE),
    ("agent.harness.reading.text:edited", lambda edit, given: edit(f"{given}one\r\n2".encode(), "one\n2", ""), PROSE),
    ("agent.memory.own_words:told_to_remember", text(), f"Please remember that {PROSE}"),
    (
        "agent.setup.mcp_servers:parse_mcp_servers",
        text("mcp.json"),
        '/* a */ {"servers": {"b": {"command": "c"},}}',
    ),
    (
        "formats.connect_requests:connect_request_in",
        text(),
        "To go on, I need your a account. Run `housekey connect a`.",
    ),
    ("sentinel.policy.generated:read_generated", text(), "name: a\nmcp: https://a.test/mcp?b=c\n"),
    ("agent.setup.personas:parse_persona", text("personas/a.md"), f"---\ndescription: A\n---\n{MARKDOWN}"),
    ("agent.spaces.code:checked_name", text(), "My habit_tracker-2"),
    ("agent.spaces.code:check_paths", lambda check, given: check(["index.html", given]), "migrations/001_a b.sql"),
    ("agent.spaces.code:due_migrations", lambda due, given: due({"migrations/1.sql": given.encode()}, {}), PROSE),
    ("agent.shared_folders.git_config:settings_in", data(), '[remote "a"]\n\turl = "b" \\\n c ; d\n[core] e\n'),
    ("authd.links.acting:address_acts", text(), URL),
    ("authd.sites.cookies:read_cookie", text("a.test", "/"), "a=b; Domain=a.test; Expires=Thu, 01 Jan 1970; Path=/"),
    ("authd.sites.forms:form_digest", typed_data("/login?flow=a81b7c62"), '{"a": 1, "password": "PH"}'),
    ("authd.sites.forms:with_password", typed_data("application/json", "PH", "x"), '{"a": 1, "password": "PH"}'),
    ("authd.sites.forms:without_one_time_parts", typed_data("application/x-www-form-urlencoded"), f"csrf=a&{FORM}"),
    ("sentinel.naming.submits:pays", lambda pays, given: pays("/", "", Content("", "", given.encode())), JSON),
    ("authd.links.acting:acting_links", lambda find, given: find([given]), f'<a href="{URL}">Confirm</a> {PROSE}'),
    ("authd.links.acting:acting_links", lambda find, given: find([given]), f"To cancel, [go here]({URL}) or {URL}\n"),
    ("authd.links.traffic:mail_texts_in", data(), '{"payload": {"mimeType": "text/html", "body": {"data": "PGI-"}}}'),
    ("authd.links.scanning:addresses_in", text(), PROSE),
    ("authd.links.scanning:addresses_in", text(), "www.w"),
    ("authd.links.scanning:feed_items", text(URL), FEED),
    ("authd.links.scanning:link_key", text(), URL),
    ("authd.links.scanning:links_in", text(), HTML),
    ("authd.links.scanning:links_in_order", text(), MARKDOWN),
    ("authd.links.scanning:readings_of", text(), HTML + JSON),
    ("authd.links.scanning:sites_named_in", text(), PROSE),
    ("authd.links.scanning:with_and_without_punctuation", text(), f"{URL}(a))."),
    ("authd.links.stored:overlap", lambda function, given: function(given, given[::-1]), URL),
    ("formats.mail.markup:Page", text(), HTML),
    (
        "formats.mail.meetings:without_meeting_codes",
        text(),
        "Join https://zoom.us/j/1?pwd=a\nMeeting ID: 1\nPasscode: 123456",
    ),
    ("formats.mail.mime:header_text", text(), "=?utf-8?q?Hi_=C3?=\n =?utf-8?b?qQ==?= there"),
    ("authd.mailbox.outgoing:prepare", typed_data("message/rfc822", "ana@x.test"), MAIL),
    ("formats.mail.redaction:redact_message", data(), MAIL),
    ("formats.mail.redaction:redact_reply", typed_data("application/json"), JSON),
    ("formats.mail.redaction:redact_reply", typed_data("text/html"), HTML),
    ("formats.mail.redaction:redact_reply", typed_data("text/plain"), PROSE),
    ("authd.links.packages:listed_files", text(URL), '<a href="../a-1.0.whl#sha256=b">a</a>'),
    ("authd.proxy.reply.issued_tokens:TokenFilter", in_pieces(False), JSON),
    ("authd.proxy.reply.issued_tokens:TokenFilter", in_pieces(True), FORM),
    ("authd.proxy.reply.issued_tokens:XmlKeyFilter", in_pieces(), "<a><SecretAccessKey>b</SecretAccessKey></a>"),
    ("authd.links.traffic:addresses_in_body", data(True), JSON),
    ("authd.proxy.request.overrides:is_in_query", text(), FORM),
    (
        "authd.proxy.request.overrides:objection_to_body",
        lambda check, given: check("", [given.encode()], None),
        JSON + FORM,
    ),
    ("authd.credentials.token:foreign_fields", data(), f"{FORM}&g=hk_ph_a"),
    ("authd.proxy.reply.scrubbing:Scrubber", in_pieces({b"made-up-secret": b"hk_ph"}), "a made-up-secret b"),
    ("authd.network.urls:origin_of", text(), "https://www.shop.test:443/a"),
    ("formats.inert_text:inert", text(), MARKDOWN),
    ("formats.inert_text:restored", text(), MARKDOWN),
    ("formats.memory_markdown:added_to_page", text(), NOTE),
    ("common.times:parse_time", text(UTC), "2030-01-31 09:00"),
    ("gateway.imports.reader.documents.calendar:entries_in", text(UTC), CALENDAR),
    ("gateway.imports.reader.documents.contacts:cards_in", text(), CONTACTS),
    ("gateway.imports.reader.documents.mailbox:messages_in", lambda read, given: read(BytesIO(given.encode())), MAIL),
    ("gateway.imports.reader.documents.table:rows_in", text(), 'sep=;\nTitle\na;b c\n1.5;"d ""e""\nf"\n'),
    ("formats.front_matter:texts_in", text(), "a: [b] c\nd: >\n  e: f\n'g': h\n"),
    ("gateway.imports.reader.json_lines:fields_of", text(), '{"text": "a"}'),
    ("gateway.imports.reader.large_json:objects_in", lambda read, given: read(StringIO(given).read, "a", "b"), JSON),
    ("gateway.imports.reader.notes:note", lambda read, given: read(memory_source(), given, "a", "a.md", NOW, 0), NOTE),
    ("gateway.imports.reader.source:parse_json", text("a.json"), JSON),
    ("operations.connector_drafts.risks:words_of", text(), "getHTTPThing/by_id-2"),
    ("cli.output:safe", text(), f"\x1b[1m{PROSE}"),
    ("formats.disguises:pieces_of", text(), f"pаypal {PROSE}"),
    ("formats.disguises:spelt_out", text(), f"pаypal {PROSE}"),
    ("formats.front_matter:split", text(), NOTE),
    ("formats.front_matter:parse", text("a.md"), "a: [b, {c: 'd'}]\ne:\n  - g\n  - |\n    h\n"),
    ("common.telemetry.logs:redacted", text(), f"Bearer hk_user_a {PROSE}"),
    ("formats.language.detection:is_foreign", text(), "Die Häuser, a/b 語"),
    ("formats.language.forms:record_forms", text(), f"Die Häuser sooo ज़मीन {PROSE}"),
    ("formats.language.forms:query_forms", text(48), f"Die Häuser sooo ज़मीन {PROSE}"),
    ("formats.language.phrases:passages", text(), PROSE + MARKDOWN),
    ("formats.language.phrases:sentences", text(), PROSE),
    ("formats.language.phrases:Phrases", lambda kind, given: kind([given[:3000]]).spans(given), "Sign:_ a b. c"),
    ("formats.recipients:parse_outgoing", data(), MAIL),
    ("formats.recipients:parse_outgoing", data(), 'To: a: "b" <c@x.test>;\n\nd'),
    ("formats.routine_yaml:parse", named("a.yaml"), "routines:\n  - {name: a, cron: 0 8 * * *, prompt: 'b'}\n"),
    ("formats.secret_shapes:looks_secret", text(), PROSE),
    ("formats.secret_shapes:without_secrets", text([], False), PROSE + JSON),
    ("formats.secret_shapes:without_secrets", text([], True), "a://b:c@d -----BEGIN PRIVATE KEY----- sk-ant-a"),
    ("formats.skill_files:describe_skill", lambda read, given: read({"SKILL.md": given.encode()}, "note", "a"), NOTE),
    ("formats.language.statements:facts_in", lambda find, given: find([given]), f"I earn 81,437 euros, and {PROSE}"),
    ("formats.targets:read_targets", lambda read, given: read([given]), '"Boss, B" <a@x.test>; b@x.test, x.test/c'),
    ("common.times:parse_duration", text(), "1h 30.5 minutes"),
    ("chat_apps.formatting:from_markdown", text(), MARKDOWN),
    ("chat_apps.matrix.reading:read", lambda read, given: read({"body": given, "formatted_body": given}, "@", 1), HTML),
    ("chat_apps.matrix.sending:_without_links", text("b"), PROSE),
    ("gateway.channels.receiving:command_in", text(), "/approve@bot a b"),
    ("chat_apps.kinds.slack:_as_typed", text(), f"a <{URL}|b> &lt; <@U1>"),
    ("gateway.console.hostile_text:exact", text(), PROSE),
    ("gateway.console.hostile_text:link", text(), URL),
    ("gateway.console.hostile_text:markdown", text(), MARKDOWN),
    ("memory.retrieval.periods:periods_in", text(NOW.date(), [2029]), "last week, on 3 May 2029 or 2029-05-04"),
    ("memory.retrieval.traits:traits_of", text(), PROSE),
    ("memory.wording:keys_of", text(), f"My car is Red. {PROSE}"),
    ("scheduler.triggers.filters:parse_condition", text(), 'a.b == "c d"'),
    ("scheduler.triggers.filters:fits", lambda fits, given: fits(given[:200], given), "a*b*c"),
    ("scheduler.triggers.payloads:parse", data(), JSON),
    ("scheduler.routines.schedules:parse_quiet_hours", text(), "22:00-07:00"),
    ("scheduler.routines.schedules:parse_time", text(ZoneInfo("UTC")), "2030-01-31 09:00"),
    ("sentinel.permissions.grants:filings_that_could_match", text(), "a.b@www.shop.test/c/d"),
    (
        "sentinel.consequences.reader.caldav_event:parse_calendar",
        data(ZoneInfo("UTC"), ""),
        "BEGIN:VCALENDAR\nBEGIN:VEVENT\nDTSTART;TZID=Europe/Berlin:20300101T090000\nRRULE:FREQ=DAILY;BYDAY=MO,TU\n"
        'ATTENDEE;CN="A":mailto:a@b.test\nSUMMARY:a\\, b\n c\nEND:VEVENT\nEND:VCALENDAR\n',
    ),
    (
        "agent.harness.overlap:has_like_requests",
        lambda find, given: find(ToolCall(name="shell", arguments=given)),
        "for a, b in c; curl https://x.test/d | e\\n  f",
    ),
    ("sentinel.naming.content:parse_json", text(), JSON),
    ("sentinel.naming.content:_with_files_on_one_line", data("b"), '--b\r\nfilename="a"\r\n\r\n1\n2\r\n--b--'),
    (
        "sentinel.naming.graphql_fields:fields_of",
        lambda read, given: read({"query": given}, 1),
        "{ a(b: [1]) { ...c } d } fragment c on E { f }",
    ),
    (
        "sentinel.naming.graph_mail:as_mime",
        lambda write, given: write({"subject": given, "body": {"content": given}}, ""),
        "Hi é there",
    ),
    ("sentinel.naming.content:Content", lambda kind, given: kind("", "application/json", given.encode()).text, JSON),
    ("agent.harness.accounts.mail.letters:Letter", lambda read, given: read(given.encode()).thread_headers(True), MAIL),
    ("authd.credentials.git:checked_author", text(), "Ana Silva <ana@x.test>"),
    ("sentinel.naming.headers:qualifying_headers", data(), "a: b\nx-http-method: c\n"),
    ("sentinel.naming.mail:parse_mail", lambda parse, given: parse(given.encode()).active_content, MAIL),
    ("sentinel.naming.previews:body_as_text", content("application/json"), JSON),
    ("sentinel.naming.previews:body_as_text", content("application/x-www-form-urlencoded"), FORM),
    ("sentinel.naming.pushes:parse_push", content(""), f"0063{'1' * 40} {'2' * 40} refs/heads/a\n0000PACK"),
    ("sentinel.naming.routes:fits", lambda fits, given: fits(given[:200], given), "a*b/**/c"),
    ("sentinel.naming.routes:normal_path", text(), "/a/b%20c/d"),
    ("sentinel.policy.rules:parse_rules", named("rules.yaml"), "rules:\n  - {action: a.b, mode: deny, targets: [c]}\n"),
    ("sentinel.policy.operator_rego:has_code", text(), "# a\n\npackage b\n"),
]


def repetitions_of(sample, count=60):
    """Each sign alone and in its place, then parts picked at random. Half of them lose the sample's end."""
    chance = random.Random(sample)
    signs = {character: at for at, character in enumerate(sample) if not character.isalnum()}
    starts = (chance.randrange(len(sample)) for _ in range(count))
    spans = [
        *((at, at + 1) for at in signs.values()),
        *((at, at + chance.choice((1, 2, 3, 5, 9, 20))) for at in starts),
    ]
    parts = [(sample[:start], sample[start:end], chance.choice((sample[end:], "\x01!"))) for start, end in spans]
    return [("", sample, ""), *(("", sign, "!") for sign in signs), *parts]


@pytest.mark.parametrize(("path", "call", "sample"), PARSERS, ids=[each[0] for each in PARSERS])
@pytest.mark.thorough
def test_each_parser_grows_with_its_input(path, call, sample):
    module, _, name = path.partition(":")
    function = getattr(importlib.import_module(f"housekey.{module}"), name)

    def parse(given):
        result = call(function, given)
        return list(result) if hasattr(result, "__next__") else result

    def parse_or_refuse(given):
        with suppress(Exception):
            parse(given)

    parse(sample)  # so that a wrong call cannot pass as a refusal
    assert fault_of(parse_or_refuse, repetitions_of(sample)) == ""
