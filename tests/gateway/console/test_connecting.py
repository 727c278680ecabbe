"""Connecting a service that has no connector, in real Chromium at a phone's width."""

import pytest
from playwright.sync_api import expect

from tests.support.console import PHONE, link_for, press, say
from tests.support.mcp_server import NotesServer
from tests.support.model import call, shell


@pytest.fixture
def phone(stack, new_page):
    link = link_for(stack)
    page = new_page(**PHONE, base_url=link.partition("/sign-in")[0])
    page.goto(link)
    expect(page.get_by_role("navigation").first).to_be_attached()
    return page


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


def test_the_connect_button_leads_to_the_form_and_back_to_a_run_that_goes_on(stack, model, world, phone):
    fetch = shell('curl -s -H "Authorization: Bearer $CRM_TOKEN" https://site1.test/deals')
    model.use_in(stack, call("ask_to_connect", service="crm", api_host="site1.test"), fetch, "There are three deals.")
    phone.goto("/")
    say(phone, "How many deals are open?")
    expect(button := phone.get_by_role("link", name="Connect crm")).to_be_visible()
    assert fits(phone)

    button.tap()
    expect(phone.get_by_label("The API's host")).to_have_value("site1.test")
    expect(phone.locator("#api")).to_contain_text("The agent suggested this host")
    phone.get_by_label("Its key").fill("no")
    press(phone, "Connect the API")
    expect(phone.get_by_role("alert")).to_contain_text("A credential has 4 to")
    assert fits(phone)
    phone.get_by_label("Its key").fill("made-up-key-of-the-crm")
    press(phone, "Connect the API")

    expect(phone.get_by_text("There are three deals.")).to_be_visible()
    expect(button).to_have_count(0)
    assert [each.headers["Authorization"] for each in world.requests] == ["Bearer made-up-key-of-the-crm"]


def test_services_are_searched_and_an_mcp_server_is_signed_in_to_and_reviewed(stack, world, phone):
    phone.goto("/connections")
    phone.get_by_label("Search the services").fill("REFUNDS stripe")
    press(phone, "Search")
    expect(phone.locator(".tiles b")).to_have_text(["stripe-mcp"])

    with NotesServer(world.lab).running() as notes:
        form = phone.locator("#mcp")
        form.get_by_text("Connect a hosted MCP server").tap()
        form.get_by_label("A name for the server").fill("notes")
        form.get_by_label("The server's URL").fill(notes.url)
        press(form, "Connect the server")
        link = form.get_by_role("link", name="Continue at the service").get_attribute("href")
        assert fits(phone)
        phone.goto(notes.consent(link))

        expect(phone.get_by_label("The risk of search").locator(":checked")).to_have_text("read")
        phone.get_by_label("The risk of sketch").select_option(label="write")
        assert fits(phone)
        press(phone, "Confirm these risks")
        expect(phone.get_by_role("link", name="Tools", exact=True)).to_be_visible()
        tools = {
            each["id"]: each["risk"] for each in stack.json("mcp", "review", "notes") if each["state"] == "confirmed"
        }

    assert tools == {"search": "read", "append": "write", "erase": "critical", "sketch": "write"}
    phone.goto("/connections/new/notes")
    expect(phone.locator("#mcp")).to_contain_text(notes.url)
    assert fits(phone)
