import re
import threading

import pytest

from tests.support.driver import OTHER, SITE, Reply, entry, ref, refusal

FORM = """<title>Order</title><h1>Your order</h1><form method=post action=/save>
<label>Name <input name=name value=old></label> <label for=n>Note</label><textarea id=n name=note></textarea>
<select name=size aria-label=Size><option>Small<option>Large</select> <input type=date name=day aria-label=Day>
<label><input type=checkbox name=gift> Gift</label> <input type=hidden name=childNodes value=1>
<button>Save</button></form>"""


def test_a_form_is_filled_in_and_sent(driver):
    driver.pages[f"{SITE}/save"] = "<p>Saved."
    page = driver.show(FORM)
    assert "# Your order" in page

    typed = driver.do(type=entry(page, "Name", "Zoë 語"))
    assert '= "Zoë 語"' in typed
    assert "Save" not in typed
    driver.do(type=entry(page, "Note", "a\nb"))
    driver.do(select=entry(page, "Size", "large"))
    assert "Small | Large" in driver.fail(select=entry(page, "Size", "huge"))
    assert "ISO 8601" in driver.fail(type=entry(page, "Day", "tomorrow"))
    driver.do(type=entry(page, "Day", "2030-01-02"))
    assert "checked" in driver.do(click=ref(page, "Gift"))

    assert "> Saved." in driver.do(click=ref(page, "Save"))
    sent = b"name=Zo%C3%AB+%E8%AA%9E&note=a%0D%0Ab&size=Large&day=2030-01-02&gift=on&childNodes=1"
    assert driver.proxy.bodies(f"{SITE}/save") == [sent]
    assert "not a ref of this page" in driver.fail(click=ref(page, "Save"))
    assert "# Your order" in driver.do(back=True)


def test_keys_go_to_what_has_the_focus(driver):
    driver.pages[f"{SITE}/save"] = "Saved."
    page = driver.show(FORM)
    driver.do(type=entry(page, "Name", "ab"))
    driver.do(press="Backspace")
    assert '= "aé"' in driver.do(press="é")
    assert 'The focus is on: textbox "Note"' in driver.do(press="Tab")
    driver.do(press="shift+tab")
    assert "Saved." in driver.do(press="Enter")


def test_inspect_says_where_an_act_would_land(driver):
    page = driver.show('<a href="/next?a=1"><b>Next</b></a><input type=password aria-label=Secret>')

    link, field = driver.inspect(click=ref(page, "Next")), driver.inspect(type=entry(page, "Secret", ""))

    assert (link.origin, link.page_url, link.link_url) == (SITE, f"{SITE}/", f"{SITE}/next?a=1")
    assert (link.control, link.choice_count, link.is_password, field.is_password) == ('link "Next"', 2, False, True)


def test_a_long_page_comes_in_parts(driver):
    rows = "".join(
        f"<tr><td><a href=/{n}>Order {n}</a><td>for customer {n}x<td><button>Drop</button>" for n in range(400)
    )
    first = driver.show(f"<p>Saved.<table>{rows}</table><p>{'Long words. ' * 3000}The end.")
    assert "> Saved." in first
    assert len(first) < 5000
    assert "Use `look` with 2" in first
    unseen = f"e{max(map(int, re.findall(r'ref=e(\d+)', first))) + 1}"
    assert "not a ref of this page" in driver.fail(click=unseen)

    found = driver.do(find="CUSTOMER 399x")
    assert ref(found, "Order 399") != ref(found, "Drop")
    count = int(re.search(r"Part 1 of (\d+)", first)[1])
    outline = "".join(driver.do(look=number) for number in range(1, count + 1))
    assert re.findall(r'"Order (\d+)"', outline) == [str(n) for n in range(400)]
    assert f"the last is {count}" in driver.fail(look=count + 1)
    count = int(re.search(r"Part 1 of (\d+)", driver.do(read=1))[1])
    assert driver.do(read=count).count("The end.") == 1
    assert "100%" in driver.do(scroll="bottom")
    driver.do(scroll=ref(first, "Order 0"))


