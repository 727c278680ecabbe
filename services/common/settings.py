"""`housekey.toml`. A variable such as HOUSEKEY_SANDBOX__BACKEND overrides the file."""

import ipaddress
import re
import ssl
import tomllib
from datetime import time, timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, model_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from housekey.common.errors import FileError, HousekeyError
from housekey.common.files import read_edited_file
from housekey.common.home import SERVICES, Home
from housekey.common.times import parse_duration
from housekey.common.validation import Section, first_complaint

FILE = "housekey.toml"
DEFAULT_EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
DEFAULT_RERANKING_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not re.fullmatch(r"[\w.-]+|\[[0-9a-fA-F:.]+\]", host) or not port.isdecimal() or not 0 < int(port) < 65536:
        raise ValueError(f"{address!r} should be written as host:port")
    return host.strip("[]").lower().rstrip("."), int(port)


def _checked_address(address: str) -> str:
    split_address(address.strip())
    return address.strip()


def _duration(value: object) -> object:
    if isinstance(value, timedelta):
        return value
    try:
        return parse_duration(str(value))
    except HousekeyError as error:
        raise ValueError(str(error)) from None


def _time_of_day(value: object) -> time:
    found = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(value).strip())
    if not found:
        raise ValueError('should be a time of day, such as "03:00"')
    return time(int(found[1]), int(found[2]))


def _database_url(url: str) -> str:
    if url and not url.startswith(("postgresql://", "postgres://")):
        raise ValueError("should start with postgresql://, or be left out for SQLite")
    return url


def _nats_url(url: str) -> str:
    if url and not url.startswith(("nats://", "tls://")):
        raise ValueError("should start with nats:// or tls://, or be left out for the home's own server")
    return url


