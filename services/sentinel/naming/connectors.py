"""The shape of a connector file."""

import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from housekey.common.validation import Section
from housekey.formats.secret_shapes import looks_secret
from housekey.sentinel.naming.check import Check
from housekey.sentinel.naming.oauth import OAuth
from housekey.sentinel.naming.routes import Route, spell_out

# Actions that Housekey names itself, with their risks.
BUILT_IN_ACTIONS = {
    "web.read": "read",
    "web.write": "write",
    "web.follow": "read",
    "web.research": "read",
    "package.fetch": "read",
    "model.infer": "read",
    "model.other": "write",
    "browser.read": "read",
    "browser.act": "read",
    "browser.enter": "read",
    "browser.visit": "read",
    "browser.sign_in": "draft",
    "browser.submit": "write",
    "browser.by_hand": "write",
    "feed.read": "read",
    "feed.post": "draft",
    "file.read": "read",
    "file.send": "draft",
    "goal.read": "read",
    "goal.write": "draft",
    "idea.read": "read",
    "idea.propose": "draft",
    "note.read": "read",
    "note.write": "draft",
    "routine.read": "read",
    "routine.edit": "write",
    "routine.remove": "write",
    "routine.step": "critical",
    "memory.read": "read",
    "memory.write": "draft",
    "memory.correct": "draft",
    "memory.forget": "draft",
    "routine.create": "write",
    "run.delegate": "read",
    "skill.propose": "draft",
    "connector.add": "critical",
    "space.read": "read",
    "space.write": "draft",
    "space.drop": "critical",
    "company.read": "read",
    "company.write": "write",
    "company.message": "write",
    "company.tool": "write",
    "company.operation": "critical",
}
RISKS = ("read", "draft", "write", "critical")
FIELD = re.compile(r"\{([^{}]*)\}")
_RESERVED = {name.partition(".")[0] for name in BUILT_IN_ACTIONS}
_SELECTOR = re.compile(
    r"(path|query|form|json|param|graphql|mcp):\S+|mail:(recipients|subject)|git:(effect|refs)|header:x-amz-target"
    r"|draft:author|body:(keys|text)"
)
_MCP_KEYS = ("name", "mcp", "money", "description", "setup", "labels", "paths")
# These would change how the sandbox runs, or where its traffic goes.
_SANDBOX_VARIABLES = re.compile(r"PATH|HOME|USER|LANG|TERM|(LD_|PYTHON|HOUSEKEY_|SSL_).*|.*_PROXY", re.I)


def as_list(value: object) -> object:
    """People write one value where a list is due, and leave a key empty."""
    return () if value is None else [value] if isinstance(value, str | int) else value


def as_word(value: object) -> object:
    return re.sub(r"[\s_]+", "-", value.strip().lower()) if isinstance(value, str) else value


def _name(text: str) -> str:
    name = text.strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.-]{0,99}", name):
        raise ValueError(f"{text!r} should hold only letters, digits, dots, hyphens and underscores")
    if name.partition(".")[0] in _RESERVED:
        raise ValueError(f"{name.partition('.')[0]!r} is reserved for Housekey's own actions")
    return name


def _host(text: str) -> str:
    written = re.fullmatch(r"(?:https://)?(\*\.)?([\w-]+(?:\.[\w-]+)*)\.?(?::(\d{1,5}))?/?", text.strip().lower())
    if not written or (written[1] and "." not in written[2]):
        raise ValueError(f"{text!r} should be a host, like api.example.com, *.example.com or example.com:8443")
    port = f":{int(written[3])}" if written[3] and int(written[3]) != 443 else ""
    return (written[1] or "") + written[2].encode("idna").decode() + port


def _place(text: str) -> str:
    kind, _, name = (part.strip() for part in text.partition(":"))
    kind = kind.lower()
    if (kind, name) == ("path", ""):
        return kind
    if kind not in ("header", "query", "message") or not re.fullmatch(r"[\w.\[\]-]+", name):
        raise ValueError(f"{text!r} should be header:NAME, query:NAME, message:NAME or path")
    return f"{kind}:{name.lower() if kind == 'header' else name}"


def _variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text.strip()) or _SANDBOX_VARIABLES.fullmatch(text.strip()):
        raise ValueError(f"{text!r} cannot be the name of a variable in the sandbox")
    return text.strip()


def variable_for(name: str) -> str:
    return re.sub(r"\W", "_", name).upper() + "_TOKEN"


