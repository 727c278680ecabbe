"""The least that a credential proxy can do, as an addon for stock mitmdump."""

import os

from mitmproxy import http

PLACEHOLDER, TOKEN = os.environ["PLACEHOLDER"], os.environ["TOKEN"]


def requestheaders(flow: http.HTTPFlow) -> None:
    headers = flow.request.headers
    headers["Authorization"] = headers.get("Authorization", "").replace(PLACEHOLDER, TOKEN)
