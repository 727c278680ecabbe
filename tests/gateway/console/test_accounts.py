"""One sign-in for several services, and the author of commits, in real Chromium at a phone's width."""

from playwright.sync_api import expect

from tests.gateway.console.test_connecting import fits, phone  # noqa: F401
from tests.support.console import press


def test_the_ticked_services_join_the_sign_in_and_an_author_is_kept(stack, world, phone):  # noqa: F811
    phone.goto("/connections/new/gmail")
    phone.get_by_text("google-drive", exact=True).tap()
    phone.get_by_label("Client id").fill("made-up")
    press(phone, "Begin the sign-in")
    expect(phone.locator("a[href*='gmail.readonly'][href*='drive.readonly']")).to_be_visible()
    assert fits(phone)

    stack.ok("connect", "github", "--token-stdin", stdin=world.token)
    phone.goto("/connections")
    phone.get_by_text("Name the author of commits").tap()
    phone.get_by_label("The author of commits").fill("Ana <ana@example.com>")
    press(phone, "Save")
    expect(phone.get_by_text("Commits are by Ana <ana@example.com>")).to_be_visible()
    assert fits(phone)
