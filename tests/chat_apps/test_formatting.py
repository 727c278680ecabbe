import pytest
from hypothesis import given
from hypothesis import strategies as st

from housekey.chat_apps.formatting import from_markdown, plain, split
from housekey.chat_apps.interface import Bot, Outgoing
from housekey.chat_apps.kinds import discord, slack, telegram
from tests.support.chat_apps import telegram_complaint


def as_telegram_gets(markdown):
    parts = split(from_markdown(markdown), telegram.MAX_LENGTH)
    return [telegram.arguments_for(Outgoing("7", part, {})) for part in parts]


@pytest.mark.parametrize(
    "text", ["!" * 4096, "!" * 4097, "😀" * 3000, "a" + "😀" * 3000, f"**{'😀' * 3000}x**"], ids=len
)
def test_each_telegram_message_is_valid_and_nothing_is_lost(text):
    messages = as_telegram_gets(text)

    assert [telegram_complaint(each) for each in messages] == [""] * (1 if text == "!" * 4096 else 2)
    assert "".join(each["text"] for each in messages) == text.strip("*")
    assert all(each["link_preview_options"] == {"is_disabled": True} for each in messages)


@given(
    st.lists(st.sampled_from([*"*_`~[]()<>#!&\\ \n😀a", "**", "```", "- ", "https://a.test/", "x" * 3000]), max_size=30)
)
def test_any_markdown_makes_valid_messages(pieces):
    messages = as_telegram_gets("".join(pieces))

    assert not any(map(telegram_complaint, messages))
    for part in split(from_markdown("".join(pieces)), discord.MAX_LENGTH):
        assert 0 < len(discord.content_of(part).strip()) <= 2000


def test_discord_reads_no_markdown_in_a_text_and_no_end_in_code():
    spans = [("[a](https://b.test) ||x|| ", ""), ("bold ", "b"), ("``` **out**", "p"), ("`", "c")]

    assert discord.content_of(spans) == (
        "\\[a\\](<https://b.test>) \\|\\|x\\|\\| **bold** ```\n`\u200b`\u200b` **out**\n````` ` ``"
    )
    assert len(discord.content_of([("`" * discord.MAX_LENGTH, "p")])) <= 2000


@pytest.mark.parametrize(
    ("message", "text", "is_untrusted"),
    [
        (
            {
                "text": "😀 this, ok",
                "entities": [{"type": "text_link", "offset": 3, "length": 4, "url": "https://a.test"}],
            },
            "😀 this (https://a.test), ok",
            False,
        ),
        ({"location": {"latitude": 52.5, "longitude": 13.4}}, "Location: latitude 52.5, longitude 13.4", False),
        (
            {"location": {"latitude": 1, "longitude": 2}, "venue": {"title": "Café", "address": "Main St"}},
            "Location: Café, Main St, latitude 1, longitude 2",
            True,
        ),
        ({"contact": {"first_name": "Sam", "phone_number": "+4930123"}}, "Contact: Sam, +4930123", True),
    ],
)
def test_telegram_gives_links_places_and_contacts_as_text(message, text, is_untrusted):
    around = {"message_id": 1, "from": {"id": 1}, "chat": {"id": 1, "type": "private"}}
    read = telegram._read([around | message], Bot("2", "@bot"))

    assert (read.text, read.is_untrusted) == (text, is_untrusted)


@pytest.mark.parametrize(
    ("markdown", "shown"),
    [
        ("https://a.test/x_y https://a.test/p_q", None),
        ("https://a.test/_x_/y https://a.test/*p*/q?a=1&copy;=2", None),
        ("**hi** List<int>", "hi List<int>"),
        ("**see https://a.test/x_y**.", "see https://a.test/x_y."),
        ("[here](https://a.test/?q=secret)", "here (https://a.test/?q=secret)"),
        ("[https://a.test](https://b.test)", "https://a.test (https://b.test)"),
        ("![chart](https://a.test/c.png)", "chart (https://a.test/c.png)"),
        ("# Plan\n\n1. one\n   - two\n2. three\n\nEnd", "Plan\n\n1. one\n  • two\n2. three\n\nEnd"),
        ("```py\na *b* <c>\n```", "a *b* <c>"),
        ("| a | b |\n|---|---|\n| 10 | 語 |\n\nEnd", "a   b\n--  --\n10  語\n\nEnd"),
        (
            "| Train | Note | |\n|-|-|-|\n| **Night** | [Book](https://a.test/x) early, it fills | |\n| Day | | 9 |",
            "• Train: Night\n   Note: Book (https://a.test/x) early, it fills\n• Train: Day\n   9",
        ),
    ],
)
def test_links_and_literals_survive(markdown, shown):
    assert plain(from_markdown(markdown)) == (shown or markdown)


def test_styles_are_counted_in_utf_16():
    [message] = as_telegram_gets("😀 **hi** List<int>")

    assert message["entities"] == [{"type": "bold", "offset": 3, "length": 2}]


def test_slack_is_given_no_mention_and_no_link_to_preview():
    arguments = slack.arguments_for(Outgoing("C1", from_markdown("<!channel> **hi** https://a.test/x_y"), {}))

    assert arguments["text"] == "&lt;!channel&gt; hi (link)"
    assert (arguments["unfurl_links"], arguments["unfurl_media"]) == (False, False)
    assert [each["type"] for each in arguments["blocks"][0]["elements"][0]["elements"]] == [
        *["text"] * 3,
        "link",
    ]


def test_among_very_many_open_brackets_a_link_stays_as_it_was_written():
    link = "[a](https://x.test/b)"

    assert from_markdown(f"{'[' * 19} {link}") == [(f"{'[' * 19} a (https://x.test/b)", "")]
    assert from_markdown(f"{'[' * 20} {link} **c**") == [(f"{'[' * 20} {link} ", ""), ("c", "b")]