def _mcp_url(text: str) -> str:
    if not (written := re.fullmatch(r"(?i:https)://([^/?#@*]+)([/?][!-\"$-~]{0,2000})?", text.strip())):
        raise ValueError("should be an HTTPS URL with no password, like https://mcp.example.com/mcp")
    if looks_secret(text) or re.search(r"(?i)(token|secret|key|passw\w{0,20})=", text):
        raise ValueError("the URL seems to hold a secret, which would enter the sandbox; give it as a token")
    return f"https://{_host(written[1])}{written[2] or ''}"


def _route(text: str) -> str:
    for each in spell_out(text):
        Route.parse(each)
    return text


def _prefix(text: str) -> str:
    if not re.fullmatch(r"(/[\w.-]+)+/?", text.strip()):
        raise ValueError(f"{text!r} should be the start of a path, like /api/v3")
    return text.strip().rstrip("/")


def _target(text: str) -> str:
    return text if "{" in text else f"{{{text.strip()}}}"


Hosts = Annotated[tuple[Annotated[str, AfterValidator(_host)], ...], BeforeValidator(as_list)]


Places = Annotated[tuple[Annotated[str, AfterValidator(_place)], ...], BeforeValidator(as_list)]
Prefixes = Annotated[tuple[Annotated[str, AfterValidator(_prefix)], ...], BeforeValidator(as_list)]
Consequence = Literal[
    "", "caldav-event", "google-event", "outlook-event", "gmail-draft", "mailbox-draft", "outlook-draft"
]
Variable = Annotated[str, AfterValidator(_variable)]
Signer = Annotated[Literal["dpop", "web-bot-auth", "aws-sigv4"], BeforeValidator(as_word)]


class Credential(Section):
    env: Variable
    places: Places = Field(("header:authorization",), min_length=1)
    rejected_when: dict[str, str] = Field(default_factory=dict)


class ActionSpec(Section):
    name: Annotated[str, AfterValidator(_name)]
    match: Annotated[tuple[Annotated[str, AfterValidator(_route)], ...], BeforeValidator(as_list)] = Field(min_length=1)
    risk: Annotated[Literal["read", "draft", "write", "critical"], BeforeValidator(as_word)]
    host: str = ""
    hand_off: bool = False
    catch_all: bool = False
    websocket: bool = False
    graphql: str = ""
    mcp: str = ""
    when: dict[str, str] = Field(default_factory=dict)
    mail: str = ""
    consequence: Annotated[Consequence, BeforeValidator(as_word)] = ""
    targets: Annotated[tuple[Annotated[str, AfterValidator(_target)], ...], BeforeValidator(as_list)] = ()
    summary: str = ""

    @cached_property
    def routes(self) -> list[Route]:
        return [Route.parse(each) for written in self.match for each in spell_out(written)]

    def capture(self, method: str, path: str) -> dict[str, str] | None:
        """As `Route.match`, for the first route that fits."""
        return next((found for route in self.routes if (found := route.match(method, path)) is not None), None)

    @cached_property
    def selectors(self) -> list[str]:
        fields = [field for template in (*self.targets, self.summary) for field in FIELD.findall(template)]
        return [*self.when, *(field for field in fields if field != "targets")]

    @cached_property
    def is_push(self) -> bool:
        return any(each.startswith("git:") for each in self.selectors)

    @cached_property
    def reads_body(self) -> bool:
        from_body = any(not selector.startswith(("path:", "query:", "header:")) for selector in self.selectors)
        return from_body or bool(self.graphql or self.mcp or self.mail)

    @model_validator(mode="after")
    def _check_selectors(self) -> Self:
        if self.mail and not re.fullmatch(r"body|json:\S+|graph(:\w+)?", self.mail):
            raise ValueError("mail should be body, json:FIELD for a message in base64, graph or graph:FIELD")
        if self.consequence and self.risk not in ("write", "critical"):
            raise ValueError("consequence needs the risk write or critical")
        if self.graphql and not re.fullmatch(r"(query|mutation|subscription)( \S+)?", self.graphql):
            raise ValueError("graphql should be an operation type and a field, like 'mutation createIssue'")
        if any("{targets}" in target for target in self.targets):
            raise ValueError("only a summary may hold {targets}")
        for selector in self.selectors:
            source, _, key = selector.partition(":")
            if not _SELECTOR.fullmatch(selector):
                raise ValueError(f"{selector!r} is not a selector, like json:to, query:id or path:name")
            if source == "path" and any(key not in route.names for route in self.routes):
                raise ValueError(f"{selector!r} needs {{{key}}} in match")
            if source in ("graphql", "mcp", "mail") and not getattr(self, source):
                raise ValueError(f"{selector!r} needs the key {source}")
        return self


