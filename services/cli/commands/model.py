from typing import Annotated

import typer

from housekey.cli.gateway import connect, local_home
from housekey.cli.output import Json, flag, has_terminal, note, read_secret, show, show_list, show_result
from housekey.cli.prompts.choosing_models import ask_for_name, show_notes, summary_of
from housekey.common.errors import HousekeyError, StateError
from housekey.common.programs.finding import ensure_program
from housekey.common.rpc.messages import build, to_plain
from housekey.formats.providers import url_of
from housekey.operations.local_models.gguf_files import find_gguf
from housekey.operations.local_models.serving import ask_supervisor, serve
from housekey.operations.supervisor.local_model import LocalModel, key_file, wanted_model
from housekey.operations.supervisor.processes import free_port
from housekey.v1.connections_pb2 import (
    DeleteConnectionRequest,
    DiscoverModelsRequest,
    GetModelRequest,
    ListModelsRequest,
    SetModelRequest,
)
from housekey.v1.vocabulary_pb2 import MODEL_API_CHAT, Model

app = typer.Typer(help="The models that the agent thinks with.")


Role = Annotated[
    str, typer.Option("--as", metavar="ROLE", help="default, cheap, fallback, or a name for a persona to use.")
]
KeyStdin = Annotated[bool, flag("--key-stdin", "Read its key from standard input.")]
Shared = Annotated[bool, flag("--shared", "The operator's model, for every user who has none.")]
_APIS = "chat|responses|anthropic"


@app.command("set")
def set_model(
    api: Annotated[str, typer.Option(metavar=_APIS, help="The protocol that it speaks.")],
    base_url: Annotated[str, typer.Option(metavar="URL", help="Its address, which you hereby consent to.")],
    name: Annotated[str, typer.Option("--name", help="Its name there. Left out, you choose from a list.")] = "",
    key_stdin: KeyStdin = False,
    role: Role = "default",
    context_tokens: Annotated[
        int, typer.Option(min=0, max=100_000_000, metavar="N", help="Its window, if Housekey cannot find that out.")
    ] = 0,
    no_try: Annotated[bool, flag("--no-try", "Make no test call.")] = False,
    shared: Shared = False,
) -> None:
    """Choose a model, and try it with one tiny call. Without --key-stdin, a key stored for the same server is kept."""
    if not name and not has_terminal():
        raise HousekeyError("Give the model's name with --name; `housekey model available` lists a provider's.")
    model = build(Model, {"api": api, "base_url": base_url}, role=role, context_tokens=context_tokens, is_shared=shared)
    key, gateway = read_secret(True, "Key", "--key-stdin") if key_stdin else "", connect()
    model.name = name or ask_for_name(gateway, model, key)
    made = gateway.connections.SetModel(SetModelRequest(model=model, key=key, try_first=not no_try))
    show(summary_of(made))
    show_notes(made)
    if shared:
        note("Every user who has no default model of their own now uses it, within their own budget.")


@app.command()
def available(
    api: Annotated[str, typer.Option(metavar=_APIS, help="The protocol that it speaks.")] = "",
    base_url: Annotated[str, typer.Option(metavar="URL", help="Its address.")] = "",
    key_stdin: KeyStdin = False,
    role: Role = "default",
    as_json: Json = False,
) -> None:
    """List the models that a provider offers. Without --base-url, it is the provider of the model that is set."""
    if bool(api) != bool(base_url):
        raise HousekeyError("Give both --api and --base-url, or neither.")
    key, connections = read_secret(True, "Key", "--key-stdin") if key_stdin else "", connect().connections
    if base_url:
        model = build(Model, {"api": api, "base_url": base_url}, role=role)
    elif not (model := connections.GetModel(GetModelRequest(role=role)).model).base_url:
        raise StateError("No model is set, so name a provider with --api and --base-url.")
    names = connections.DiscoverModels(DiscoverModelsRequest(model=model, key=key)).names
    rows = [{"id": name, "name": name} for name in names]
    show_list(rows, ("name",), as_json, "It lists no model that the agent could use.")


