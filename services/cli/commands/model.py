from typing import Annotated

import typer

from housekey.cli.gateway import connect, local_home
from housekey.cli.gguf_files import find_gguf
from housekey.cli.output import Json, note, read_secret, show, show_json, show_list
from housekey.cli.serving_models import ask_supervisor, serve
from housekey.cli.stack.local_model import LocalModel, free_port, key_file, wanted_model
from housekey.cli.windows import ask_server, served_window
from housekey.common.errors import HousekeyError, StateError
from housekey.common.messages import build, to_plain
from housekey.common.programs import ensure_program
from housekey.v1.connections_pb2 import DeleteConnectionRequest, GetModelRequest, ListModelsRequest, SetModelRequest
from housekey.v1.vocabulary_pb2 import MODEL_API_CHAT, Model

app = typer.Typer(help="The models that the agent thinks with.")


Role = Annotated[
    str, typer.Option("--as", metavar="ROLE", help="default, cheap, fallback, or a name for a persona to use.")
]


@app.command("set")
def set_model(
    api: Annotated[str, typer.Option(metavar="chat|responses|anthropic", help="The protocol that it speaks.")],
    base_url: Annotated[str, typer.Option(metavar="URL", help="Its address, which you hereby consent to.")],
    name: Annotated[str, typer.Option("--name", help="The model's name at that address.")],
    key_stdin: Annotated[bool, typer.Option("--key-stdin", help="Read its key from standard input.")] = False,
    role: Role = "default",
    context_tokens: Annotated[
        int, typer.Option(min=0, max=100_000_000, metavar="N", help="Its window, if Housekey cannot find that out.")
    ] = 0,
) -> None:
    """Choose a model. Without --key-stdin, a key stored for the same server is kept."""
    key = read_secret(True, "Key", "--key-stdin") if key_stdin else ""
    context_tokens = context_tokens or (0 if key else served_window(base_url, name))
    model = build(Model, {"api": api, "base_url": base_url, "name": name}, role=role, context_tokens=context_tokens)
    model = connect().connections.SetModel(SetModelRequest(model=model, key=key)).model
    show(f"Using {model.name} at {model.base_url}{'' if model.role == 'default' else f' as {model.role}'}.")
    if (
        key
        and model.base_url.startswith("http://")
        and not any(each in model.base_url for each in ("//127.", "//localhost", "//[::1]"))
    ):
        note("The address is not HTTPS, so the key crosses the network in the clear.", "yellow")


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
    home, file = local_home("A local model"), "" if stop else str(find_gguf(gguf))
    gateway, earlier = connect(), wanted_model(home)
    if stop:
        ask_supervisor(home, None)
        show(f"Stopped {earlier.name}." if earlier else "No local model was being served.")
    else:
        served = LocalModel(str(ensure_program("llama-server", note)), file, context_tokens, free_port())
        note(f"Loading {file}")
        serve(home, served)
        # llama.cpp gives a model no more than it was trained for.
        key, url = key_file(home).read_text(), served.url
        facts = ask_server(f"{url}/props", key=key)
        window = facts["default_generation_settings"]["n_ctx"]
        if facts.get("chat_template_caps", {}).get("supports_tools") is False:
            note("Its chat template has no place for tools, so the agent will only be able to talk.", "yellow")
        model = Model(api=MODEL_API_CHAT, base_url=f"{url}/v1", name=served.name, role=role, context_tokens=window)
        gateway.connections.SetModel(SetModelRequest(model=model, key=key))
        show(f"Using {served.name}, with a window of {window:,} tokens.")
    for other in gateway.connections.ListModels(ListModelsRequest()).models:
        if earlier and other.base_url == f"{earlier.url}/v1":
            gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model", account=other.role))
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
    if as_json:
        show_json(model | {"has_key": stored.has_key})
    else:
        show(f"{model['name']} at {model['base_url']} ({model['api']} API, {'with' if stored.has_key else 'no'} key)")


@app.command("list")
def list_models(as_json: Json = False) -> None:
    """List the models of all roles."""
    rows = [{"id": each.role} | to_plain(each) for each in connect().connections.ListModels(ListModelsRequest()).models]
    columns = ("role", "name", "base_url", "api", "context_tokens")
    show_list(rows, columns, as_json, "No model is set; choose one with `housekey model set`.")


@app.command()
def remove(role: Annotated[str, typer.Argument(help="Its role, as `model list` shows it.")]) -> None:
    """Remove a model, and erase its key."""
    gateway = connect()
    if not (model := gateway.connections.GetModel(GetModelRequest(role=role)).model).role:
        raise StateError(f"No model has the role {role!r}; `housekey model list` shows those that are set.")
    gateway.connections.DeleteConnection(DeleteConnectionRequest(connector="model", account=model.role))
    show(f"Removed {model.name}.")
