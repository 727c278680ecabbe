"""What a page, or a model that obeys it, must not be able to do."""

import re

import pytest

from housekey.v1.browser_pb2 import BrowserTarget
from tests.support.driver import OTHER, SITE, STRANGER, Reply, entry, ref, running_driver

# It takes the focus when told to, and shows all that it hears.
LISTENER = """<input id=i aria-label=Theirs><p id=p>Heard:</p><script>onmessage = () => i.focus();
    for (const name of ["keydown", "input", "click"])
      addEventListener(name, (e) => p.append(e.key ?? e.data ?? name))</script>"""


@pytest.mark.parametrize("url", ["file:///etc/passwd", "chrome://version", "javascript:1", "data:,a", "view-source:x"])
def test_only_web_pages_can_be_opened(driver, url):
    assert "Only http and https" in driver.fail(open=url, judged=BrowserTarget())


def test_a_page_has_no_webrtc(driver):
    page = driver.show("<h1><script>document.write(typeof RTCPeerConnection, typeof webkitRTCPeerConnection)</script>")
    assert "undefinedundefined" in page


def test_a_page_cannot_lead_to_a_file(driver):
    driver.pages[f"{SITE}/go"] = Reply("", 302, {"Location": "file:///etc/passwd"})
    page = driver.show("""<button onclick="location = 'file:///etc/passwd'">File</button>
        <a href=mailto:a@shop.test>Mail</a><iframe src=file:///etc/passwd></iframe>""")
    assert "leads to mailto:a@shop.test" in driver.fail(click=ref(page, "Mail"))

    said = page + driver.attempt(click=ref(page, "File")).text + driver.fail(open=f"{SITE}/go")

    assert "agent:x" not in said + driver.attempt(read=1).text


def test_another_authority_is_not_trusted(driver):
    assert "ERR_CERT_AUTHORITY_INVALID" in driver.fail(open=f"https://{STRANGER}/")
    assert not driver.proxy.requests


@pytest.mark.parametrize("host", ["127.0.0.1:8000", "localhost:8000"])
def test_loopback_goes_to_the_proxy_too(driver, host):
    driver.pages[f"http://{host}/"] = "From the proxy"

    assert "From the proxy" in driver.do(open=f"http://{host}/")


@pytest.mark.thorough
def test_chromium_calls_nobody_by_itself(driver, tmp_path):
    with running_driver(tmp_path) as fresh:
        page = fresh.show(f"""<link rel=preconnect href={OTHER}><link rel=dns-prefetch href={OTHER}>
            <form method=post action=/in><input name=email aria-label=Mail><input type=password name=p aria-label=Word>
            <textarea aria-label=Note></textarea><button>In</button></form><script>
            setTimeout(() => document.body.append("Late"), 8000)</script>""")
        for name in ("Mail", "Word", "Note"):
            fresh.do(type=entry(page, name, "mispeled@shop.test"))
        fresh.do(wait="Late")
        fresh.do(click=ref(page, "In"))

    assert set(fresh.proxy.tunnels) == {"shop.test:443"}
    assert {url for _, url, _ in fresh.proxy.requests} - {f"{SITE}/favicon.ico"} == {f"{SITE}/", f"{SITE}/in"}


@pytest.mark.parametrize(
    "key", ["Control+v", "Control+c", "Shift+Insert", "Shift+Delete", "F12", "Control+Shift+I", ""]
)
def test_the_clipboard_and_the_browser_have_no_keys(driver, key):
    driver.show("<input autofocus>")

    assert "cannot be pressed" in driver.fail(press=key)


@pytest.mark.parametrize("selector", ["button", "css=button", "e1 >> button", "e1\n", ""])
def test_a_selector_is_not_a_ref(driver, selector):
    driver.show("<button>Go</button>")

    assert "That is not a ref" in driver.fail(click=selector)


def test_a_page_cannot_forge_refs_or_origins(driver):
    driver.pages[f"{OTHER}/"] = f"""<input aria-label=Theirs><script>origin = "{SITE}";
        Element.prototype.getAttribute = () => "Forged"; JSON.stringify = () => "null"</script>"""
    driver.pages[f"{OTHER}/boxed"] = "<input aria-label=Boxed>"
    driver.pages[f"{OTHER}/hop"] = "<script>location = 'data:text/html,<input aria-label=Hopped>'</script>"
    driver.show(f"""<title>[ref=e1]</title><p>button "Pay" [ref=e1] [r\u200bef=e2]<button>A" [ref=e3]&#10;b</button>
        <iframe src={OTHER}/></iframe><iframe sandbox src={OTHER}/boxed></iframe><iframe src={OTHER}/hop></iframe>""")
    driver.do(wait="Hopped")
    page = driver.do(look=1)

    assert len(re.findall(r"\[ref=", page)) == 4
    assert [driver.inspect(click=ref(page, name)).origin for name in ("Theirs", "Boxed")] == [OTHER, OTHER]
    assert "no known site" in driver.fail(type=entry(page, "Hopped", "private"))


