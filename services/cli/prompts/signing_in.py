"""Takes the owner through an OAuth sign-in. The tokens go from the provider to authd, and never pass through here."""

import os
import queue
import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import grpc

from housekey.cli.gateway import Gateway
from housekey.cli.output import has_terminal, note, read_secret
from housekey.cli.prompts.asking import read_line
from housekey.common.errors import HousekeyError, StateError
from housekey.common.rpc.clients import field_of
from housekey.v1 import connections_pb2 as pb
from housekey.v1.policy_pb2 import OAuthProvider

_WAIT_SECONDS = 900
_CALL_SECONDS = 150


def sign_in(
    gateway: Gateway, oauth: OAuthProvider, request: pb.BeginAuthorizationRequest, device: bool, port: int
) -> pb.Connection:
    if oauth.warning:
        note(oauth.warning.strip(), "yellow")
    if device:
        begun = _begin(gateway, oauth, request)
        note(f"Open {begun.url} on any device, and enter the code {begun.user_code}", "")
        done = gateway.connections.FinishAuthorization(pb.FinishAuthorizationRequest(id=begun.id), _WAIT_SECONDS + 60)
    else:
        with _redirects(port) as (request.redirect_uri, arrivals):
            done = _await_redirect(gateway, _begin(gateway, oauth, request), arrivals)
    if done.HasField("replaced"):
        note(done.replaced.text, "yellow")
    if done.missing_scopes:
        note(f"These were not granted, so some actions may fail: {', '.join(done.missing_scopes)}", "yellow")
    for problem in done.problems:
        note(problem, "yellow")
    if done.others:
        note(f"Also connected: {', '.join(each.connector for each in done.others)}.", "")
    for replaced in done.others_replaced:
        note(replaced.text, "yellow")
    if done.will_expire:
        note("The provider gave no way to renew this token, so you must connect again when it expires.", "yellow")
    return done.connection


def _begin(gateway: Gateway, oauth: OAuthProvider, request: pb.BeginAuthorizationRequest) -> Any:
    try:
        begun = gateway.connections.BeginAuthorization(request, _CALL_SECONDS)
        if begun.scopes:
            note(f"Asking for: {', '.join(begun.scopes)}")
        return begun
    except grpc.RpcError as error:
        if field_of(error) != "client_id":
            raise
        note(oauth.setup.strip() or "Create an OAuth client at the service, with a redirect to http://127.0.0.1/.", "")
        if not has_terminal():
            raise
    request.client_id = read_line("Client id: ")
    request.client_secret = read_secret(False, "Client secret (Enter if it has none)", "")
    return gateway.connections.BeginAuthorization(request, _CALL_SECONDS)


def _await_redirect(gateway: Gateway, begun: pb.BeginAuthorizationResponse, arrivals: queue.SimpleQueue[str]) -> Any:
    note(f"Sign in at:\n\n{begun.url}\n", "")
    note("If that browser is on another machine, it ends at a page that does not load. Paste that page's address here.")
    # With no screen, `webbrowser` would start a text browser in this terminal.
    if has_terminal() and (sys.platform == "darwin" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)):
        threading.Thread(target=webbrowser.open, args=(begun.url,), daemon=True).start()
    threading.Thread(target=_read_pasted, args=(arrivals,), daemon=True).start()
    while True:
        try:
            finish = pb.FinishAuthorizationRequest(id=begun.id, redirect_url=arrivals.get(timeout=_WAIT_SECONDS))
            return gateway.connections.FinishAuthorization(finish, _CALL_SECONDS)
        except queue.Empty:
            raise StateError("The sign-in was not finished within 15 minutes.") from None
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.INVALID_ARGUMENT:
                raise
            note(str(error.details()), "yellow")


def _read_pasted(arrivals: queue.SimpleQueue[str]) -> None:
    # Unbuffered, since Python cannot exit cleanly while a thread holds the lock of `sys.stdin`.
    with open(0, "rb", buffering=0, closefd=False) as pasted:
        for line in pasted:
            if line.strip():
                arrivals.put(line.decode(errors="replace"))


@contextmanager
def _redirects(port: int) -> Iterator[tuple[str, queue.SimpleQueue[str]]]:
    arrivals: queue.SimpleQueue[str] = queue.SimpleQueue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response(200 if "state=" in self.path else 404)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            if "state=" in self.path:
                self.wfile.write(b"You can close this page, and go back to the terminal.\n")
                arrivals.put(self.path)

        def log_message(self, *_: Any) -> None:
            """The request holds the code."""

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise HousekeyError(f"Port {port} cannot be used ({error.strerror}); choose another with --port.") from None
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}/", arrivals
    finally:
        server.shutdown()
        server.server_close()
