"""A tool's output as the model gets it."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path


class ToolError(Exception):
    """The model reads it in place of a result."""


def write_bytes(path: str, data: bytes) -> Path:
    file = Path(path).expanduser()
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file


def as_data(source: str, text: str) -> str:
    """Someone else's words, in a frame that they cannot close."""
    inside = re.sub(r"(?i)<(?=\s*+/?\s*+data\b)", "&lt;", text)
    return f'<data from="{re.sub(r"""["<>\s]""", "_", source[:200])}">\n{inside}\n</data>'


def excerpt(text: str, characters: int) -> str:
    half, excess = characters // 2, len(text) - characters
    if excess <= 0:
        return text
    data = text.encode(errors="replace")
    file, where = f"~/.outputs/{hashlib.sha256(data).hexdigest()[:8]}.txt", ""
    with suppress(OSError):
        write_bytes(file, data)
        where = f"; all is in {file}"
    return f"{text[:half]}\n({excess:,} characters left out{where})\n{text[-half:]}"