def test_frames_and_shadow_roots_are_part_of_the_page(driver):
    driver.pages[f"{OTHER}/"] = "<input aria-label=Card><button onclick=\"this.after('Paid')\">Pay</button>"
    page = driver.show(f"""<div style="height:3000px"></div><iframe src="{OTHER}/"></iframe>
        <iframe sandbox srcdoc="<input aria-label=Inner>"></iframe>
        <x-open></x-open><x-shut></x-shut><span id=s>Plain</span>
        <script>for (const [name, mode] of [["x-open", "open"], ["x-shut", "closed"]])
          document.querySelector(name).attachShadow({{mode}}).innerHTML =
            `<button onclick="this.textContent += ' done'">${{mode}}</button>`;
        s.addEventListener("click", () => s.after("Heard"))</script>""")

    assert driver.inspect(click=ref(page, "Pay")).origin == OTHER
    assert driver.inspect(click=ref(page, "Inner")).origin == SITE
    assert '= "42"' in driver.do(type=entry(page, "Card", "42"))
    assert driver.inspect(press="Enter").origin == OTHER
    assert "Paid" in driver.do(click=ref(page, "Pay"))
    assert "open done" in driver.do(click=ref(page, "open"))
    assert "closed done" in driver.do(click=ref(page, "closed"))
    assert "Heard" in driver.do(click=ref(page, "Plain"))


def test_a_field_with_no_label_is_named_by_the_words_around_it(driver):
    page = driver.show("<table><tr><td><input type=checkbox><td>Order 7</table><p><input name=q><button>Go</button>")

    assert ref(page, "Order 7") != ref(page, "q")


def test_a_long_value_is_cut_in_the_outline_and_whole_in_the_text(driver):
    assert "and more, which `read` shows" in driver.show(f"<textarea>{'word ' * 100}last</textarea>")
    assert "word last" in driver.do(read=1)


def test_dialogs_are_shown_and_answered(driver):
    page = driver.show(
        """<button onclick="alert('Hello'); this.after(prompt('Who?'), confirm('Sure?'))">Ask</button>"""
    )

    asked = driver.do(click=ref(page, "Ask"))
    assert 'An alert said: "Hello"' in asked
    assert 'prompt "Who?"' in asked
    assert "A dialog is open" in driver.fail(click=ref(page, "Ask"))
    assert 'confirm "Sure?"' in driver.do(dialog={"ref": "accept", "text": "Ana"})
    assert "Anafalse" in driver.do(dialog={"ref": "dismiss"})
    assert "No dialog" in driver.fail(dialog={"ref": "accept"})


def test_a_pop_up_becomes_the_present_tab_until_it_closes(driver):
    driver.pages[f"{OTHER}/"] = "<button onclick=window.close()>Done</button>"
    page = driver.show(f"""<button onclick="window.open('{OTHER}/')">Sign</button>""")

    pop_up = driver.do(click=ref(page, "Sign"))
    first, second = map(int, re.findall(r"Tab (\d+)", driver.do(tab=0))[-2:])
    assert ref(driver.do(tab=first), "Sign") == ref(page, "Sign")
    assert "There is no tab 999" in driver.fail(tab=999)
    driver.do(tab=second)
    assert ref(driver.do(click=ref(pop_up, "Done")), "Sign")


