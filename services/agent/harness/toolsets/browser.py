"""Use pages that need scripts, clicks, forms or the owner's login."""

import asyncio
import tempfile
from collections.abc import Iterator
from pathlib import Path

from housekey.agent.harness.host import Host
from housekey.agent.harness.outputs import Output, ToolError, as_data
from housekey.v1.browser_pb2 import BrowserAct, BrowserEntry, BrowserResult, BrowserSignIn
from housekey.v1.harness_pb2 import BrowseRequest

_PIECE_BYTES = 1 << 20


async def _act(host: Host, act: BrowserAct, upload: Path | None = None) -> tuple[str, Path | None]:
    """Returns what the model reads, and where the file is that came with it."""

    def requests() -> Iterator[BrowseRequest]:
        yield BrowseRequest(act=act)
        if upload:
            with upload.open("rb") as opened:
                yield from (BrowseRequest(data=data) for data in iter(lambda: opened.read(_PIECE_BYTES), b""))

    result = BrowserResult()
    with tempfile.TemporaryDirectory(dir=Path.home(), prefix=".download-") as scratch:
        with (part := Path(scratch, "part")).open("wb") as opened:
            async for response in host.Browse(requests()):
                opened.write(response.data)
                result = response.result
        if result.failed:
            raise ToolError(as_data("browser", result.text))
        if not result.file_name:
            return as_data("browser", result.text), None
        return as_data("browser", result.text), await asyncio.to_thread(_move_in, part, result.file_name)


def _move_in(part: Path, name: str) -> Path:
    """Each in a folder of its own, so that none replaces another."""
    (downloads := Path.home() / "downloads").mkdir(exist_ok=True)
    return part.replace(Path(tempfile.mkdtemp(dir=downloads, prefix=""), Path(name).name.lstrip(".") or "file"))


async def _say(host: Host, **kind: object) -> str:
    return (await _act(host, BrowserAct(**kind)))[0]  # type: ignore[arg-type]


async def browser_open(host: Host, url: str) -> str:
    """Open a page. Its controls come with refs, such as e7, and after each act comes what changed."""
    return await _say(host, open=url.strip())


async def browser_click(host: Host, ref: str) -> str:
    """Click a control."""
    return await _say(host, click=ref)


async def browser_type(host: Host, ref: str, text: str) -> str:
    """Replace what a field holds. The first entry on a site may need the owner's yes."""
    return await _say(host, type=BrowserEntry(ref=ref, text=text))


async def browser_select(host: Host, ref: str, option: str) -> str:
    """Choose an option of a list, by its words."""
    return await _say(host, select=BrowserEntry(ref=ref, text=option))


async def browser_press(host: Host, key: str) -> str:
    """Press a key, such as Enter, Tab, Escape or ArrowDown."""
    return await _say(host, press=key)


async def browser_scroll(host: Host, to: str = "down") -> str:
    """Scroll down, up, to the top, the bottom or a ref. Only for a page that loads more as it scrolls."""
    return await _say(host, scroll=to)


async def browser_back(host: Host) -> str:
    """Go back."""
    return await _say(host, back=True)


async def browser_wait(host: Host, words: str = "") -> str:
    """Wait until the page shows these words, or until it is quiet."""
    return await _say(host, wait=words)


async def browser_find(host: Host, words: str) -> str:
    """List the controls and lines that hold these words."""
    return await _say(host, find=words)


async def browser_look(host: Host, part: int = 1) -> str:
    """Show the page's controls again."""
    return await _say(host, look=part)


async def browser_read(host: Host, part: int = 1) -> str:
    """Read the page's text."""
    return await _say(host, read=part)


async def browser_screenshot(host: Host) -> Output:
    """Look at the page."""
    text, file = await _act(host, BrowserAct(screenshot=True))
    assert file
    return Output(f"{text}\nIt is at {file}.", {str(file): "image/png" if file.suffix == ".png" else "image/jpeg"})


async def browser_tabs(host: Host, number: int = 0) -> str:
    """List the tabs, or switch to one."""
    return await _say(host, tab=number)


async def browser_upload(host: Host, ref: str, path: str) -> str:
    """Give a file of the workspace to a control that asks for one."""
    if not (file := await asyncio.to_thread(_ordinary_file, path)):
        raise ToolError(f"{path} is not an ordinary file, or does not exist.")
    return (await _act(host, BrowserAct(upload=BrowserEntry(ref=ref, text=file.name)), file))[0]


async def browser_download(host: Host, ref: str = "") -> str:
    """Save what a control downloads, or without a ref the download that has begun."""
    text, file = await _act(host, BrowserAct(download=ref))
    return f"{text}\nIt is at {file} (data)." if file else text


async def browser_dialog(host: Host, accept: bool, text: str = "") -> str:
    """Answer the page's dialog."""
    return await _say(host, dialog=BrowserEntry(ref="accept" if accept else "dismiss", text=text))


async def browser_sign_in(host: Host, user_ref: str = "", password_ref: str = "") -> str:
    """On one of the owner's sites, fill in the stored login and press Enter. Give the refs of the fields it has."""
    return await _say(host, sign_in=BrowserSignIn(user_ref=user_ref, password_ref=password_ref))


async def browser_hand_over(host: Host, reason: str) -> str:
    """Ask the owner to take over, as for a code, a CAPTCHA or a payment. Say what they should do."""
    return await _say(host, hand_over=reason)


def _ordinary_file(path: str) -> Path | None:
    return file if (file := Path(path).expanduser()).is_file() else None


TOOLS = (
    browser_open,
    browser_click,
    browser_type,
    browser_select,
    browser_press,
    browser_scroll,
    browser_back,
    browser_wait,
    browser_find,
    browser_look,
    browser_read,
    browser_screenshot,
    browser_tabs,
    browser_upload,
    browser_download,
    browser_dialog,
    browser_sign_in,
    browser_hand_over,
)
