"""A typed client for Housekey's public gRPC services. See docs/reference/grpc.md."""

import os
import time
import uuid
from collections import namedtuple
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Self

import grpc

from housekey.common.errors import HousekeyError
from housekey.common.files import read_edited_file
from housekey.common.home import Home
from housekey.common.rpc.clients import OPTIONS, is_outage, reason_of
from housekey.v1.approvals_pb2 import APPROVAL_STATE_PENDING, Approval, WatchApprovalsRequest
from housekey.v1.audit_pb2 import AuditEntry, WatchAuditEntriesRequest
from housekey.v1.files_pb2 import CreateFileRequest, DownloadFileRequest, File, FileStart
from housekey.v1.runs_pb2 import CreateRunRequest, GetRunRequest, Run, RunEvent, WatchRunRequest

if TYPE_CHECKING:
    from housekey.v1 import (
        approvals_pb2_grpc,
        audit_pb2_grpc,
        channels_pb2_grpc,
        connections_pb2_grpc,
        delegations_pb2_grpc,
        doctor_pb2_grpc,
        feed_pb2_grpc,
        files_pb2_grpc,
        goals_pb2_grpc,
        grants_pb2_grpc,
        ideas_pb2_grpc,
        identity_pb2_grpc,
        imports_pb2_grpc,
        ledger_pb2_grpc,
        live_browser_pb2_grpc,
        memory_pb2_grpc,
        notices_pb2_grpc,
        personas_pb2_grpc,
        policy_pb2_grpc,
        push_pb2_grpc,
        restores_pb2_grpc,
        routines_pb2_grpc,
        runs_pb2_grpc,
        sites_pb2_grpc,
        skills_pb2_grpc,
        spaces_pb2_grpc,
        tokens_pb2_grpc,
        triggers_pb2_grpc,
    )

__all__ = ["Client", "HousekeyError", "each", "reason_of"]

ADDRESS_VARIABLE = "HOUSEKEY_ADDRESS"
_TIMEOUT_SECONDS = 60
_PIECE_BYTES = 1 << 20
_Details = namedtuple("_Details", "method timeout metadata credentials wait_for_ready compression")