def test_files_go_up_and_down(driver):
    content = bytes(range(256)) * 9000
    driver.pages[f"{SITE}/file"] = Reply(content, headers={"Content-Disposition": "attachment; filename=a.bin"})
    driver.pages[f"{SITE}/b.pdf"] = Reply(b"%PDF-1.4", headers={"Content-Type": "application/pdf"})
    page = driver.show("""<a href=/file>Get</a><form method=post enctype=multipart/form-data action=/up>
        <input type=file name=a aria-label=First><input type=file name=b id=b hidden>
        <button type=button onclick=b.click()>Second</button><button>Send</button></form>
        <a download=made.txt id=m>Made</a><script>m.href = URL.createObjectURL(new Blob(["made"]))</script>""")

    assert (driver.attempt(download=ref(page, "Get")).file_name, driver.data) == ("a.bin", content)
    assert (driver.attempt(download=ref(page, "Made")).file_name, driver.data) == ("made.txt", b"made")
    assert "No download" in driver.fail(download="")
    assert 'download of "b.pdf" has started' in driver.do(open=f"{SITE}/b.pdf")
    assert (driver.attempt(download="").file_name, driver.data) == ("b.pdf", b"%PDF-1.4")
    assert "no slash" in driver.fail(upload=entry(page, "First", "../x"), content=b"lost")
    assert "one.bin" in driver.do(upload=entry(page, "First", "one.bin"), content=content)
    assert "Use `upload`" in driver.do(click=ref(page, "Second"))
    driver.do(upload=entry(page, "Second", "two.txt"), content=b"second")
    driver.do(click=ref(page, "Send"))
    (body,) = driver.proxy.bodies(f"{SITE}/up")
    assert b"\r\n\r\n" + content + b"\r\n" in body
    assert b"\r\n\r\nsecond\r\n" in body


def test_a_screenshot_is_a_picture(driver):
    driver.show("Hello")

    assert driver.attempt(screenshot=True).file_name == "screenshot.png"
    assert driver.data.startswith(b"\x89PNG")


SENDERS = {
    "form": "<form method=post action=/save><button>Save</button></form>",
    "pop-up": "<form method=post action=/save target=_blank><button>Save</button></form>",
    "frame": "<form method=post action=/save target=f><button>Save</button></form><iframe name=f></iframe>",
    "fetch": """<button onclick="fetch('/save', {method: 'POST'}).then(r => r.text()).then(t => this.after(t))">Save""",
    "blocking": """<button onclick="x = new XMLHttpRequest; x.open('POST', '/save', false); x.send();
        this.after(x.responseText)">Save""",
}


@pytest.mark.thorough
@pytest.mark.parametrize("sender", SENDERS)
def test_a_held_request_is_left_alone_and_picked_up_later(driver, sender):
    driver.pages[f"{SITE}/save"] = held = Reply("Saved.", release=threading.Event())
    page = driver.show(SENDERS[sender])

    assert f"Still loading: POST {SITE}/save" in driver.do(click=ref(page, "Save"))
    driver.do(look=1)
    held.release.set()

    assert "Saved." in driver.do(wait="")
    assert len(driver.proxy.bodies(f"{SITE}/save")) == 1


@pytest.mark.parametrize("sender", ["form", "fetch", "frame"])
def test_a_refusal_is_told(driver, sender):
    driver.pages[f"{SITE}/save"] = refusal("The owner said no.", "Do not try again.")
    page = driver.show(SENDERS[sender])

    result = driver.attempt(click=ref(page, "Save"))

    assert f"Not sent: POST {SITE}/save. The owner said no. Do not try again." in result.text
    assert result.failed == (sender == "form")


@pytest.mark.parametrize("options", ["{method: 'POST'}", "{method: 'PUT'}"])
def test_a_refusal_that_the_page_may_not_read_is_told(driver, options):
    driver.pages[f"{OTHER}/api"] = refusal("The owner said no.", "")
    page = driver.show(f"""<button onclick="fetch('{OTHER}/api', {options})">Save""")

    said = driver.do(click=ref(page, "Save")) + driver.do(wait="")

    assert re.search(f"Not sent: (POST|OPTIONS) {OTHER}/api. The owner said no.", said)


def test_a_redirect_is_followed_and_words_are_waited_for(driver):
    driver.pages[f"{SITE}/old"] = Reply("", 302, {"Location": f"{OTHER}/"})
    driver.pages[f"{OTHER}/"] = "<body>Soon<script>setTimeout(() => document.body.append(' all ready'), 700)</script>"

    assert f"{OTHER}/" in driver.do(open=f"{SITE}/old")
    driver.do(wait="All  ready")
    assert "Soon all ready" in driver.do(read=1)
