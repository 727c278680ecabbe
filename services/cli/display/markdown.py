"""A reply as it streams to a terminal. Like the console, it hides nothing: no link's address, no tag and no cell."""

from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.live import Live
from rich.markdown import Markdown, MarkdownElement, TableElement
from rich.table import Table
from rich.text import Text

from housekey.cli.output import console, safe
from housekey.common.markdown import keeping_signs

# Past these, a block is shown as it was written, since some Markdown takes long to parse or to lay out.
_MAX_CHARACTERS, _MAX_TOKENS = 20_000, 6000
# An entity could spell a character that `safe` has not seen, and a picture's address would not be shown.
_parser = keeping_signs(MarkdownIt("commonmark", {"html": False})).enable(["table", "strikethrough"])
_parser.disable(["entity", "reference", "image", "lheading"])


class _WholeTable(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Parsed(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {"table_open": _WholeTable}

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("", code_theme="ansi_dark", hyperlinks=False)
        for child in (child for token in tokens for child in token.children or ()):
            child.type = child.type.replace("softbreak", "hardbreak")
        self.parsed = tokens


def rendered(text: str) -> RenderableType:
    tokens = _parser.parse(text := safe(text)) if len(text) <= _MAX_CHARACTERS else []
    # Each level takes columns, until there is no room for the words.
    if not 0 < len(tokens) <= _MAX_TOKENS or max(token.level for token in tokens) > 12:
        return Text(safe(text).rstrip())
    columns = max(line.count("|") for line in text.split("\n")) if any(each.tag == "table" for each in tokens) else 0
    return Text(text.rstrip()) if 5 * columns > console().width else _Parsed(tokens)


def show_markdown(text: str) -> None:
    console().print(rendered(text), soft_wrap=False)


class StreamedReply:
    """Finished blocks are printed once, and only the last one is drawn again as it grows."""

    def __init__(self) -> None:
        self._pending = ""
        self._live = Live(console=console(), transient=True, get_renderable=self._last_block, refresh_per_second=12)

    def _last_block(self) -> RenderableType:
        return rendered(self._pending)

    def write(self, text: str) -> None:
        self._live.start()
        self._pending += text
        if len(self._pending) > _MAX_CHARACTERS:
            self._print(len(self._pending))
        elif "\n" in text:
            # A line that is not whole yet may still turn out to continue the block before it.
            lines = self._pending.split("\n")[:-1]
            starts = [each.map[0] for each in _parser.parse("\n".join(lines)) if each.map and not each.level]
            if len(starts) > 1:
                self._print(sum(len(line) + 1 for line in lines[: starts[-1]]))
                console().print()

    def _print(self, length: int) -> None:
        finished, self._pending = self._pending[:length], self._pending[length:]
        show_markdown(finished)

    def end(self) -> None:
        rest, self._pending = self._pending, ""
        self._live.stop()
        if rest.strip():
            show_markdown(rest)
