"""What an MCP server returns, as text and pictures for the model. Whatever is not text is kept as a file."""

import base64
import mimetypes
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from housekey.agent.harness.outputs import Output, ToolError, keep
from housekey.agent.harness.reading.files import read

READ_RESOURCE = "resources/read"
_MAX_PICTURES = 8


async def output_of(server: str, contents: Iterable[Any]) -> Output:
    lines, pictures = [], dict[str, str]()
    for content in contents:
        item = getattr(content, "resource", content)
        name, kind = str(getattr(item, "uri", "")), getattr(item, "mime_type", None) or ""
        if (text := getattr(item, "text", None)) is not None:
            lines.append(f"{name}:\n{text}" if name else text)
        elif (encoded := getattr(item, "data", None) or getattr(item, "blob", None)) is not None:
            path = keep(base64.b64decode(encoded), (mimetypes.guess_extension(kind) or ".bin")[1:])
            lines.append(f"({name or kind} is in {path})")
            if kind.startswith("image/") and len(pictures) < _MAX_PICTURES:
                with suppress(ToolError):  # the file is there all the same
                    pictures |= (await read(path)).pictures
        else:
            lines.append(
                f'{getattr(item, "name", "")}: get it with use_tool {server}.{READ_RESOURCE} {{"uri": "{name}"}}'
            )
    return Output("\n".join(lines), pictures)
