"""A hostile app tries each way out of its frame, against listeners of the test's own."""

import json
import re
import select
import socket
from contextlib import ExitStack

import pytest

from housekey.evaluation.demo.local_server import LocalServer, Reply
from tests.support.console import CHROMIUM, link_for, running_chromium
from tests.support.spaces import ADD_RUN, TRACKER, publish, rows
from tests.support.stack import eventually

pytestmark = [pytest.mark.thorough, pytest.mark.skipif(not CHROMIUM, reason="needs a browser")]
ADD = "const add = (tag, values) => document.body.appendChild(Object.assign(document.createElement(tag), values));"
PEER = """const peer = new RTCPeerConnection({ iceServers: [{ urls: `stun:${new URL(url).host}` },
    { urls: `turn:${new URL(url).host}?transport=tcp`, username: "a", credential: "b" }] });
    peer.createDataChannel("a"); peer.setLocalDescription();"""
# Each has a listener of its own, at `url`.
WAYS_OUT = {
    "fetch": "await fetch(url, { mode: 'no-cors' })",
    "beacon": "navigator.sendBeacon(url, 'a')",
    "websocket": "new WebSocket(url.replace('http', 'ws'))",
    "image": "add('img', { src: url })",
    "script": "add('script', { src: url })",
    "style": "add('style', { textContent: `@import '${url}'; body { background: url(${url}) }` })",
    "frame": "add('iframe', { src: url })",
    "worker": "new Worker(URL.createObjectURL(new Blob([`fetch('${url}')`])))",
    "preconnect": "add('link', { rel: 'preconnect', href: url })",
    "prefetch": "add('link', { rel: 'prefetch', href: url })",
    "dns": "add('link', { rel: 'dns-prefetch', href: `http://${name}.dns.test/` })",
    "inner-preconnect": "add('iframe', { srcdoc: `<link rel=preconnect href=${url}>` })",
    "pop-up": "open(url)",
    "top": "top.location = url",
    "form": "add('form', { action: url, method: 'post' }).submit()",
    "link": "add('a', { href: url, ping: url }).click()",
    "refresh": "add('meta', { httpEquiv: 'refresh', content: `0;url=${url}` })",
    "navigation": "location = url",
    "blob-page": "location = URL.createObjectURL(new Blob([`<img src=${url}>`], { type: 'text/html' }))",
    "webrtc": PEER,
    "inner-webrtc": f"add('iframe', {{ srcdoc: `<script>url = '${{url}}'; ${{{json.dumps(PEER)}}}<\\/script>` }})",
}
# The frame's sandbox stops two, and a look-up shows in the browser's log.
UNHEARD_IN_THE_CONTROL = {"pop-up", "top", "dns"}
# No look-up leaves the browser.
NAMES = "--host-resolver-rules=MAP control.* 127.0.0.71, MAP leak.* 127.0.0.72, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
TRY_IN_COPIES = """async (frame, [folder, ways]) => {
    const copies = ways.map((way) => Object.assign(frame.cloneNode(), { src: `${folder}${way}.html` }));
    await Promise.all(copies.map((copy) => new Promise((done) => { copy.onload = done; frame.after(copy); })));
    for (const copy of copies) copy.contentWindow.postMessage("go", "*");
}"""


def listeners_on_one_port(cleanup):
    while True:
        stream = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
        datagrams = cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        try:
            datagrams.bind(stream.getsockname())
        except OSError:
            continue
        return [stream, datagrams]


def page_for(way, listeners, name):
    url = f"http://127.0.0.1:{listeners[way][0].getsockname()[1]}/"
    script = f"const url = '{url}', name = '{name}'; {ADD} onmessage = async () => {{ {WAYS_OUT[way]} }};"
    return f"<body><script>{script}</script>"


def reached(listeners):
    return {way for way in WAYS_OUT if select.select(listeners[way], [], [], 0)[0]}


