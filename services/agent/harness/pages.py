"""Fetches a URL as text that a model can read."""

import asyncio
from collections.abc import Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING

import httpx2

from housekey.agent.harness.outputs import keep
from housekey.agent.harness.reading.text import encoding_of
from housekey.common.charsets import codec_for

if TYPE_CHECKING:
    from housekey.formats.page_text import Page

_MAX_BYTES = 4 << 20
_MAX_REDIRECTS = 10
WAIT_SECONDS = 3700  # longer than an approval can be held
# Longer ones go to a file.
_MAX_SURROUNDINGS = 500


async def fetch(url: str, headers: Mapping[str, str]) -> tuple[httpx2.Response, bytes]:
    """Raises OSError if there is no answer."""
    if not url.lower().startswith(("http://", "https://")):
        raise ValueError("the URL must start with https:// or http://")
    try:
        async with httpx2.AsyncClient(headers={"User-Agent": "Housekey", **headers}, timeout=WAIT_SECONDS) as client:
            request = client.build_request("GET", url)
            # The library would follow redirects itself, but read each one's body with no limit.
            for _ in range(_MAX_REDIRECTS + 1):
                async with aclosing(await client.send(request, stream=True)) as response:
                    if response.next_request is None:
                        return response, await _start_of(response)
                    request = response.next_request
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise OSError(str(error) or type(error).__name__) from None
    raise OSError(f"it redirects more than {_MAX_REDIRECTS} times")


async def _start_of(response: httpx2.Response) -> bytes:
    data = bytearray()
    async for piece in response.aiter_bytes():
        data += piece
        if len(data) >= _MAX_BYTES:
            break
    return bytes(data[:_MAX_BYTES])


async def fetch_text(url: str) -> tuple[int, str, bool]:
    """Returns the status, the text, and whether the guard gave them."""
    response, data = await fetch(url, {})
    notes = [f"(Redirected to <{response.url}>)"] if response.url != httpx2.URL(url) else []
    text = await asyncio.to_thread(_text_of, response, data)
    return response.status_code, "\n".join([*notes, text]), "Housekey-Verdict" in response.headers


def _text_of(response: httpx2.Response, data: bytes) -> str:
    # Most runs fetch no page, and these take a twentieth of a run's start.
    from bs4.dammit import EncodingDetector

    from housekey.formats.page_text import read_page

    kind = response.headers.get("Content-Type", "text/plain").partition(";")[0].strip().lower()
    is_whole, is_page = len(data) < _MAX_BYTES, "html" in kind
    if not (encoding := encoding_of(data)):
        if not is_whole:
            return f"({kind}, not text, and larger than {_MAX_BYTES >> 20} MiB; download it with the shell)"
        return f"({kind}, not text; it is saved for read_file as {keep(data, 'download')})"
    declared = response.charset_encoding or EncodingDetector.find_declared_encoding(data, is_html=is_page)
    text = data.decode(codec_for(declared or "") or encoding, "replace").removeprefix("\ufeff")
    notes = [] if is_whole else [f"(Only its first {_MAX_BYTES >> 20} MiB were read.)"]
    return "\n".join([*notes, _told(read_page(text, str(response.url))) if is_page else text])


def _told(page: "Page") -> str:
    lines = [f"(It redirects a browser to <{page.moves_to}>)"] if page.moves_to else []
    if page.needs_scripts:
        lines.append("(It has little text, and seems to need scripts, which fetch_url does not run.)")
    lines.append(page.content)
    # Beside so little content, what was taken for a menu may be all that the page has to say.
    if len(page.surroundings) > _MAX_SURROUNDINGS and len(page.content) > _MAX_SURROUNDINGS:
        lines.append(f"(Its menus, header and footer are in {keep(page.surroundings.encode(errors='replace'), 'txt')})")
    elif page.surroundings:
        lines += ["(Its menus, header and footer:)", page.surroundings]
    return "\n".join(filter(None, lines))
