"""The headers that change what a request means. The rest may differ when a client sends the same request again."""

import re

_QUALIFYING = re.compile(
    rb"""content-(?!length$|type$).+  # the type has a field of its own
    | .*(method|override).* | x-(original|rewrite)-url
    | destination | overwrite | depth | soapaction | grpc-encoding | dropbox-api-.+
    | x-amz-(?!(date|content-sha256|security-token|user-agent)$).+  # but for those that each try makes anew
    | x-goog-(upload-.+|acl|copy-source) | x-upload-content-type""",
    re.X,
)


def qualifying_headers(lines: bytes) -> list[str]:
    """In order of name. A name's values keep their order, since servers take the first or the last."""
    found = []
    for line in lines.split(b"\r\n"):
        name, _, value = line.partition(b":")
        # Gateways such as CGI make no difference between the two.
        name = name.strip().lower().replace(b"_", b"-")
        if len(name) <= 100 and _QUALIFYING.fullmatch(name):
            found.append((name, value.strip()))
    found.sort(key=lambda header: header[0])
    # Escaped, so that no two values read the same.
    return [b": ".join(header).decode("latin-1").encode("unicode_escape").decode() for header in found]
