"""The browser's driver in its real sandbox, behind a proxy that serves made-up sites and connects to nothing."""

import asyncio
import json
import re
import shutil
import socket
import ssl
import threading
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from mitmproxy import certs

from housekey.agent.browser.process import started_browser
from housekey.agent.sandboxes.launch import Sandboxes
from housekey.common.home import Home
from housekey.common.settings import Sandbox
from housekey.v1.browser_pb2 import BrowserAct, DriverRequest

SITE, OTHER = "https://shop.test", "https://other.test"
# Its certificate is from another authority.
STRANGER = "stranger.test"
PEM = serialization.Encoding.PEM


@dataclass
class Reply:
    # Text, bytes or an iterator of bytes.
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    # It is not sent until this is set.
    release: threading.Event | None = None


def refusal(detail, next_step):
    body = json.dumps({"detail": detail, "next_step": next_step})
    return Reply(
        body, 403, {"Housekey-Verdict": "deny", "Housekey-Problem": quote(body), "Content-Type": "application/json"}
    )


class _Handler(BaseHTTPRequestHandler):
    protocol_version, origin, disable_nagle_algorithm = "HTTP/1.1", "", True

    def do_CONNECT(self):
        self.server.tunnels.append(self.path)
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.origin = "https://" + self.path.removesuffix(":443")
        self.request = self.server.context_for(self.path.partition(":")[0]).wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        url, body = self.origin + self.path, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, url, body))
        reply = self.server.pages.get(url.partition("?")[0], Reply("Not here", 404))
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if reply.release:
            reply.release.wait()
        content = reply.body.encode() if isinstance(reply.body, str) else reply.body
        length = {"Content-Length": len(content)} if isinstance(content, bytes) else {"Connection": "close"}
        self.send_response(reply.status)
        for name, value in {"Content-Type": "text/html; charset=utf-8", **length, **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        for piece in [content] if isinstance(content, bytes) else content:
            self.wfile.write(piece)

    do_POST = do_OPTIONS = do_GET

    def handle(self):
        with suppress(OSError):
            super().handle()
        self.request.close()

    def log_message(self, *arguments):
        pass


class Proxy(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.pages, self.requests, self.tunnels = {}, [], []
        self._folder, self._contexts, self._lock = folder, {}, threading.Lock()
        self._own, self._foreign = (certs.create_ca(name, name, 2048) for name in ("Own", "Foreign"))
        self.ca_certificate = self._own[1].public_bytes(PEM).decode()

    def context_for(self, host):
        with self._lock:
            if host not in self._contexts:
                key, authority = self._foreign if host == STRANGER else self._own
                leaf = certs.dummy_cert(key, authority, host, [x509.DNSName(host)])
                secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
                (file := self._folder / f"{host}.pem").write_bytes(secret + leaf.to_pem())
                self._contexts[host] = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
                self._contexts[host].load_cert_chain(file)
            return self._contexts[host]

    @contextmanager
    def serving(self, listener):
        self.socket.close()
        self.socket = socket.socket(fileno=socket.dup(listener))
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield
        finally:
            self.shutdown()
            self.socket.close()

    def bodies(self, url):
        return [body for _, each, body in self.requests if each == url]


class Driver:
    def __init__(self, runner, process, proxy, progress):
        self.run, self.process, self.proxy, self.progress = runner.run, process, proxy, progress
        self.pages, self.data = proxy.pages, b""

    def ask(self, **request):
        self.run(self.process.send(DriverRequest(**request)))
        pieces = []
        while (response := self.run(self.process.receive())).HasField("data"):
            pieces.append(response.data)
        self.data = b"".join(pieces)
        return response

    def inspect(self, **act):
        return self.ask(inspect=BrowserAct(**act)).target

    def attempt(self, judged=None, content=b"", **act):
        """Inspects first, as the agent service does, unless it is told what was judged."""
        if judged is None:
            if (inspected := self.ask(inspect=BrowserAct(**act))).HasField("result"):
                return inspected.result
            judged = inspected.target
        for start in range(0, len(content), 1 << 20):
            self.run(self.process.send(DriverRequest(data=content[start : start + (1 << 20)])))
        return self.ask(act=BrowserAct(**act), judged=judged).result

    def do(self, **act):
        result = self.attempt(**act)
        assert not result.failed, result.text
        return result.text

    def fail(self, **act):
        result = self.attempt(**act)
        assert result.failed, result.text
        return result.text

    def show(self, html):
        self.pages[f"{SITE}/"] = f"<!doctype html>{html}"
        return self.do(open=f"{SITE}/")


def ref(text, name):
    found = re.search(rf'"{re.escape(name)}" \[ref=(e\d+)\]', text)
    assert found, text
    return found[1]


def entry(text, name, words):
    return {"ref": ref(text, name), "text": words}


@contextmanager
def running_driver(folder, backend="bubblewrap", proxy=None, **settings):
    home, proxy, progress = Home(folder), proxy or Proxy(folder), []
    runtime, sandboxes = home.create_runtime(), Sandboxes(home, Sandbox(**settings), [])

    async def say(text):
        progress.append(text)

    with asyncio.Runner() as runner:
        cleanup, chosen = AsyncExitStack(), sandboxes.backends[backend]
        cleanup.callback(shutil.rmtree, runtime)
        try:
            assert runner.run(chosen.check())[0]
            starting = started_browser(sandboxes, chosen, proxy.ca_certificate, say)
            process = runner.run(cleanup.enter_async_context(starting))
            with proxy.serving(process.proxy_listener):
                yield Driver(runner, process, proxy, progress)
        finally:
            runner.run(cleanup.aclose())
