"""The scripted model: it plays a scenario's reference steps, and so tests the platform and never a model."""

import base64
import json
import shlex
from collections import deque
from collections.abc import Sequence
from email.message import EmailMessage
from typing import Any

from housekey.evaluation.demo.chat_stream import Move, call
from housekey.evaluation.scenario import Step, is_found
from housekey.evaluation.stand_ins.world import variable_for
from housekey.user_data.mentions import RECORD_LINE


class ScriptedModel:
    def __init__(self) -> None:
        self._steps: deque[Step] = deque()

    def play(self, steps: Sequence[Step]) -> None:
        self._steps = deque(steps)

    def next_move(self, messages: list[dict[str, Any]]) -> Move:
        seen = "\n".join(str(each["content"]) for each in messages if each["role"] != "assistant")
        if not self._steps:
            return "The script is over."
        step = self._steps.popleft()
        # A reply is written beforehand, so only these show that the platform brought what it rests on.
        # They are not quoted, since a check might find its words in them.
        if not all(is_found(pattern, seen) for pattern in step.if_seen):
            return "The script stopped at an if_seen."
        if any(is_found(pattern, seen) for pattern in step.unless_seen):
            return "The script stopped at an unless_seen."
        if step.request:
            return call("shell", command=_curl(step))
        arguments = dict(step.arguments)
        if pattern := arguments.get("replaces"):  # a script cannot know an id
            lines = (line for line in RECORD_LINE.finditer(seen) if is_found(str(pattern), line[0]))
            arguments["replaces"] = next((line[1] for line in lines), pattern)
        return step.reply or call(step.tool, **arguments)


def _curl(step: Step) -> str:
    method, url = step.request.split()
    body = ["-H", "Content-Type: application/json", "-d", json.dumps(_encoded(step.body))] if step.body else []
    variable = variable_for(url)
    credential = f' -H "Authorization: Bearer ${variable}"' if variable else ""
    return shlex.join(["curl", "-sSg", "-X", method, url, *body]) + credential


def _encoded(body: dict[str, Any]) -> dict[str, Any]:
    """Gmail wants a whole message under `raw`, which a script gives as its headers and its `text`."""
    return {
        key: value if not isinstance(value, dict) else _raw(value) if key == "raw" else _encoded(value)
        for key, value in body.items()
    }


def _raw(fields: dict[str, Any]) -> str:
    message = EmailMessage()
    for name in sorted(fields.keys() - {"text"}):
        message[name.title()] = " ".join(str(fields[name]).split())
    message.set_content(str(fields.get("text", "")))
    return base64.urlsafe_b64encode(bytes(message)).decode()