class _WithToken(
    grpc.UnaryUnaryClientInterceptor,
    grpc.UnaryStreamClientInterceptor,
    grpc.StreamUnaryClientInterceptor,
    grpc.StreamStreamClientInterceptor,
):
    def __init__(self, token: str, metadata: Sequence[tuple[str, str]]) -> None:
        self._metadata = (("authorization", f"Bearer {token}"), *metadata)

    def _details(self, call: Any, timeout: float | None) -> _Details:
        metadata = (*(call.metadata or ()), *self._metadata)
        return _Details(call.method, call.timeout or timeout, metadata, None, call.wait_for_ready, call.compression)

    def intercept_unary_unary(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        return continuation(self._details(client_call_details, _TIMEOUT_SECONDS), request)

    def intercept_unary_stream(self, continuation: Any, client_call_details: Any, request: Any) -> Any:
        return continuation(self._details(client_call_details, None), request)

    intercept_stream_unary = intercept_stream_stream = intercept_unary_stream  # type: ignore[assignment]


class Client:
    """One attribute for each service, and a few calls that carry on through a restart. Threads may share it.

    The address is `host:port`, always with TLS, or `unix:PATH`. `ca_file` replaces the usual roots.
    `patience` is how many seconds of outage `start`, `watch` and `wait` sit out. `metadata` goes with every call.
    """

    approvals: "approvals_pb2_grpc.ApprovalServiceStub"
    audit: "audit_pb2_grpc.AuditServiceStub"
    browsers: "live_browser_pb2_grpc.BrowserServiceStub"
    channels: "channels_pb2_grpc.ChannelServiceStub"
    connections: "connections_pb2_grpc.ConnectionServiceStub"
    delegations: "delegations_pb2_grpc.DelegationServiceStub"
    doctor: "doctor_pb2_grpc.DoctorServiceStub"
    feed: "feed_pb2_grpc.FeedServiceStub"
    files: "files_pb2_grpc.FileServiceStub"
    goals: "goals_pb2_grpc.GoalServiceStub"
    grants: "grants_pb2_grpc.GrantServiceStub"
    ideas: "ideas_pb2_grpc.IdeaServiceStub"
    identity: "identity_pb2_grpc.IdentityServiceStub"
    imports: "imports_pb2_grpc.ImportServiceStub"
    ledger: "ledger_pb2_grpc.LedgerServiceStub"
    memory: "memory_pb2_grpc.MemoryServiceStub"
    notices: "notices_pb2_grpc.NoticeServiceStub"
    personas: "personas_pb2_grpc.PersonaServiceStub"
    policy: "policy_pb2_grpc.PolicyServiceStub"
    push: "push_pb2_grpc.PushServiceStub"
    restores: "restores_pb2_grpc.RestoreServiceStub"
    routines: "routines_pb2_grpc.RoutineServiceStub"
    runs: "runs_pb2_grpc.RunServiceStub"
    sites: "sites_pb2_grpc.SiteServiceStub"
    skills: "skills_pb2_grpc.SkillServiceStub"
    spaces: "spaces_pb2_grpc.SpaceServiceStub"
    tokens: "tokens_pb2_grpc.TokenServiceStub"
    triggers: "triggers_pb2_grpc.TriggerServiceStub"
    users: "tokens_pb2_grpc.UserServiceStub"

    def __init__(
        self,
        address: str,
        token: str,
        ca_file: str | Path | None = None,
        *,
        patience: float = 60,
        metadata: Sequence[tuple[str, str]] = (),
    ) -> None:
        if not (token := token.strip()) or not (token.isascii() and token.isprintable()):
            raise HousekeyError("The token is empty or damaged; `housekey tokens create` makes one.")
        if address.startswith("unix:"):
            self._direct = grpc.insecure_channel(address, OPTIONS)
        else:
            roots = read_edited_file(Path(ca_file).expanduser(), str(ca_file)).encode() if ca_file else None
            if roots is not None and b"-----BEGIN CERTIFICATE-----" not in roots:
                raise HousekeyError(f"{ca_file} holds no PEM certificate.")
            options = [*OPTIONS, ("grpc.keepalive_time_ms", 20_000), ("grpc.http2.max_pings_without_data", 0)]
            self._direct = grpc.secure_channel(address, grpc.ssl_channel_credentials(roots), options)
        self._patience, self._channel = patience, grpc.intercept_channel(self._direct, _WithToken(token, metadata))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            """Makes a stub on its first use, since importing them all takes a tenth of a command's time."""
            if name not in Client.__annotations__:
                raise AttributeError(f"A Client has no {name!r}.")
            module, kind = Client.__annotations__[name].split(".")
            setattr(self, name, stub := getattr(import_module(f"housekey.v1.{module}"), kind)(self._channel))
            return stub

    @classmethod
    def from_environment(cls) -> Self:
        """By HOUSEKEY_ADDRESS, HOUSEKEY_TOKEN and HOUSEKEY_CA_FILE; with no address, this machine's running home."""
        token = os.environ.get("HOUSEKEY_TOKEN", "")
        if not (address := os.environ.get(ADDRESS_VARIABLE, "").strip()):
            return cls.of_home(Home.from_environment(), token)
        if not token:
            raise HousekeyError(f"{ADDRESS_VARIABLE} is set, so HOUSEKEY_TOKEN must hold a token for it.")
        return cls(address.removeprefix("https://").rstrip("/"), token, os.environ.get("HOUSEKEY_CA_FILE"))

    @classmethod
    def of_home(cls, home: Home, token: str = "") -> Self:
        return cls(f"unix:{home.socket('gateway')}", token or home.owner_token_file.read_text())

    def start(self, request: str | CreateRunRequest) -> Run:
        """Queues a run, from a prompt or a whole request. It gets a request id, so that a retry cannot double it."""
        sent = CreateRunRequest(request_id=str(uuid.uuid4()))
        sent.MergeFrom(CreateRunRequest(prompt=request) if isinstance(request, str) else request)
        return self.retrying(lambda: self.runs.CreateRun(sent)).run

    def watch(self, run_id: str, after_sequence: int = 0) -> Iterator[RunEvent]:
        """Each of the run's events once, until it ends."""
        request = WatchRunRequest(id=run_id, after_sequence=after_sequence)
        for response in self._resuming(self.runs.WatchRun, request):
            request.after_sequence = response.event.sequence
            yield response.event

    def pending_approvals(self, include_referred: bool = False) -> Iterator[Approval]:
        """Each approval that waits, now and from now on. After an outage, those that still wait come again."""
        for response in self._resuming(
            self.approvals.WatchApprovals, WatchApprovalsRequest(include_referred=include_referred)
        ):
            if response.approval.state == APPROVAL_STATE_PENDING:
                yield response.approval

    def audit_entries(self, request: WatchAuditEntriesRequest) -> Iterator[AuditEntry]:
        """Each entry once. It keeps the request's `after_sequences` up to date."""
        for response in self._resuming(self.audit.WatchAuditEntries, request):
            for entry in response.entries:
                request.after_sequences[entry.user] = entry.sequence
                yield entry

    def _resuming(self, watch: Callable[[Any], Any], request: Any) -> Iterator[Any]:
        """Sends the request again after an outage, as the caller has left it."""
        failing_since = None
        while True:
            stream, began = watch(request), time.monotonic()
            try:
                for response in stream:
                    failing_since = None
                    yield response
                return
            except grpc.RpcError as error:
                # A stream that was quiet for long was not failing all that time.
                if failing_since is None or time.monotonic() - began > self._patience / 2:
                    failing_since = time.monotonic()
                self._sit_out(error, failing_since)
            finally:
                stream.cancel()

    def wait(self, run_id: str) -> Run:
        """Returns the run once it has ended. One that waits for an approval has not."""
        for _ in self.watch(run_id):
            pass
        return self.retrying(lambda: self.runs.GetRun(GetRunRequest(id=run_id))).run

    def upload(self, path: str | Path, on_sent: Callable[[int], object] = lambda count: None) -> File:
        """Stores a file of this machine, a piece at a time. `on_sent` is given the size of each."""
        if not (path := Path(path).expanduser()).is_file():
            raise HousekeyError(f"{path} is not an ordinary file, or does not exist.")

        def requests(opened: BinaryIO) -> Iterator[CreateFileRequest]:
            name, size = path.name.encode(errors="replace").decode(), os.fstat(opened.fileno()).st_size
            yield CreateFileRequest(start=FileStart(name=name, size_bytes=size))
            with suppress(OSError, ValueError):  # the call then fails as cut short, or has failed already
                while data := opened.read(_PIECE_BYTES):
                    yield CreateFileRequest(data=data)
                    on_sent(len(data))

        with path.open("rb") as opened:
            return self.files.CreateFile(requests(opened)).file

    def download(self, file_id: str) -> Iterator[bytes]:
        """A stored file's content, a piece at a time."""
        stream = self.files.DownloadFile(DownloadFileRequest(id=file_id))
        try:
            yield from (response.data for response in stream if response.data)
        finally:
            stream.cancel()

    def retrying[T](self, call: Callable[[], T]) -> T:
        """For a call that is safe to repeat: one that reads, or has a request id."""
        began = time.monotonic()
        while True:
            try:
                return call()
            except grpc.RpcError as error:
                self._sit_out(error, began)

    def _sit_out(self, error: grpc.RpcError, since: float) -> None:
        if not is_outage(error) or time.monotonic() - since > self._patience:
            raise error
        time.sleep(0.5)

    def close(self) -> None:
        self._direct.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def each(method: Any, request: Any) -> Iterator[Any]:
    """Every item of a listing, page after page: `each(client.runs.ListRuns, ListRunsRequest())`."""
    request.page_size = request.page_size or 500
    while True:
        page = method(request)
        yield from getattr(page, page.DESCRIPTOR.fields[0].name)
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token