@app.command()
def local(
    gguf: Annotated[
        str, typer.Argument(metavar="FILE|NAME", help="A GGUF file, or OWNER/REPOSITORY[:Q4_K_M] on Hugging Face.")
    ] = "",
    role: Role = "default",
    context_tokens: Annotated[int, typer.Option(min=2048, max=10_000_000, metavar="N", help="Its window.")] = 16_384,
    stop: Annotated[bool, typer.Option("--stop", help="Stop serving it.")] = False,
) -> None:
    """Serve a model on this machine with llama.cpp, whenever Housekey is up, and use it."""
    if bool(gguf) == stop:
        raise HousekeyError("Give either a model or --stop.")
    home, file = local_home("A local model"), "" if stop else str(find_gguf(gguf, note))
    gateway, earlier = connect(), wanted_model(home)
    if stop:
        ask_supervisor(home, None)
        show(f"Stopped {earlier.name}." if earlier else "No local model was being served.")
    else:
        served = LocalModel(str(ensure_program("llama-server", note)), file, context_tokens, free_port())
        note(f"Loading {file}")
        serve(home, served)
        # With no window, so that authd asks for it: llama.cpp gives a model no more than it was trained for.
        model = Model(api=MODEL_API_CHAT, base_url=f"{served.url}/v1", name=served.name, role=role)
        made = gateway.connections.SetModel(SetModelRequest(model=model, key=key_file(home).read_text()))
        show(summary_of(made))
        show_notes(made)
    for other in gateway.connections.ListModels(ListModelsRequest()).models:
        if earlier and other.base_url == f"{earlier.url}/v1":
            gateway.connections.DeleteConnection(
                DeleteConnectionRequest(connector="model", account=other.role, shared=other.is_shared)
            )
            note(f"The role {other.role} has no model now.", "yellow")
        elif not stop and other.role in ("cheap", "fallback") and role == "default":
            note(f"Runs may still use {other.name} at {other.base_url}: housekey model remove {other.role}", "yellow")


@app.command("show")
def show_model(role: Role = "default", as_json: Json = False) -> None:
    """Show which model is set."""
    stored = connect().connections.GetModel(GetModelRequest(role=role))
    if not stored.HasField("model"):
        raise StateError("No model is set; choose one with `housekey model set`.")
    model = to_plain(stored.model)
    text = f"{model['name']} at {url_of(stored.model)} ({model['api']} API, {'with' if stored.has_key else 'no'} key)"
    text += ", shared by the operator" * stored.model.is_shared
    show_result(model | {"has_key": stored.has_key}, text, as_json)


@app.command("list")
def list_models(shared: Shared = False, as_json: Json = False) -> None:
    """List the models of all roles."""
    listed = connect().connections.ListModels(ListModelsRequest())
    rows = [{"id": each.role} | to_plain(each) for each in (listed.shared_models if shared else listed.models)]
    columns = ("role", "name", "base_url", "api", "context_tokens", *["is_shared"] * bool(listed.shared_models))
    show_list(rows, columns, as_json, "No model is set; choose one with `housekey model set`.")


@app.command()
def remove(
    role: Annotated[str, typer.Argument(help="Its role, as `model list` shows it.")], shared: Shared = False
) -> None:
    """Remove a model, and erase its key."""
    gateway = connect()
    if not (model := gateway.connections.GetModel(GetModelRequest(role=role, shared=shared)).model).role:
        raise StateError(f"No model has the role {role!r}; `housekey model list` shows those that are set.")
    if model.is_shared and not shared:
        raise StateError(f"{model.name} is shared with all users; the operator can remove it with --shared.")
    gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model", account=model.role, shared=shared))
    show(f"Removed {model.name}.")
