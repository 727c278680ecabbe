"""Shows a space's app once, at a phone's size, and ends. Its arguments are those of the driver.

Its sandbox has no way out. It asks the agent service for each file and query, as agent/spaces/preview.py describes.
"""

import asyncio
import base64
import json
import os
import sys
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from playwright.async_api import Error, Page, Route, async_playwright

from housekey.agent.browser.driver.pipe import read_request, write_response
from housekey.v1.browser_pb2 import DriverResponse

_PIECE_BYTES = 1 << 20
_QUIET_SECONDS, _SETTLING_SECONDS, _SCRIPT_SECONDS = 0.5, 5, 10
_WIDTH, _HEIGHT, _MAX_HEIGHT = 360, 640, 2000
# The page is its own parent here, so this answers in the console's place.
_CONSOLE = """addEventListener("message", async ({ data }) => {
  const answer = ["sql", "error", "offer"].includes(data?.kind) && (await tellHousekey(data));
  if (answer) postMessage({ kind: "answer", id: data.id, ...answer }, "*");
});"""


def _send(value: object) -> None:
    data = json.dumps(value).encode()
    for piece in (*(data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES)), b""):
        write_response(DriverResponse(data=piece))


def _receive() -> Any:
    return json.loads(b"".join(iter(lambda: (read_request() or sys.exit()).data, b"")))


class _Visit:
    def __init__(self, page: Page, order: dict[str, Any]) -> None:
        self._page, self._order, self._turn, self._activity = page, order, asyncio.Lock(), asyncio.Event()
        self._notes: dict[str, None] = {}

    async def ask(self, question: object) -> Any:
        async with self._turn:
            _send(question)
            answer = await asyncio.to_thread(_receive)
        self._activity.set()
        return answer

    async def _serve(self, route: Route) -> None:
        folder, url = self._order["folder"], route.request.url.partition("?")[0]
        file = await self.ask({"file": unquote(url.removeprefix(folder))}) if url.startswith(folder) else {}
        headers = self._order["headers"] | {"Content-Type": f"{file.get('type', 'text/plain')}; charset=utf-8"}
        await route.fulfill(status=200 if file else 404, headers=headers, body=base64.b64decode(file.get("data", "")))

    async def _hear(self, message: dict[str, Any]) -> Any:
        if message["kind"] == "sql":
            return await self.ask({"sql": message.get("statements")})
        self._note(f"{'Error' if message['kind'] == 'error' else 'It offers'}: {message.get('text')}")
        return None

    def _note(self, text: str) -> None:
        if len(self._notes) < 20:
            self._notes[text[:500]] = None

    async def _settle(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SETTLING_SECONDS):
                while True:
                    self._activity.clear()
                    await asyncio.sleep(_QUIET_SECONDS)
                    if not (self._activity.is_set() or self._turn.locked()):
                        break

    async def show(self) -> dict[str, Any]:
        page = self._page
        page.on("dialog", lambda dialog: dialog.accept())
        await page.route("**", self._serve)
        await page.expose_function("tellHousekey", self._hear)
        await page.add_init_script(_CONSOLE)
        await page.goto(self._order["folder"])
        await self._settle()
        if script := self._order["script"]:
            try:
                await asyncio.wait_for(page.evaluate(f"async () => {{ {script}\n}}"), _SCRIPT_SECONDS)
            except (Error, TimeoutError) as error:
                self._note(f"Your script failed: {str(error).partition(chr(10))[0] or 'it did not end'}")
            await self._settle()
        measures = "(page => [page.scrollWidth, page.scrollHeight, page.innerText])(document.documentElement)"
        width, height, text = await page.evaluate(measures)
        if width > _WIDTH:
            self._note(f"Error: the page is {width} px wide, and a phone has {_WIDTH}.")
        size = {"x": 0, "y": 0, "width": _WIDTH, "height": min(max(height, _HEIGHT), _MAX_HEIGHT)}
        picture = await page.screenshot(full_page=True, clip=size)  # type: ignore[arg-type]
        lines = [*(self._notes or ["No errors."]), "Its text:", str(text)[:2000]]
        return {"text": "\n".join(lines), "picture": base64.b64encode(picture).decode()}


async def _preview(program: str) -> None:
    order = _receive()
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        page = await browser.new_page(
            viewport={"width": _WIDTH, "height": _HEIGHT},
            color_scheme="dark" if order["is_dark"] else "light",
            timezone_id=order["zone"],
        )
        await (visit := _Visit(page, order)).ask(await visit.show())


if __name__ == "__main__":
    try:
        asyncio.run(_preview(next(filter(os.path.exists, sys.argv[2:]), "chromium")))
    except Error as error:
        sys.exit(error.message.partition("\n")[0][:150])