def _plain_url(url: str) -> str:
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/[^\s?#]*)?", url.strip()):
        raise ValueError("should be an HTTP URL with no password and no query")
    return url.strip()


def _proxy_url(url: str) -> str:
    if url and not re.fullmatch(r"http://([^\s/@]+@)?([\w.-]+|\[[0-9a-fA-F:]+\])(:\d{1,5})?/?", url.strip()):
        raise ValueError("should be written as http://host:port, or http://user:password@host:port")
    return url.strip()


def _ip_address(address: str) -> str:
    try:
        return str(ipaddress.ip_address(address.strip()))
    except ValueError:
        raise ValueError('should be an IP address, such as "127.0.0.1", or "0.0.0.0" for all') from None


def _origin(url: str) -> str:
    origin = url.strip().lower().removesuffix("/")
    if origin and not re.fullmatch(r"https?://([\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?", origin):
        raise ValueError("should be written as https://host or https://host:port, with no path")
    return origin


def _identity_url(url: str) -> str:
    found = re.fullmatch(r"(https://[a-z0-9.-]+(?::\d{1,5})?)((?:/[\w~-][\w.~-]*)*)/?", url.strip(), re.I | re.A)
    if url and not found:
        raise ValueError("should be written as https://host or https://host/folder")
    return found[1].lower() + found[2] if found else ""


def is_safe_for_secrets(url: str) -> bool:
    return bool(re.match(r"https://|http://(127\.0\.0\.1|localhost)(:\d+)?(/|$)", url))


def _issuer(url: str) -> str:
    if url and not is_safe_for_secrets(_plain_url(url)):
        raise ValueError("should start with https://")
    return url.strip()


PlainUrl = Annotated[str, AfterValidator(_plain_url)]
Address = Annotated[str, AfterValidator(_checked_address)]
DatabaseUrl = Annotated[str, AfterValidator(_database_url)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]


class Approvals(Section):
    hold_seconds: float = Field(default=120, ge=0, le=3600)
    expire_after: Duration = timedelta(days=1)
    max_unanswered: int = Field(default=20, ge=1)


class Audit(Section):
    keep_details: Duration = timedelta(days=365)
    key_file: str = ""


class Network(Section):
    ca_files: tuple[str, ...] = ()
    connect_to: dict[Address, Address] = Field(default_factory=dict)
    proxy: Annotated[str, AfterValidator(_proxy_url)] = Field(default="", repr=False)
    no_proxy: tuple[str, ...] = ()


class Limits(Section):
    requests_per_second: int = Field(default=2000, ge=1)
    spooled_mb: int = Field(default=4096, ge=1)


class KeyPlace(Section):
    key_file: str = ""
    keyring: bool = False


class Vault(KeyPlace):
    store_url: PlainUrl = ""
    store_token_file: str = ""
    store_namespace: str = ""


class Sandbox(Section):
    backend: Literal["auto", "docker", "bubblewrap"] = "auto"
    base_image: str = "python:3.13-slim"
    memory_mb: int = Field(default=2048, ge=64)
    processes: int = Field(default=512, ge=16)
    tmp_mb: int = Field(default=512, ge=1)
    workspace_mb: int = Field(default=10_240, ge=1)
    concurrent_runs: int = Field(default=10, ge=1)
    attempt_seconds: float = Field(default=4 * 3600, gt=0)
    warm_seconds: float = Field(default=180, ge=0, le=86_400)


class Browser(Section):
    # For each replica.
    concurrent: int = Field(default=3, ge=1)
    idle_seconds: float = Field(default=300, ge=0, le=86_400)
    parked_seconds: float = Field(default=3600, ge=0, le=86_400)


class Speech(Section):
    # A model for faster-whisper: its name on Hugging Face, or a folder. Empty turns transcription off.
    model: str = "Systran/faster-whisper-base"
    idle_seconds: float = Field(default=300, ge=0, le=86_400)
    # One of Piper's voices, or a folder with one. Empty turns spoken replies off.
    voice: str = "en_US-ljspeech-medium"


class Inference(Section):
    allow_provider_tools: bool = False
    allow_remote_urls: bool = False
    allow_members_models: bool = True
    silence_seconds: float = Field(default=270, gt=0, le=3600)
    local_silence_seconds: float = Field(default=1800, gt=0, le=3600)


class SharedModel(Section):
    api: Literal["chat", "responses", "anthropic"] = "chat"
    base_url: str = ""
    name: str = ""
    context_tokens: int = Field(default=0, ge=0, le=100_000_000)


class DollarBudgets(Section):
    run: float = Field(default=3, ge=0)
    routine: float = Field(default=2, ge=0)
    day: float = Field(default=5, ge=0)
    exec: float = Field(default=5, ge=0)
    month: float = Field(default=100, ge=0)


class TokenBudgets(Section):
    run: float = Field(default=3e6, ge=0)
    routine: float = Field(default=2e6, ge=0)
    day: float = Field(default=5e6, ge=0)
    exec: float = Field(default=5e6, ge=0)
    month: float = Field(default=100e6, ge=0)


class Budgets(Section):
    dollars: DollarBudgets = DollarBudgets()
    # For local models, which are free.
    tokens: TokenBudgets = TokenBudgets()


class Price(Section):
    """In dollars for a million tokens."""

    input: float = Field(ge=0, le=1e6)
    output: float = Field(ge=0, le=1e6)


class Packages(Section):
    # Unset means the index that this machine's own client uses. Empty means none.
    pip_indexes: tuple[PlainUrl, ...] | None = None
    npm_indexes: tuple[PlainUrl, ...] | None = None
    # For each user.
    cache_mb: int = Field(default=1024, ge=0)


class Memory(Section):
    # A model's name on Hugging Face, or a folder. Empty means search by words alone.
    embedding_model: str = DEFAULT_EMBEDDING_MODEL
    # For an owner with records in other languages. Unset, it goes only with the default embedding model.
    multilingual_model: str | None = None
    # The same holds for the model that reads the first results again.
    reranking_model: str | None = None
    context_tokens: int = Field(default=600, ge=0, le=20_000)
    keep_conversations: Duration = timedelta(days=365)
    upkeep: bool = True
    upkeep_time: Annotated[time, BeforeValidator(_time_of_day)] = time(3)

    def beside_embedding_model(self, chosen: str | None, default: str) -> str:
        """Whoever names an embedding model, or none, may have a machine that should fetch no other."""
        if chosen is None:
            return default if self.embedding_model == DEFAULT_EMBEDDING_MODEL else ""
        return chosen


class Files(Section):
    # For each owner.
    quota_mb: int = Field(default=10_240, ge=1)
    # No URL means Amazon's own.
    s3_bucket: str = Field(default="", pattern=r"^[\w.-]*$")
    s3_url: PlainUrl = ""
    s3_region: str = Field(default="us-east-1", pattern=r"^[a-zA-Z0-9-]+$")
    # Without these, the pod's or the machine's own role is used.
    s3_key_id: str = ""
    s3_secret: str = Field(default="", repr=False)


class Backup(Section):
    # Empty means no schedule.
    folder: str = ""
    every: Annotated[Duration, Field(ge=timedelta(minutes=1))] = timedelta(days=1)
    keep: int = Field(default=7, ge=1)
    recipients: tuple[str, ...] = ()


class Routines(Section):
    keep_history: Duration = timedelta(days=90)


class Channels(Section):
    mail_interval: Duration = timedelta(seconds=30)
    progress_interval: Duration = timedelta(seconds=30)


class Database(Section):
    url: DatabaseUrl = Field(default="", repr=False)
    # For a service with a role of its own.
    urls: dict[str, DatabaseUrl] = Field(default_factory=dict, repr=False)

    def url_of(self, service: str) -> str:
        return self.urls.get(service) or self.url


class Bus(Section):
    port: int = Field(default=0, ge=0, le=65535)
    # A server other than the home's own.
    url: Annotated[str, AfterValidator(_nats_url)] = Field(default="", repr=False)
    ca_file: str = ""
    replicas: int = Field(default=1, ge=1, le=5)


class Grpc(Section):
    """The public address, besides the home's socket."""

    listen: Address | None = None
    certificate_file: str = ""
    key_file: str = ""
    # For the certificate that the gateway makes when it is given none.
    names: tuple[str, ...] = ()
    owner_token_file: str = ""


class Telemetry(Section):
    listen: Address | None = None
    log_format: Literal["text", "json"] = "text"
    otlp_url: PlainUrl = ""
    trace_ratio: float = Field(default=1, ge=0, le=1)


class Cluster(Section):
    """The chart writes this section."""

    # Each service's host name, with {service} for its own name. Empty on one machine.
    host: str = ""
    tls_folder: str = ""
    pod_address: str = ""
    sandbox_templates: str = ""
    keep_workspaces: Duration = timedelta(days=30)
    warm_pods: int = Field(default=0, ge=0)
    drain_seconds: float = Field(default=20, ge=0)


class Web(Section):
    address: Annotated[str, AfterValidator(_ip_address)] = "127.0.0.1"
    port: int = Field(default=0, ge=0, le=65535)
    public_url: Annotated[str, AfterValidator(_origin)] = ""


class Identity(Section):
    # Empty means web.public_url.
    url: Annotated[str, AfterValidator(_identity_url)] = ""
    name: str = Field(default="Housekey", min_length=1, max_length=100)


class Sso(Section):
    """Sign-in by OpenID Connect."""

    issuer: Annotated[str, AfterValidator(_issuer)] = ""
    client_id: str = ""
    client_secret: str = Field(default="", repr=False)
    # Besides openid.
    scopes: tuple[str, ...] = ("profile", "email", "offline_access")
    parameters: dict[str, str] = Field(default_factory=dict)
    name_claim: str = "preferred_username"
    groups_claim: str = "groups"
    allowed_groups: tuple[str, ...] = ()
    operator_groups: tuple[str, ...] = ()
    check_every: Duration = timedelta(minutes=10)
    max_unconfirmed: Duration = timedelta(hours=12)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if self.issuer and not self.client_id:
            raise ValueError("client_id is missing")
        # Some providers vouch for anyone in the world.
        if self.issuer and not self.allowed_groups:
            raise ValueError('allowed_groups must say who may sign in; ["*"] is everyone whom the provider admits')
        if self.max_unconfirmed < 2 * self.check_every:
            raise ValueError("max_unconfirmed must be at least twice check_every")
        return self


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="HOUSEKEY_", env_nested_delimiter="__", extra="forbid", frozen=True)

    approvals: Approvals = Approvals()
    audit: Audit = Audit()
    network: Network = Network()
    limits: Limits = Limits()
    vault: Vault = Vault()
    encryption: KeyPlace = KeyPlace()
    backup: Backup = Backup()
    sandbox: Sandbox = Sandbox()
    browser: Browser = Browser()
    speech: Speech = Speech()
    inference: Inference = Inference()
    shared_model: SharedModel = SharedModel()
    budget: Budgets = Budgets()
    prices: dict[str, Price] = Field(default_factory=dict)
    packages: Packages = Packages()
    memory: Memory = Memory()
    files: Files = Files()
    routines: Routines = Routines()
    channels: Channels = Channels()
    database: Database = Database()
    bus: Bus = Bus()
    web: Web = Web()
    identity: Identity = Identity()
    sso: Sso = Sso()

    grpc: Grpc = Grpc()
    telemetry: Telemetry = Telemetry()
    cluster: Cluster = Cluster()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings


