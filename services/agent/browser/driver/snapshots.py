"""Reads a page with its frames. Every act reads it in this one way, so the page cannot tell what was looked for."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from playwright.async_api import Error

from housekey.agent.browser.driver.documents import Document, Element, ElementError
from housekey.agent.browser.driver.hidden import MARK, hidden
from housekey.agent.browser.driver.limits import MAX_CHARACTERS, MAX_FRAMES, MAX_NODES

_SMALL_PAGE_ELEMENTS = 500
_NOT_PLAIN = ("BUTTON", "INPUT", "LABEL", "OPTION", "SELECT", "SUMMARY", "TEXTAREA", "#document", "#text")
_UNSEEN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
_LIKE_A_REF = re.compile(r"[\[［](?=\W{0,9}ref\b)|(?<=\bref)=", re.IGNORECASE)


def page_words(text: str, limit: int = MAX_CHARACTERS) -> str:
    """On one line, and with nothing that could pass for a ref."""
    text = _LIKE_A_REF.sub(lambda found: "≈" if found[0] == "=" else "(", " ".join(_UNSEEN.sub("", text).split()))
    text = hidden.remove_from(text.encode(errors="replace").decode())
    return text if len(text) <= limit else text[:limit] + "…"


def _plain_and_listening(nodes: Any, strings: list[str]) -> Iterator[int]:
    for at in nodes["isClickable"]["index"]:
        is_link = any(strings[name] == "href" for name in nodes["attributes"][at][::2])
        if not is_link and strings[nodes["nodeName"][at]] not in _NOT_PLAIN:
            yield nodes["backendNodeId"][at]


@dataclass(frozen=True)
class Item:
    # "control", "heading", "alert", "text" or "frame".
    kind: str
    text: str
    # Items with the same one stand side by side.
    line: tuple[str, int] = field(default=("", 0), compare=False)
    element: Element | None = None
    role: str = ""
    value: str = ""
    flags: tuple[str, ...] = ()
    options: tuple[str, ...] = ()
    # It has no name of its own, and `text` is from around it.
    is_hinted: bool = False


@dataclass
class Snapshot:
    document: Document
    title: str = ""
    items: list[Item] = field(default_factory=list)
    is_cut: bool = False
    _documents: dict[str, Document] = field(default_factory=dict)
    _size: int = 0
    _frames: int = MAX_FRAMES
    _nodes: int = MAX_NODES
    _characters: int = MAX_CHARACTERS

    @property
    def shows_a_secret(self) -> bool:
        return any(MARK in f"{each.text}{each.value}" or "unmasked" in each.flags for each in self.items)

    @classmethod
    async def of(cls, document: Document) -> "Snapshot":
        snapshot = await cls._read(document)
        return await cls._read(document) if await snapshot._find_listening() else snapshot

    @classmethod
    async def _read(cls, document: Document) -> "Snapshot":
        snapshot = cls(document)
        snapshot.title = await snapshot._add(document)
        return snapshot

    async def _find_listening(self) -> bool:
        """Some controls are plain elements with a listener. Only small pages are searched, for the time it takes."""
        if self.is_cut or self._size > _SMALL_PAGE_ELEMENTS:
            return False
        # DOMDebugger.getEventListeners would be quicker, but it runs the page's getters and can crash the renderer.
        whole = await self.document.send("DOMSnapshot.captureSnapshot", {"computedStyles": []})
        strings, news = whole["strings"], []
        for each in whole["documents"]:
            if document := self._documents.get(strings[each["frameId"]]):
                news.append(await document.note_listening(set(_plain_and_listening(each["nodes"], strings))))
        return any(news)

    async def _add(self, document: Document) -> str:
        found = await document.capture(self._nodes, self._characters)
        self._nodes, self._characters = self._nodes - found["nodes"], self._characters - found["characters"]
        self._documents[document.frame_id] = document
        self._size += found["size"]
        self.is_cut |= found["isCut"]
        for each in found["items"]:
            text, line = page_words(each["text"]), (document.frame_id, each["line"])
            if each["kind"] == "frame":
                await self._add_frame(document, each["id"], text, line)
            elif each["kind"] == "control":
                value = page_words(f"'{each['value']}'")[1:-1]  # with any space at its ends
                state = value, tuple(each["flags"]), tuple(map(page_words, each.get("options", ())))
                self.items.append(
                    Item("control", text, line, Element(document, each["id"]), each["role"], *state, each["isHinted"])
                )
            elif text := text.strip("| "):
                self.items.append(Item(each["kind"], text, line))
        return page_words(found["title"])

    async def _add_frame(self, parent: Document, element_id: int, name: str, line: tuple[str, int]) -> None:
        self._frames -= 1
        if self._frames < 0:
            self.is_cut = True
            return
        with suppress(Error, ElementError):  # it has gone meanwhile
            frame = await parent.frame_at(element_id)
            origin = "that did not load" if frame.is_error_page else f"of {frame.origin or 'no known site'}"
            self.items.append(Item("frame", f"frame {origin} {name}".strip(), line))
            try:
                if not frame.is_error_page:
                    await self._add(frame)
            finally:
                self.items.append(Item("frame", "end of frame", (frame.frame_id, -1)))
