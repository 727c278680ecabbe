"""Offers a model to someone who has not chosen one."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field

from housekey.cli.asking import read_line
from housekey.cli.gateway import Gateway
from housekey.cli.output import has_terminal, note, one_line
from housekey.cli.windows import ask_server, served_window
from housekey.common.errors import StateError
from housekey.common.messages import build
from housekey.common.providers import PROVIDERS
from housekey.v1.connections_pb2 import GetModelRequest, SetModelRequest
from housekey.v1.vocabulary_pb2 import Model

_HOW = "housekey model set --api chat|responses|anthropic --base-url URL --name NAME --key-stdin"


@dataclass(frozen=True)
class _Offer:
    question: str
    api: str
    base_url: str
    name: str
    variable: str = ""
    key: str = field(default="", repr=False)


def _offers() -> Iterator[_Offer]:
    for provider, api, usual_url, name in PROVIDERS:
        prefix = provider.upper()
        if key := os.environ.get(variable := f"{prefix}_API_KEY", "").strip():
            url = os.environ.get(f"{prefix}_BASE_URL") or usual_url
            # Servers that imitate OpenAI mostly know only Chat Completions.
            api = "chat" if api == "responses" and url.rstrip("/") != usual_url else api
            yield _Offer(f"Move the key in {variable} into the vault, for {url}?", api, url, name, variable, key)
    host = os.environ.get("OLLAMA_HOST", "").rstrip("/").replace("0.0.0.0", "127.0.0.1") or "127.0.0.1"
    url = host if "://" in host else f"http://{host}" if ":" in host else f"http://{host}:11434"
    try:
        names = [
            one_line(each["name"]) for each in ask_server(f"{url}/api/tags")["models"] if "embed" not in each["name"]
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return
    if names:
        yield _Offer(f"Use Ollama at {url}, which has {', '.join(names[:6])}?", "chat", f"{url}/v1", names[0])


def ensure_model(gateway: Gateway) -> None:
    if gateway.connections.GetModel(GetModelRequest()).HasField("model"):
        return
    if not has_terminal():
        found = next((name.upper() for name, *_ in PROVIDERS if os.environ.get(f"{name.upper()}_API_KEY")), None)
        offer = f"run this at a terminal to take over {found}_API_KEY, or " if found else ""
        raise StateError(f"No model is set; {offer}choose one with `{_HOW}`.")
    for each in _offers():
        if read_line(f"No model is set. {each.question} [Y/n] ", at_end="n").strip().lower() not in ("", "y", "yes"):
            continue
        name = read_line(f"Which model? [{each.name}] ").strip() or each.name
        model = build(Model, {"api": each.api, "base_url": each.base_url, "name": name})
        model.context_tokens = 0 if each.key else served_window(each.base_url, name)
        gateway.connections.SetModel(SetModelRequest(model=model, key=each.key))
        note(f"Using {name}." + (f" Housekey no longer needs {each.variable}." if each.variable else ""))
        return
    raise StateError(f"No model is set; choose one with `{_HOW}`.")
