"""The calls of ConnectionService that are about models."""

import asyncio
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit
from weakref import WeakValueDictionary

from housekey.authd.ledger.spending import Spending
from housekey.authd.models.accounts import is_local, model_account, models_in
from housekey.authd.models.address import checked_address, checked_model
from housekey.authd.models.context_window import find_window, identify
from housekey.authd.models.from_settings import FROM_SETTINGS
from housekey.authd.models.listing import Listing, list_models, near_names
from housekey.authd.models.server import ModelServer
from housekey.authd.models.trial import Outcome, Trial
from housekey.authd.network.dialling import Dialler
from housekey.authd.network.urls import origin_of
from housekey.authd.vault.audit import record_change
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.store import Account, Vault
from housekey.authd.vault.typed_secrets import checked_secret
from housekey.common.errors import HousekeyError, RefusedError, StateError
from housekey.common.home import SYSTEM_OWNER
from housekey.common.rpc.clients import Peers
from housekey.common.rpc.messages import to_plain
from housekey.common.rpc.server import Call, current_owner, require_first_user
from housekey.formats.providers import is_hosted
from housekey.v1 import connections_pb2 as pb
from housekey.v1.connections_pb2_grpc import ConnectionServiceServicer
from housekey.v1.vocabulary_pb2 import MODEL_API_ANTHROPIC, Model

_MAX_MODELS = 20
_MAX_SECONDS, _SECONDS_TO_STORE = 55, 5
_LOOPBACK = re.compile(r"127(\.\d+){3}|::1|localhost")


@dataclass(eq=False, repr=False)
class ModelSetupApi(ConnectionServiceServicer):
    _peers: Peers
    _vault: Vault
    _dialler: Dialler
    _roots: Path
    _spending: Spending
    _turns: WeakValueDictionary[str, asyncio.Lock] = field(default_factory=WeakValueDictionary, init=False)

    async def SetModel(self, request: pb.SetModelRequest, context: Call) -> pb.SetModelResponse:
        owner, model = current_owner(), checked_model(request.model)
        account, holder = model_account(model.role), await self._holder_of(request.model)
        async with self._turn_of(owner):
            models = models_in(await self._vault.connections(holder))
            if account not in models and len(models) >= _MAX_MODELS:
                raise StateError(f"There are {_MAX_MODELS} models already; remove one first.")
            key = await self._key_for(holder, account, model, request.key)
            response = await self._examine(await self._server(model, key, context), model, request.try_first)
            if key != await self._key_for(holder, account, model, request.key):
                raise StateError("The stored key was removed meanwhile; set the model again, with a key.")
            response.model.is_shared = request.model.is_shared
            await record_change(self._peers, holder, account, removed=False)
            await self._vault.store(holder, account, "token", key, to_plain(response.model))
        response.notes.extend(filter(None, [await asyncio.to_thread(self._spending.prices.caution, response.model)]))
        origin = origin_of(model.base_url)
        if request.key and origin.scheme == "http" and not _LOOPBACK.fullmatch(origin.host):
            response.notes.append("The address is not HTTPS, so the key crosses the network in the clear.")
        return response

    async def DiscoverModels(self, request: pb.DiscoverModelsRequest, context: Call) -> pb.DiscoverModelsResponse:
        model, holder = checked_address(request.model), await self._holder_of(request.model)
        async with self._turn_of(current_owner()):
            key = await self._key_for(holder, model_account(request.model.role), model, request.key)
            listing = await list_models(await self._server(model, key, context), model)
        return pb.DiscoverModelsResponse(names=sorted(listing, key=str.casefold))

    async def GetModel(self, request: pb.GetModelRequest, context: Call) -> pb.GetModelResponse:
        stored = await (
            self._vault.connections(SYSTEM_OWNER) if request.shared else self._vault.usable(current_owner())
        )
        account = model_account(request.role)
        has_key = account in stored and bool(self._vault.reveal(stored[account]).value)
        return pb.GetModelResponse(model=models_in(stored).get(account), has_key=has_key)

    async def ListModels(self, request: pb.ListModelsRequest, context: Call) -> pb.ListModelsResponse:
        usable, shared = await self._vault.usable(current_owner()), await self._vault.connections(SYSTEM_OWNER)
        return pb.ListModelsResponse(models=models_in(usable).values(), shared_models=models_in(shared).values())

    async def _holder_of(self, model: Model) -> str:
        """Whose it is to be, if the caller may change it."""
        if not model.is_shared:
            if not self._vault.may_have_models(current_owner()):
                raise RefusedError("The operator allows only the shared model.")
            return current_owner()
        # Its address gets every member's words, and may be a private one.
        require_first_user("change a shared model")
        row = (await self._vault.connections(SYSTEM_OWNER)).get(model_account(model.role))
        if row and row.settings.get(FROM_SETTINGS):
            raise StateError("That model comes from shared_model in the settings; change it there.")
        return SYSTEM_OWNER

    def _turn_of(self, owner: str) -> asyncio.Lock:
        """A slow server holds a thread, so each owner waits for one at a time."""
        return self._turns.setdefault(owner, asyncio.Lock())

    async def _key_for(self, owner: str, account: Account, model: Model, typed: str) -> Secret:
        """A stored key is only for the origin that it was given for."""
        if typed:
            return checked_secret(typed)
        stored = await self._vault.connections(owner)
        origin = origin_of(model.base_url)
        alike = [each for each, other in models_in(stored).items() if origin_of(other.base_url) == origin]
        return self._vault.reveal(stored[account if account in alike else alike[0]]) if alike else Secret(b"")

    async def _server(self, model: Model, key: Secret, context: Call) -> ModelServer:
        # A silent server must not use up the caller's deadline, since the model is then stored all the same.
        seconds = min(context.time_remaining() or _MAX_SECONDS, _MAX_SECONDS) - _SECONDS_TO_STORE
        return await ModelServer(self._dialler, self._roots, model, key, seconds).check_address(current_owner())

    async def _examine(self, server: ModelServer, model: Model, try_first: bool) -> pb.SetModelResponse:
        """Raises HousekeyError if the provider rejects it."""
        try:
            listing = await list_models(server, model)
        except StateError:
            listing = {}  # many servers have none
        program = await identify(server, model, listing)
        model.server = program if server.is_private else ""
        model.is_local = is_local(model)
        response = pb.SetModelResponse(model=model)
        if try_first:
            outcome = await Trial(server, self._spending, current_owner()).of(model)
            if outcome.result == "rejected":
                raise HousekeyError(await asyncio.to_thread(_rejection, outcome, listing))
            response = pb.SetModelResponse(model=outcome.model, answered=outcome.result == "answered")
            if outcome.model.api != model.api:
                response.notes.append("It needs the Responses API, so Housekey uses that, and not Chat Completions.")
            if outcome.problem:
                response.notes.append(f"It is set, but could not be tried. {outcome.problem}")
        # After the trial, which makes Ollama and LM Studio load the model.
        response.model.context_tokens, notes = await find_window(server, response.model, program, listing)
        response.notes.extend(notes)
        return response


def _rejection(outcome: Outcome, listing: Listing) -> str:
    model, hint = outcome.model, ""
    if outcome.status != 401 and (near := near_names(listing, model.name)):
        hint = f" Did you mean {' or '.join(near)}?"
    elif outcome.status == 404 and model.api != MODEL_API_ANTHROPIC and not is_hosted(model.base_url):
        hint = "" if urlsplit(model.base_url).path else " Most servers' addresses end in /v1."
    return f"{model.name} was not set. {outcome.problem}{hint}"
