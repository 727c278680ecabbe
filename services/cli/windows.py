"""Asks a model's server on the owner's own network how much it really reads. Ollama cuts a longer request silently."""

import json
import re
import urllib.request
from contextlib import suppress
from http.client import HTTPException
from typing import Any

from housekey.cli.output import note

_OLLAMAS_SMALLEST = 4096
_COMFORTABLE = 16_384
_NO_ANSWER = (OSError, HTTPException, ValueError, LookupError, TypeError)


def ask_server(url: str, question: object = None, key: str = "") -> Any:
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    request = urllib.request.Request(url, None if question is None else json.dumps(question).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=2) as reply:
        return json.loads(reply.read(8 << 20))


def served_window(base_url: str, name: str) -> int:
    """0 if the server is neither llama.cpp nor Ollama."""
    if not (server := re.match(r"http://[^/@?#\s]+(?=/|$)", base_url.strip())):
        return 0
    with suppress(*_NO_ANSWER):
        return int(ask_server(f"{server[0]}/props")["default_generation_settings"]["n_ctx"])
    with suppress(*_NO_ANSWER):
        if (window := _ollamas_window(server[0], name)) < _COMFORTABLE:
            mend = "start Ollama with OLLAMA_CONTEXT_LENGTH=32768, and set the model again with --context-tokens 32768"
            note(f"Housekey will keep within {window:,} tokens, which is little. For more, {mend}.", "yellow")
        return window
    return 0


def _ollamas_window(server: str, name: str) -> int:
    for loaded in ask_server(f"{server}/api/ps")["models"]:
        if loaded["name"] in (name, f"{name}:latest") and loaded.get("context_length"):
            return int(loaded["context_length"])
    # Until a model is loaded, only a window of its own can be known, and not the server's default.
    parameters = ask_server(f"{server}/api/show", {"model": name}).get("parameters", "")
    return int(found[1]) if (found := re.search(r"^num_ctx\s+(\d+)", parameters, re.M)) else _OLLAMAS_SMALLEST
