"""The `check` part of a connector file: the request with which a credential is tried."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from housekey.common.validation import Section

Path = Annotated[str, Field(pattern=r"^/[!-~]*$", max_length=1000)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$", max_length=1000)]


class Check(Section):
    path: Path
    # For a file that is based on this one and names other hosts.
    own_server_path: Path | None = None
    method: Literal["GET", "POST", "PROPFIND"] = "GET"
    headers: dict[HeaderName, HeaderValue] = Field(default_factory=dict)
    body: str = ""
    account: Annotated[
        tuple[str, ...], BeforeValidator(lambda value: value.split() if isinstance(value, str) else value)
    ] = ()
    conclusive: bool = True
