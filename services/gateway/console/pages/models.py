"""The form that sets a model."""

from urllib.parse import quote

from starlette.responses import Response

from housekey.common.rpc.messages import build, to_word
from housekey.formats.providers import HOSTED_PROVIDERS, is_azure, url_of
from housekey.gateway.api.own_client import PATIENT
from housekey.gateway.console.visit import Visit, done, route
from housekey.v1 import connections_pb2 as pb
from housekey.v1.vocabulary_pb2 import Model, ModelApi

_PRESETS = {
    provider: {"api": api, "base_url": url, "name": name, "context_tokens": ""}
    for provider, api, url, name in (
        *HOSTED_PROVIDERS,
        # With no address, since one made up as an example could be a stranger's.
        ("Azure", "chat", "", ""),
        ("Ollama", "chat", "http://127.0.0.1:11434/v1", ""),
        ("LM Studio", "chat", "http://127.0.0.1:1234/v1", ""),
        ("Another", "chat", "", ""),
    )
}


@route("GET /connections/model")
async def form(visit: Visit) -> Response:
    found = await visit.api.connections.GetModel(pb.GetModelRequest(role=visit["role"], shared=bool(visit["shared"])))
    model, (provider, fields) = found.model, next(iter(_PRESETS.items()))
    if found.HasField("model"):
        other = "Azure" if is_azure(model.base_url) else "Another"
        provider = next((name for name, each in _PRESETS.items() if each["base_url"] == model.base_url), other)
        if provider == "Azure":
            # authd adds it again. Left here, it would go on naming the old deployment when another is chosen.
            model.base_url = model.base_url.removesuffix(f"/deployments/{quote(model.name, safe='')}")
        fields = {"api": to_word(ModelApi, model.api), "base_url": url_of(model), "name": model.name}
    return await visit.page("model", found=found, presets=_PRESETS, provider=provider, fields=fields)


def _model_in(visit: Visit) -> Model:
    return build(
        Model, {name: visit[name] for name in ("api", "base_url", "name", "role")}, is_shared=bool(visit["shared"])
    )


@route("POST /connections/model/available")
async def available(visit: Visit) -> Response:
    request = pb.DiscoverModelsRequest(model=_model_in(visit), key=visit["key"])
    return await visit.part("models", listed=await visit.api.connections.DiscoverModels(request, timeout=PATIENT))


@route("POST /connections/model")
async def set_model(visit: Visit) -> Response:
    request = pb.SetModelRequest(model=_model_in(visit), key=visit["key"], try_first=True)
    request.model.context_tokens = visit.number("context_tokens")
    made = await visit.api.connections.SetModel(request, timeout=PATIENT)
    message = f"Using {made.model.name}.{' It answered a test call.' if made.answered else ''}"
    onward = "/" if visit["first"] else "/connections"
    if made.notes:  # they need more time to be read than a passing message gives
        return await visit.part("model_set", message=message, notes=list(made.notes), onward=onward)
    return done(message, onward)