def load_settings(home: Home, file: Path | None = None) -> Settings:
    file = file or home.path / FILE
    text = read_edited_file(file, FILE) if file.exists() else ""
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message, _, place = str(error).partition(" (at ")
        line = re.search(r"line (\d+)", place)
        number = int(line[1]) if line else text.count("\n") + 1
        if re.search("[\xa0\u2018\u2019\u201c\u201d]", text.split("\n")[number - 1]):
            message = "it holds a no-break space or a curly quote; type that part again"
        raise FileError(FILE, number, f"not valid TOML ({message})") from None
    # The constructor would take these for its own options.
    if reserved := next((key for key in table if key.startswith("_")), None):
        raise FileError(FILE, _line_of(text, (reserved,)), f"unknown key {reserved!r}")
    try:
        settings = Settings(**table)
    except ValidationError as error:
        path, message = first_complaint(error, Settings)
        line_number = _line_of(text, path)
        source = FILE if line_number else "HOUSEKEY_" + "__".join(map(str, path[:2])).upper()
        raise FileError(source, line_number, message) from None
    except SettingsError as error:
        raise HousekeyError(f"A HOUSEKEY_ variable cannot be read: {error}.") from None
    if settings.backup.folder and settings.cluster.host:
        raise FileError(FILE, _line_of(text, ("backup",)), "a cluster has no backup schedule; use the database's own")
    for ca_file in ca_files(home, settings):
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(ca_file)
        except OSError as error:
            cause = "holds no PEM certificate" if isinstance(error, ssl.SSLError) else "cannot be read"
            raise FileError(FILE, _line_of(text, ("network", "ca_files")), f"ca_files: {ca_file} {cause}") from None
    return settings


def ca_files(home: Home, settings: Settings) -> list[Path]:
    return [home.locate(name) for name in settings.network.ca_files]


def secret_paths(home: Home, settings: Settings) -> list[Path]:
    """Those that the settings name. They may lie outside the home."""
    named = (settings.vault.key_file, settings.vault.store_token_file, settings.encryption.key_file)
    return [home.locate(each) for each in (*named, settings.backup.folder) if each]


def _line_of(text: str, path: tuple[int | str, ...]) -> int:
    """The line of the innermost key of the path that stands in the text, or 0. tomllib keeps no positions."""
    offset, line = 0, 0
    for key in path:
        if found := re.compile(rf"^[^#\n]*?(?<![\w-]){re.escape(str(key))}[\"']?\s*[=.\]]", re.M).search(text, offset):
            offset, line = found.start(), text.count("\n", 0, found.start()) + 1
    return line


def sqlite_files(home: Home, settings: Settings) -> list[Path]:
    """Of the services that have no database server. They need not exist yet."""
    return [home.state / f"{name}.db" for name in SERVICES if not settings.database.url_of(name)]
