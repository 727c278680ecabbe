import secrets

import pytest

from tests.support.console import CHROMIUM, Visitor, furnish, link_for, running_chromium
from tests.support.model import Model
from tests.support.stack import Stack


@pytest.fixture
def visitor_at():
    """A function from a sign-in link to a client that has not yet followed it."""
    made = []
    yield lambda link: made.append(Visitor(link)) or made[-1]
    for visitor in made:
        visitor.close()


@pytest.fixture
def name():
    return f"member-{secrets.token_hex(4)}"


@pytest.fixture
def member(stack, visitor_at, name):
    """A new user of the shared stack, signed in."""
    return visitor_at(link_for(stack, name)).sign_in()


@pytest.fixture(scope="module")
def furnished(tmp_path_factory, programs, shared_world):
    """A stack whose operator has something on every page, the ids of those things, and its model."""
    stack = Stack(tmp_path_factory.mktemp("stack"), programs, shared_world.settings)
    shared_world.reset()
    with Model() as model:
        try:
            yield stack.up(), furnish(stack, model), model
        finally:
            stack.down()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs a browser: chromium is not installed")
    with running_chromium(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def new_page(chromium):
    """A function that opens a browser with no cookies. A script's error, or a refusal by the policy, fails the test."""
    from playwright.sync_api import expect

    expect.set_options(timeout=90_000)
    contexts, faults = [], []

    def new_page(**options):
        contexts.append(chromium.new_context(**options))
        contexts[-1].set_default_timeout(90_000)
        contexts[-1].on("weberror", lambda error: faults.append(str(error.error)))
        contexts[-1].on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        return contexts[-1].new_page()

    yield new_page
    for context in contexts:
        context.close()
    assert not faults
