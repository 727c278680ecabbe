"""What a space's files may be, which of its migrations are due, and what its frame is served."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path

from housekey.common.errors import HousekeyError
from housekey.formats.space_folders import MAX_CODE_BYTES, MAX_FILES, TOO_MUCH_CODE
from housekey.formats.stored_files import media_type_of
from housekey.v1.spaces_pb2 import SpaceFile

INDEX, ID_START = "index.html", "spc_"
_BUILT_IN = {"housekey/style.css": ["style.css"], "housekey/chart.js": ["chart.umd.min.js", "chart-colours.js"]}
_PATH = re.compile(r"(?:[\w@][\w .@+-]*/)*[\w@][\w .@+-]*")
_MIGRATION = re.compile(r"migrations/([0-9]{1,6})(?:[_-][^/]*)?\.sql")
type Files = Mapping[str, bytes]


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def checked_name(written: str) -> str:
    if written.strip().startswith(ID_START):
        raise HousekeyError(f"{written[:40]!r} is a space's id; give its name.")
    name = re.sub(r"[ _]+", "-", written[:100].strip().lower())
    if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
        raise HousekeyError(f"A space's name has up to 40 letters a to z, digits and hyphens, unlike {name!r}.")
    return name


def require_room(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_CODE_BYTES:
        raise HousekeyError(TOO_MUCH_CODE)


def check_paths(paths: Collection[str]) -> None:
    if INDEX not in paths:
        raise HousekeyError(f"The folder has no {INDEX}.")
    for path in paths:
        if len(path) > 200 or not _PATH.fullmatch(path):
            raise HousekeyError(f"{path[:200]!r} should be a short path within the folder, of letters and digits.")
        if path.startswith("housekey/"):
            raise HousekeyError(f"Leave out {path}, since Housekey serves the folder housekey/ itself.")
        if path.startswith("migrations/") and not _MIGRATION.fullmatch(path):
            raise HousekeyError(f"{path} should be named like migrations/001.sql.")


def checked_files(listed: Iterable[SpaceFile]) -> Files:
    files = {file.path: file.content for file in listed}
    require_room(len(files), sum(map(len, files.values())))
    check_paths(files)
    return files


def due_migrations(files: Files, applied: Mapping[str, str]) -> tuple[list[tuple[str, str]], dict[str, str]]:
    """The path and text of each that is new, in order, and the digests of all that the data then has had."""
    numbered = sorted((int(found[1]), path) for path in files if (found := _MIGRATION.fullmatch(path)))
    due, digests = [], dict(applied)
    for number, path in numbered:
        try:
            text = files[path].decode("utf-8-sig")
        except UnicodeDecodeError:
            raise HousekeyError(f"{path} is not text in UTF-8.") from None
        digest, last = digest_of(" ".join(text.split()).encode()), max(map(int, digests), default=-1)
        if number > last:
            due.append((path, text))
            digests[str(number)] = digest
        elif digests.get(str(number)) != digest:
            cause = f"{path} is not the migration of that number that the data has had"
            raise HousekeyError(f"{cause}. Put a change into migrations/{last + 1:03}.sql.")
    return due, digests


@cache
def _asset(name: str) -> bytes:
    return (Path(__file__).parent / "assets" / name).read_bytes()


def built_in(path: str) -> bytes | None:
    return b"".join(map(_asset, _BUILT_IN[path])) if path in _BUILT_IN else None


def as_served(path: str, content: bytes) -> tuple[bytes, str]:
    """With its media type. A page gets the bridge before anything of its own, and a browser merges the two heads."""
    if (media_type := media_type_of(path)) != "text/html":
        return content, media_type
    start = b'<!doctype html><meta name="viewport" content="width=device-width, initial-scale=1">'
    # On one line, so that an error's line number is that of the file.
    bridge = b" ".join(line for line in map(bytes.strip, _asset("bridge.js").splitlines()) if line[:2] != b"//")
    return b"%b<script>%b</script>%b" % (start, bridge, content.removeprefix(b"\xef\xbb\xbf")), media_type
