"""Reviewing, restoring and forgetting, in real Chromium at a phone's width."""

import pytest
from playwright.sync_api import expect

from housekey.v1.feed_pb2 import CreateFeedItemRequest, ListFeedItemsRequest
from housekey.v1.memory_pb2 import CreateMemoryRequest, ImportMemoriesRequest
from tests.gateway.console.test_browser import press
from tests.memory.test_principles import NOTES, belief_from
from tests.memory.test_upkeep import reply
from tests.support.console import PHONE, link_for

pytestmark = pytest.mark.thorough


def open_memory(stack, page):
    page.goto(link := link_for(stack))
    expect(page.get_by_label("Message", exact=True).or_(page.locator("#setup")).first).to_be_visible()
    page.goto(f"{link.partition('/sign-in')[0]}/memory")


def held(stack):
    return [each["text"] for each in stack.json("memory", "list")]


def test_it_opens_on_facts_by_topic_and_changes_who_may_use_one(stack, new_page):
    page = new_page(**PHONE)
    facts = ["I live in Delhi", "My sister is a <b>pilot</b>", *(f"Project {'X' * n} is due" for n in range(1, 10))]
    for text in facts:
        stack.gateway.memory.CreateMemory(CreateMemoryRequest(text=text))
    turns = [{"memory": {"text": f"Turn {n}", "speaker": "Ben", "kind": "MEMORY_KIND_EPISODE"}} for n in range(31)]
    stack.gateway.memory.ImportMemories(ImportMemoriesRequest(memories=turns))
    open_memory(stack, page)

    expect(page.locator("main section h2")).to_have_text(["About you 1", "People 1", "Projects 9"])
    expect(page.get_by_text("Turn 1")).to_have_count(0)
    page.get_by_role("link", name=facts[1]).click()
    page.get_by_label("The agent gets it").select_option("Never")
    press(page, "Save who may use it")
    expect(page.locator("#toast")).to_have_text("Saved.")
    expect(page.get_by_label("The agent gets it")).to_have_value("owner-only")
    page.go_back()
    page.get_by_role("link", name="Chats 31").click()
    expect(page.get_by_text("1–30 of 31")).to_be_visible()
    page.get_by_label("Topic").select_option("Any")
    page.get_by_label("The agent gets it").select_option("Never")
    press(page, "Show")

    expect(page.locator("main li a")).to_have_text([facts[1]])
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_look_alike_is_reviewed_and_the_supersession_undone(stack, new_page):
    page, both = new_page(**PHONE), ["I love Thai food", "I hate Thai food"]
    for text in both:
        stack.ok("memory", "add", text)
    open_memory(stack, page)

    press(page, "Only the newer")
    expect(page.get_by_text(both[0])).to_have_count(0)
    assert held(stack) == both[1:]
    page.get_by_role("link", name="Superseded").click()
    page.wait_for_timeout(500)
    press(page, "Restore")

    expect(page.get_by_text("Nothing is superseded")).to_be_visible()
    assert (held(stack), stack.json("memory", "review")) == (both, [])


def test_forgetting_shows_what_goes_with_it_and_erases_what_is_ticked(stack, new_page):
    page = new_page(**PHONE)
    for text in ("Ben owes me dinner", "Ben still owes me money", "Ben owes me money"):
        stack.ok("memory", "add", text)
    item = {"kind": "FEED_KIND_NOTE", "title": "Debts", "text": "<b>Ben owes you money</b>. It rains."}
    item_id = stack.gateway.feed.CreateFeedItem(CreateFeedItemRequest(item=item)).item.id
    open_memory(stack, page)
    page.get_by_role("link", name="Ben owes me money").click()
    page.get_by_role("link", name="Forget…").click()

    expect(page.get_by_label("<b>Ben owes you money")).to_be_checked()
    page.get_by_label("Ben still owes me money").uncheck()
    page.get_by_label("Ben owes me dinner").check()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    press(page, "Forget")

    expect(page.get_by_text("erased from 2 other places. It is still in 1 that you chose to keep.")).to_be_visible()
    assert held(stack) == ["Ben still owes me money"]
    items = stack.gateway.feed.ListFeedItems(ListFeedItemsRequest(kind="FEED_KIND_NOTE")).items
    assert [each.text for each in items if each.id == item_id] == ["[forgotten]. It rains."]


def test_a_belief_is_reworded_and_confirmed_and_a_principle_is_written(stack, model, new_page):
    page, notes = new_page(**PHONE), [stack.json("memory", "add", text)["id"] for text in NOTES]
    model.use_in(stack, reply(), belief_from(notes, "Keep <b>emails</b> to five lines."))
    open_memory(stack, page)
    page.get_by_role("link", name="Principles").click()
    expect(page.get_by_text("No principles yet")).to_be_visible()

    press(page, "Start looking")
    stack.ok("memory", "upkeep")
    page.reload()
    expect(wording := page.get_by_label("which you can reword")).to_have_value("Keep <b>emails</b> to five lines.")
    wording.fill("Keep <b>emails</b> short.")
    press(page, "Yes, as written here")
    page.locator("[id^=principle-]").get_by_text("From 2 notes of yours").click()
    expect(page.locator("[id^=principle-]")).to_contain_text(["Keep <b>emails</b> short."])
    expect(page.get_by_role("link", name=NOTES[0]).first).to_be_visible()
    page.get_by_text("Write one yourself").click()
    page.get_by_label("Your principle").fill("Never book before nine.")
    press(page, "Add")
    press(page, "Stop looking")

    expect(page.get_by_role("button", name="Start looking")).to_be_visible()
    assert (page.locator("[id^=principle-]").count(), page.locator("[id^=theme-]").count()) == (2, 0)
