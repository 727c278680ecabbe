"""A frame's document, reached through an isolated world of our own. A call fails once the frame has navigated."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from playwright.async_api import Error

from housekey.agent.browser.driver.errors import ActError
from housekey.agent.browser.driver.limits import CAPTURE_SECONDS

type Send = Callable[[str, dict[str, Any]], Awaitable[Any]]

_FUNCTIONS = (
    "address, capture, defaultButton, describe, elementOf, erase, fileField, focus, linkOf, noteListening, noteRoot, "
    "obstacle, pressCharacter, progress, reveal, scroll, select, source, storage, type, typePassword"
)
_SOURCE = "\n".join(Path(__file__).with_name(name).read_text() for name in ("reading.js", "acting.js"))
_SCRIPT = f"(() => {{ {_SOURCE}\nreturn {{ {_FUNCTIONS} }}; }})()"
# As one string, which crosses Playwright much faster than many objects. Half an emoji could not be sent on.
_CALL = """function (name, ...values) {
  const mended = (_, each) => (typeof each === "string" ? each.toWellFormed() : each);
  return JSON.stringify(this[name](...values) ?? null, mended);
}"""
_FETCH = "function (name, id) { return this[name](id); }"
# What one reading of a document looks into.
_MAX_CUSTOM_ELEMENTS, _MAX_LISTENING = 50, 100


class ElementError(ActError):
    """Its message follows the element's ref."""


@dataclass(frozen=True)
class Handle:
    """A node as an argument."""

    object_id: str


def is_web(url: str) -> bool:
    return url.startswith(("http://", "https://"))


class Document:
    def __init__(self, send: Send, frame_id: str, context_id: int, object_id: str) -> None:
        self.send, self.frame_id, self._context_id, self._object_id = send, frame_id, context_id, object_id
        # Empty if nobody can be named as its author. Neither changes while the document lives.
        self.origin, self.is_error_page = "", False
        self._frames: dict[int, Document] = {}
        self._listening: set[int] = set()

    @classmethod
    async def enter(cls, send: Send, frame_id: str, owner: "Element | None" = None) -> "Document":
        world = await send("Page.createIsolatedWorld", {"frameId": frame_id, "worldName": "housekey"})
        made = await send("Runtime.evaluate", {"expression": _SCRIPT, "contextId": world["executionContextId"]})
        document = cls(send, frame_id, world["executionContextId"], made["result"]["objectId"])
        address = await document.call("address")
        # The URL's comes first, since a sandboxed frame has no origin but is still its host's code.
        document.origin = next(filter(is_web, (address["urlOrigin"], address["origin"])), "")
        document.is_error_page = address["url"].startswith("chrome-error:")
        # A stranger's frame can send itself to a data: URL, so that is the parent's only if the parent named it.
        if owner and not document.origin and address["url"] in ("about:srcdoc", await owner.call("source")):
            document.origin = "" if address["url"] == "about:blank" else owner.document.origin
        return document

    async def _run(self, function: str, *values: Any) -> Any:
        arguments = [{"objectId": each.object_id} if isinstance(each, Handle) else {"value": each} for each in values]
        call = {"objectId": self._object_id, "functionDeclaration": function, "arguments": arguments}
        answer = await self.send("Runtime.callFunctionOn", call)
        if thrown := answer.get("exceptionDetails"):
            raise ElementError(thrown.get("exception", {}).get("value") or "could not be used")
        return answer["result"]

    async def call(self, name: str, *values: Any) -> Any:
        return json.loads((await self._run(_CALL, name, *values))["value"])

    async def fetch(self, name: str, element_id: int) -> str:
        """The object id of the node that the function returns, or nothing."""
        return str((await self._run(_FETCH, name, element_id)).get("objectId", ""))

    async def resolve(self, node_id: int) -> Handle:
        found = await self.send("DOM.resolveNode", {"backendNodeId": node_id, "executionContextId": self._context_id})
        return Handle(found["object"]["objectId"])

    async def is_alive(self) -> bool:
        with suppress(Error):
            return bool(await self.call("progress"))
        return False

    async def frame_at(self, element_id: int) -> "Document":
        known = self._frames.get(element_id)
        if not (known and await known.is_alive()):
            if not (frame_id := (await self._node(element_id)).get("frameId")):
                raise ElementError("is not a page")
            self._frames[element_id] = await Document.enter(self.send, frame_id, Element(self, element_id))
        return self._frames[element_id]

    async def capture(self, nodes: int, characters: int) -> Any:
        found = await self.call("capture", nodes, characters, CAPTURE_SECONDS)
        news = await asyncio.gather(*map(self._open_root, found["unopened"][:_MAX_CUSTOM_ELEMENTS]))
        return await self.call("capture", nodes, characters, CAPTURE_SECONDS) if any(news) else found

    async def _node(self, element_id: int) -> Any:
        element = {"objectId": await self.fetch("elementOf", element_id), "depth": 0}
        return (await self.send("DOM.describeNode", element))["node"]

    async def _open_root(self, element_id: int) -> bool:
        with suppress(ElementError):
            roots = (await self._node(element_id)).get("shadowRoots", ())
            closed = [await self.resolve(each["backendNodeId"]) for each in roots if each["shadowRootType"] == "closed"]
            await self.call("noteRoot", element_id, *closed)
            return bool(closed)
        return False

    async def note_listening(self, node_ids: set[int]) -> bool:
        """Says whether any is new."""
        new = sorted(node_ids - self._listening)[:_MAX_LISTENING]
        self._listening.update(new)
        # Some may have gone meanwhile.
        found = await asyncio.gather(*map(self.resolve, new), return_exceptions=True)
        if handles := [each for each in found if isinstance(each, Handle)]:
            await self.call("noteListening", *handles)
        return bool(handles)


@dataclass(frozen=True)
class Element:
    document: Document
    id: int

    async def call(self, name: str, *values: Any) -> Any:
        return await self.document.call(name, self.id, *values)