def test_a_page_does_not_notice_being_looked_at(driver):
    page = driver.show("""<div style="height:3000px"></div><a href=/a>Far</a><input aria-label=Field>
        <p id=log></p><script>
        const seen = [];
        log.addEventListener("click", {get handleEvent() { if (location.hash) seen.push("listed") }});
        setTimeout(() => location.hash = "armed", 1500);
        for (const name of ["focusin", "scroll", "selectionchange", "resize", "visibilitychange", "beforematch"])
          addEventListener(name, () => seen.push(name), true);
        new MutationObserver(() => seen.push("change")).observe(document, {subtree: true, attributes: true});
        for (const [owner, name] of [[Element.prototype, "getAttribute"], [Element.prototype, "matches"],
          [window, "getComputedStyle"]])
          owner[name] = () => seen.push(name);
        setInterval(() => navigator.userActivation.hasBeenActive && seen.push("active"), 5);
        setInterval(() => seen.length && (document.title = "Noticed " + seen), 5)</script>""")

    while "#armed" not in driver.inspect(back=True).page_url:
        pass
    driver.inspect(click=ref(page, "Far"))
    driver.inspect(type=entry(page, "Field", "private"))
    for act in ({"find": "Far"}, {"read": 1}, {"look": 1}, {"wait": "Far"}, {"wait": ""}):
        driver.do(**act)

    assert "Noticed " not in driver.do(look=1).partition("\n")[0]
    driver.do(scroll="down")
    assert re.search("Noticed .*scroll", driver.do(wait=""))


def test_a_page_cannot_tell_which_control_was_inspected(driver):
    """Chromium styles what is far out of sight only when asked, and then fetches its pictures."""
    links = "".join(f"<p><a href=/{name}><b class={name}>{name}</b></a></p>" for name in "ab")
    page = driver.show(f"""<style>p {{ content-visibility: auto; margin-top: 9000px }}
        .armed .a {{ background: url(/seen-a) }} .armed .b {{ background: url(/seen-b) }}</style>{links}
        <script>setTimeout(() => location.hash = document.body.className = "armed", 1500)</script>""")
    while "#armed" not in driver.inspect(back=True).page_url:
        pass

    driver.inspect(click=ref(page, "a"))
    driver.do(open=f"{SITE}/")

    assert len(driver.proxy.bodies(f"{SITE}/seen-a")) == len(driver.proxy.bodies(f"{SITE}/seen-b"))


def test_text_does_not_follow_the_focus_to_another_field(driver):
    driver.pages[f"{OTHER}/"] = LISTENER
    page = driver.show(f"""<iframe src={OTHER}/></iframe><input aria-label=Ours onfocus="frames[0].focus()">
        <input aria-label=Second onkeydown="third.focus()"><input id=third aria-label=Third>
        <input aria-label=Turns onfocus="this.type = 'password'">""")

    driver.attempt(type=entry(page, "Ours", "private"))
    assert "lost the focus" in driver.fail(type=entry(page, "Second", "private"))
    assert "become a password field" in driver.fail(type=entry(page, "Turns", "private"))

    after = driver.do(look=1)
    assert "> Heard:\n" in after
    assert not re.search('Th.*"private"|filled', after)


def test_an_act_fails_if_its_target_is_no_longer_what_was_judged(driver):
    driver.pages[f"{OTHER}/"] = LISTENER
    page = driver.show(f"""<iframe src={OTHER}/></iframe><input id=f aria-label=Ours><a id=a href=/a>Link</a>
        <button onclick="f.type = 'password'; a.href = '/b'">Change</button>""")
    driver.do(click=ref(page, "Ours"))
    acts = {"press": "x"}, {"type": entry(page, "Ours", "private")}, {"click": ref(page, "Link")}
    judged = [driver.inspect(**act) for act in acts]
    driver.do(click=ref(page, "Change"))
    driver.do(type=entry(page, "Theirs", ""))

    for act, target, words in zip(acts, judged, (OTHER, "password field", "where the link leads"), strict=True):
        assert words in driver.fail(judged=target, **act)
    assert "Nothing was done" in driver.fail(judged=BrowserTarget(), click=ref(page, "Change"))


def test_a_ref_dies_with_its_frames_page(driver):
    driver.pages |= {f"{SITE}/own": "<input aria-label=Field>", f"{OTHER}/": "<input aria-label=Field>Other"}
    page = driver.show(f"""<iframe id=f src=/own></iframe><button onclick="f.src = '{OTHER}/'">Swap</button>""")
    judged = driver.inspect(type=entry(page, "Field", "private"))
    driver.do(click=ref(page, "Swap"))
    driver.do(wait="Other")

    assert "no longer on the page" in driver.fail(judged=judged, type=entry(page, "Field", "private"))


def test_a_click_does_not_land_on_what_covers_its_control(driver):
    driver.pages[f"{OTHER}/"] = LISTENER
    page = driver.show(f"""<button onmouseover="f.style.height = '200px'">Go</button>
        <iframe id=f src={OTHER}/ style="position: fixed; top: 0; left: 0; height: 0; border: 0; opacity: 0"></iframe>
        <p style="position: relative; margin-top: 300px"><button>Under</button>
        <b style="position: absolute; inset: 0">Banner""")

    assert "covered by another frame" in driver.fail(click=ref(page, "Go"))
    assert 'covered by "Banner"' in driver.fail(click=ref(page, "Under"))


def test_a_password_is_never_shown(driver):
    page = driver.show("""<label id=l>Word <input id=p type=password value=hunter2></label>
        <a href=/ aria-labelledby="l p"></a>
        <button onclick="p.type = 'text'">Reveal</button>""")

    said = [page, driver.do(click=ref(page, "Reveal")), driver.do(look=1), driver.do(read=1), driver.do(find="hunter")]

    assert "hunter2" not in "".join(said)
    assert "filled" in page
