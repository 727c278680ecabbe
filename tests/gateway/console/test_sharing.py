"""Groups, the shared model and all users' costs, on the operator's phone and on a member's."""

import pytest
from playwright.sync_api import expect

from tests.support.console import PHONE, link_for, press
from tests.support.model import KEY, Model


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


@pytest.mark.thorough
def test_the_operator_shares_a_model_sets_groups_and_sees_all_costs(bare, phone, new_page, name):
    link = link_for(bare, name)
    member = new_page(**PHONE, base_url=link.partition("/sign-in")[0])
    member.goto(link)
    press(member, "Sign in")
    for page in (member, phone):
        expect(page.get_by_role("link", name="Choose a model")).to_be_visible()

    phone.goto("/connections/model")
    with Model() as model:
        phone.get_by_label("Another").check()
        phone.get_by_label("Address", exact=True).fill(f"http://{model.address}/v1")
        phone.get_by_label("API key").fill(KEY)
        phone.get_by_label("Model", exact=True).fill("ours")
        phone.get_by_label("Share it with every user").check()
        assert fits(phone)
        press(phone, "Use this model")
        expect(phone.get_by_text("Using ours.")).to_be_visible()
    phone.goto("/connections")
    assert fits(phone)
    phone.locator("#model-shared-default").get_by_role("link", name="Change").click()
    expect(phone.get_by_role("button", name="Stop sharing")).to_be_visible()

    phone.goto(f"/household/{name}")
    phone.get_by_label("Groups").fill("Sales, interns")
    press(phone, "Set the groups")
    expect(phone.get_by_label("Groups")).to_have_value("interns, sales")
    assert fits(phone)
    phone.goto("/costs")
    press(phone, "Show all users")
    expect(phone.locator("#all-users li")).to_contain_text("owner")
    assert fits(phone)

    member.goto("/connections")
    expect(member.locator("#model-shared-default .actions")).to_have_text("Use my own")
    assert fits(member)
    member.get_by_role("link", name="Use my own").click()
    expect(member.get_by_label("API key")).to_have_value("")
    expect(member.get_by_label("Share it with every user")).to_have_count(0)
    assert fits(member)
    member.goto("/costs")
    expect(member.locator("#all-users")).to_have_count(0)
