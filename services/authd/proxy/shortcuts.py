"""Spares mitmproxy work that it would repeat for each request. None of this changes what is sent or judged."""

from types import SimpleNamespace
from typing import Any, cast

from mitmproxy import http
from mitmproxy.options import Options
from mitmproxy.proxy.layer import Layer
from mitmproxy.proxy.layers.http import HttpLayer


def values_of_header(headers: http.Headers, name: str | bytes) -> list[str]:
    wanted = (name.encode(errors="surrogateescape") if isinstance(name, str) else name).lower()
    return [value.decode(errors="surrogateescape") for key, value in headers.fields if key.lower() == wanted]


def header_or(headers: http.Headers, name: str | bytes, default: Any = None) -> Any:
    return ", ".join(values) if (values := values_of_header(headers, name)) else default


def install_shortcuts() -> None:
    headers, message = cast(Any, http.Headers), cast(Any, http.MessageData)
    # A request looks up many headers, and mitmproxy raises and catches an error for each that is absent.
    headers.get_all, headers.get = values_of_header, header_or
    headers.__contains__ = lambda self, name: bool(values_of_header(self, name))
    # A debugging aid, which checks the type of each field of each message that mitmproxy's own parser has made.
    message.__post_init__ = lambda self: None


def frozen(options: Options) -> Options:
    """mitmproxy copies an option each time that it is read."""
    return cast(Options, SimpleNamespace(**{name: option.current() for name, option in options.items()}))


def inside_of_tunnel(outer: HttpLayer) -> Layer | None:
    """Once CONNECT is answered and nothing waits, the layers around a tunnel only hand its bytes on."""
    if len(outer.streams) != 1 or len(outer.connections) != 1 or outer.command_sources:
        return None
    (stream,) = outer.streams.values()
    is_open = stream._handle_event == stream.passthrough and not stream._paused_event_queue
    return stream.child_layer if is_open and stream.flow.request.method == "CONNECT" else None
