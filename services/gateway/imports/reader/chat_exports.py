"""What the exports of ChatGPT and Claude have in common."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

from housekey.gateway.imports.reader.large_json import MAX_OBJECT_MIB, objects_in
from housekey.gateway.imports.reader.source import Source
from housekey.gateway.imports.reader.tree import File, Tree

_SHARD = re.compile(r"conversations[-_ (\d)]*\.json", re.IGNORECASE)
# Claude hands out an archive for each kind of data, and OpenAI's privacy portal packs archives into an archive.
_PART = re.compile(
    r"(?:(?:conversations|projects|memories)-\d{3}|conversations_.{0,200}chatgpt-\d{1,6})(?: ?\(\d{1,3}\))?\.zip",
    re.IGNORECASE,
)


def shards_of(tree: Tree) -> list[File]:
    return [file for file in tree.files.values() if _SHARD.fullmatch(file.pure.name)]


def packed_parts_of(tree: Tree) -> list[File]:
    return [file for file in tree.files.values() if _PART.fullmatch(file.pure.name)]


def objects_of(source: Source, files: Iterable[File]) -> Iterator[tuple[File, str, dict[str, Any]]]:
    """Each with its file, and where it stands."""
    for file in files:
        with source.reading(file.name), source.stream(file, "replace", may_guess=True) as opened:
            for number, each in enumerate(objects_in(partial(_read, source, opened), file.name, "conversations"), 1):
                where = f"{file.name}, conversation {number}"
                if each is None:
                    source.skip(where, f"It is larger than {MAX_OBJECT_MIB} MiB, or is nested too deeply.", True)
                elif not isinstance(each, dict):
                    source.skip(where, "It is not a JSON object.", is_damage=True)
                else:
                    yield file, where, each


def _read(source: Source, opened: IO[str], count: int) -> str:
    source.bytes_read += len(text := opened.read(count))
    return text


def skip_the_rest(source: Source) -> None:
    files = source.tree.under("")
    source.skip_files([each for each in files if each.name.endswith(".zip")], "It is an archive of other things.")
    source.skip_files(files, "It is an attachment, a second view of the chats, or about the account.")
