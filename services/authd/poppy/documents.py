"""The shapes of the documents that a company publishes. Unknown fields are ignored, so that later versions can add."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

MAX_SERVICES = 20
_MAX_SCOPES = 200

ScopeName = Annotated[str, Field(pattern=r"^[!#-\[\]-~]{1,200}$")]
Version = Annotated[str, Field(pattern=r"^[0-9]{1,4}\.[0-9]{1,4}$")]


class _Document(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Versions(_Document):
    """All that poppy.json is sure to hold in every version."""

    protocol_version: Version
    supported_versions: dict[str, str] = {}


class Organization(_Document):
    name: str = Field(min_length=1)
    domain: str


class Hint(_Document):
    changes: str
    personal_data: bool


class Auth(_Document):
    issuer: str = ""
    disabled: bool = False
    scopes: dict[ScopeName, str] = Field(default={}, max_length=_MAX_SCOPES)
    scope_hints: dict[ScopeName, Hint] = Field(default={}, max_length=_MAX_SCOPES)


class Service(_Document):
    type: str = ""
    url: str = ""
    endpoint: str = ""


class Agent(_Document):
    protocols: list[Service] = Field(max_length=MAX_SERVICES)


class Poppy(Versions):
    organization: Organization
    auth: Auth = Auth()
    agent: Agent | None = None
    apis: list[Service] | None = Field(default=None, max_length=MAX_SERVICES)
    web: dict[str, object] | None = None
    tasks: Service | None = None
    extensions: dict[str, object] = {}


class ResourceMetadata(_Document):
    """RFC 9728."""

    resource: str
    authorization_servers: list[str] = []
    scopes_supported: list[ScopeName] = Field(default=[], max_length=_MAX_SCOPES)


class ServerMetadata(_Document):
    """RFC 8414."""

    issuer: str
    protected_resources: list[str]
    token_endpoint: str
    revocation_endpoint: str
    grant_types_supported: list[str]
    authorization_endpoint: str = ""
    device_authorization_endpoint: str = ""
    pushed_authorization_request_endpoint: str = ""
    require_pushed_authorization_requests: bool = False
    dpop_signing_alg_values_supported: list[str] = []
    scopes_supported: list[ScopeName] = Field(default=[], max_length=_MAX_SCOPES)
