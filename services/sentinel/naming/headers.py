"""The headers that an approval shows and is bound to: all but those that clients add by themselves, or make anew."""

import re

_INCIDENTAL = re.compile(
    rb"""host | content-(length|type)  # these have fields of their own, or are in the body's digest
    | (proxy-)?connection | keep-alive | transfer-encoding | te | expect | priority | cache-control | pragma | dnt
    | user-agent | accept(-(encoding|language|charset))? | origin | referer | upgrade(-insecure-requests)?
    | sec-(fetch-\w+|ch-ua[\w-]*|websocket-(key|version|extensions)) | grpc-(timeout|accept-encoding) | git-protocol
    | date | (x-)?(\w+-)?(client-)?(request|correlation|trace)-id | (x-)?idempotency-key | mcp-session-id
    | trace(parent|state) | baggage | sentry-trace | x-b3-\w+ | x-cloud-trace-context | x-goog-api-client
    | x-stainless-[\w-]+ | amz-sdk-(invocation-id|request) | x-amz-(date|content-sha256|user-agent)""",
    re.X,
)
# A longer value is no date or id, and could carry much that the owner did not see.
_MAX_INCIDENTAL_BYTES = 512
# authd refuses a stranger's credential on a connected host, and a signature changes with each try.
_CREDENTIALS = (b"authorization", b"proxy-authorization", b"x-amz-security-token")
# It changes with each attempt, and an approval must outlast it.
_PLACEHOLDER = re.compile(rb"hk_ph_[0-9a-f]{32}")


def qualifying_headers(lines: bytes) -> list[str]:
    """In order of name. A name's values keep their order, since servers take the first or the last."""
    found = []
    for line in lines.split(b"\r\n"):
        name, _, value = line.partition(b":")
        # Gateways such as CGI make no difference between the two.
        name = name.strip().lower().replace(b"_", b"-")
        is_incidental = len(line) <= _MAX_INCIDENTAL_BYTES and _INCIDENTAL.fullmatch(name)
        if name and not is_incidental and name not in _CREDENTIALS:
            found.append((name, _PLACEHOLDER.sub(b"hk_ph", value.strip())))
    found.sort(key=lambda header: header[0])
    # Escaped, so that no two values read the same.
    return [b": ".join(header).decode("latin-1").encode("unicode_escape").decode() for header in found]