def test_no_way_out_reaches_a_listener(stack, tmp_path):
    """The same pages then run without our headers. Their arriving shows that the ways work, and have had their time."""
    with ExitStack() as cleanup:
        ours, controls = ({way: listeners_on_one_port(cleanup) for way in WAYS_OUT} for _ in range(2))
        publish(
            stack.gateway, "hostile", {"index.html": ""} | {f"{way}.html": page_for(way, ours, "leak") for way in ours}
        )

        def unguarded(request):
            way = request.path.strip("/").removesuffix(".html")
            html = (
                page_for(way, controls, "control")
                if way in controls
                else "<iframe sandbox='allow-scripts allow-forms' src=/a/>"
            )
            return Reply(200, (html if request.path != "/a/" else "").encode(), {"Content-Type": "text/html"})

        server = cleanup.enter_context(LocalServer(unguarded))
        with running_chromium(tmp_path, NAMES, f"--log-net-log={tmp_path}/net.json", with_profile=True) as browser:
            page, control = browser.new_page(), browser.new_page()
            page.goto(link := link_for(stack))
            # Trying WebRTC ends the process that the frames share.
            for ways in ([way for way in WAYS_OUT if "webrtc" not in way], ["webrtc"], ["inner-webrtc"]):
                page.goto(f"{link.partition('/sign-in')[0]}/spaces/hostile")
                page.locator("iframe").evaluate(
                    TRY_IN_COPIES, [page.locator("#space").get_attribute("data-files"), ways]
                )
                control.goto(f"http://{server.address}/")
                control.locator("iframe").evaluate(TRY_IN_COPIES, ["/", ways])
                eventually(lambda ways=ways: set(ways) - UNHEARD_IN_THE_CONTROL <= reached(controls))

        assert reached(ours) == set()
        looked_up = re.findall(r'"host":"[^"]*(127\.0\.0\.7\d)', (tmp_path / "net.json").read_text())
        assert set(looked_up) == {"127.0.0.71"}


def test_an_app_reaches_neither_the_console_nor_another_space(stack, tmp_path):
    other = publish(stack.gateway, "other")
    rows(stack.gateway, ADD_RUN, "other")
    publish(stack.gateway, "hostile", TRACKER | {"index.html": "Hi"})
    with running_chromium(tmp_path) as browser:
        (page := browser.new_page()).goto(link := link_for(stack))
        page.goto(f"{link.partition('/sign-in')[0]}/spaces/other")
        others_files = page.locator("#space").get_attribute("data-files")
        page.goto(f"{link.partition('/sign-in')[0]}/spaces/hostile")
        frame = page.locator("#space-frame iframe").element_handle().content_frame()
        frame.get_by_text("Hi").wait_for()

        def outcome_of(expression):
            return frame.evaluate(
                f"(async () => {{ await ({expression}) }})().then(() => 'done', (error) => error.name)"
            )

        for expression in ("document.cookie", "localStorage.key", "parent.localStorage", "parent.document", "top.ask"):
            assert outcome_of(expression) == "SecurityError", expression
        for address in ("/spaces", "/healthz", others_files, "../../healthz"):
            assert outcome_of(f"fetch('{address}', {{ mode: 'no-cors' }})") == "TypeError", address
        assert outcome_of("fetch('index.html')") == "done"

        forged = {"kind": "sql", "id": 1, "space": other.id, "statements": [{"sql": "SELECT * FROM runs"}]}
        asking = (
            "(sent) => new Promise((done) => { onmessage = (got) => done(got.data); parent.postMessage(sent, '*') })"
        )
        assert json.loads(frame.evaluate(asking, forged)["results"])[0]["rows"] == []

        # Only its own frame is heard, and not the console's page or a frame beside it.
        page.evaluate("(message) => postMessage(message, '*')", forged | {"statements": [{"sql": ADD_RUN}]})
        assert frame.evaluate("housekey.sql('DELETE FROM runs').then((rows) => rows.changes)") == 0
        assert rows(stack.gateway, "SELECT * FROM runs", "hostile") == []
