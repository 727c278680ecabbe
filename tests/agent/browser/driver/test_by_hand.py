"""What the owner can do in a page, and what is left of it afterwards."""

from tests.support.driver import SITE, refusal
from tests.support.stack import eventually

FIELD = "<style>input { position: fixed; inset: 0; width: 99px; height: 99px }</style><input name=c aria-label=Code>"


def by_hand(driver, *inputs):
    for each in inputs:
        assert not driver.ask(input=each).result.failed


def type_into_the_field(driver, text):
    by_hand(driver, {"move": {"x": 50, "y": 50}}, {"press": True}, {"release": True}, {"text": text})


def hand_back(driver):
    assert not driver.ask(hand_back="").result.failed


def test_going_back_does_not_show_what_the_owner_typed(driver):
    driver.pages[f"{SITE}/paid"] = "<h1>Paid</h1>"
    driver.show(f"<form method=post action=/paid>{FIELD}</form>")
    type_into_the_field(driver, "739")
    by_hand(driver, {"key": "Enter"})
    driver.do(wait="Paid")
    hand_back(driver)

    assert "739" not in driver.attempt(back=True).text + driver.do(look=1)


def test_a_page_that_keeps_a_copy_of_a_field_learns_that_it_was_emptied(driver):
    drawing = "let kept; oninput = ({target}) => kept = target.value; onkeyup = ({target}) => target.value = kept"
    driver.show(f"{FIELD}<script>{drawing}</script>")
    type_into_the_field(driver, "739")
    hand_back(driver)

    assert "739" not in driver.do(press="End") + driver.do(look=1)


def test_reloading_brings_a_page_that_was_refused_and_sends_no_form_again(driver):
    driver.pages[f"{SITE}/shut"], driver.pages[f"{SITE}/paid"] = refusal("No.", ""), "<h1>Paid</h1>"
    driver.fail(open=f"{SITE}/shut#start")
    driver.pages[f"{SITE}/shut"] = f"<form method=post action=/paid>{FIELD}</form>"

    by_hand(driver, {"reload": True})
    driver.do(wait="Code")
    type_into_the_field(driver, "1")
    by_hand(driver, {"key": "Enter"})
    driver.do(wait="Paid")
    by_hand(driver, {"reload": True})

    eventually(lambda: len(driver.proxy.bodies(f"{SITE}/paid")) > 1)
    hand_back(driver)
    assert driver.proxy.bodies(f"{SITE}/paid") == [b"c=1", b""]