class Connector(Section):
    name: Annotated[str, AfterValidator(_name)]
    based_on: str = ""
    description: str = ""
    mcp: str = ""
    money: bool = False
    hosts: Hosts = Field(min_length=1)
    public_hosts: Hosts = ()
    paths: Prefixes = ()
    prefixes: Prefixes = ()
    encoded_slashes: bool = False
    credential: Credential
    setup: str = ""
    skill: str = ""
    oauth: OAuth | None = None
    signer: Annotated[tuple[Signer, ...], BeforeValidator(as_list)] = ()
    variables: dict[Variable, Annotated[str, Field(pattern=r"^[^\x00-\x1f]*$", max_length=1000)]] = Field(
        default_factory=dict
    )
    check: Check | None = None
    holds_mail: bool = False
    labels: Annotated[
        tuple[Annotated[Literal["private", "untrusted"], BeforeValidator(as_word)], ...], BeforeValidator(as_list)
    ] = ("private", "untrusted")
    actions: Annotated[tuple[ActionSpec, ...], BeforeValidator(as_list)] = ()

    @model_validator(mode="before")
    @classmethod
    def _fill_in_for_mcp(cls, keys: Any) -> Any:
        if not (isinstance(keys, dict) and keys.get("mcp")):
            return keys
        if stray := next((key for key in keys if key not in _MCP_KEYS), None):
            raise ValueError(f"{stray!r} cannot go with mcp")
        url = _mcp_url(str(keys["mcp"]))
        credential = {"env": variable_for(str(keys.get("name")).strip())}
        return keys | {"mcp": url, "hosts": urlsplit(url).netloc, "credential": credential}

    @field_validator("money")
    @classmethod
    def _check_money(cls, money: bool, earlier: ValidationInfo) -> bool:
        if money and not earlier.data.get("mcp"):
            raise ValueError("it goes with mcp; otherwise give each action its risk")
        return money

    @field_validator("signer")
    @classmethod
    def _check_signers(cls, signers: tuple[str, ...], earlier: ValidationInfo) -> tuple[str, ...]:
        if "dpop" in signers and not earlier.data.get("oauth"):
            raise ValueError("dpop binds a token as it is issued, so it needs the key oauth")
        if "aws-sigv4" in signers and earlier.data.get("oauth"):
            raise ValueError("aws-sigv4 signs with an access key, so it cannot go with oauth")
        return signers

    @field_validator("check")
    @classmethod
    def _check_is_unsigned(cls, check: Check | None, earlier: ValidationInfo) -> Check | None:
        if check and {"dpop", "aws-sigv4"} & set(earlier.data.get("signer", ())):
            raise ValueError("its request is not signed, so it cannot go with dpop or aws-sigv4")
        return check

    @property
    def action_names(self) -> list[str]:
        of_mcp = [f"{self.name}.{each}" for each in ("session", "read", "call") if self.mcp]
        return list(dict.fromkeys([*(action.name for action in self.actions), *of_mcp, f"{self.name}.other"]))

    @cached_property
    def pushing_actions(self) -> set[str]:
        return {each.name for each in self.actions if each.is_push and each.risk == "write"}

    def claim_on(self, path: str) -> int:
        """The length of its longest entry in `paths` that the path is under: 0 if it has none, and -1 if none fits."""
        fitting = (len(each) for each in self.paths if f"{path.lower()}/".startswith(f"{each.lower()}/"))
        return max(fitting, default=-1 if self.paths else 0)

    def without_prefix(self, path: str) -> str:
        prefix = next((each for each in self.prefixes if path.lower().startswith(f"{each.lower()}/")), "")
        return path[len(prefix) :]

    def ports_on(self, host: str) -> set[int]:
        """The ports on which this host is the connector's. Empty if it is not."""
        ports = set()
        for entry in self.hosts:
            name, _, port = entry.partition(":")
            if host == name or (name.startswith("*.") and host.endswith(name[1:])):
                ports.add(int(port or 443))
        return ports
