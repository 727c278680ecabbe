"""A SKILL.md folder, as the command line sends it and the agent service reads it."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from housekey.common.errors import FileError
from housekey.common.files import decode_text
from housekey.common.rpc.messages import without_half_emoji
from housekey.formats import front_matter

MAIN_FILE = "SKILL.md"
MAX_FILES, MAX_BYTES = 200, 8 << 20
_MAX_DESCRIPTION, _MAX_PREAMBLE = 1024, 2000
_LEFT_OUT = ("__pycache__", "__MACOSX", "node_modules", "Thumbs.db")
TOO_LARGE = f"a skill may have {MAX_FILES} files, of {MAX_BYTES >> 20} MiB in all"


def paths_in(folder: Path) -> Iterator[Path]:
    """Hidden files and links stay behind: a skill must not carry a .env, or a file from elsewhere, into a sandbox."""
    for parent, folders, names in folder.walk():
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _LEFT_OUT)
        for path in (parent / name for name in sorted(names) if not name.startswith(".") and name not in _LEFT_OUT):
            if path.is_file() and not path.is_symlink():
                yield path


def read_skill_folder(folder: Path, shown_as: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    room = MAX_BYTES
    for path in paths_in(folder):
        name = path.relative_to(folder).as_posix().encode(errors="replace").decode()
        try:
            if len(files) == MAX_FILES or (room := room - path.stat().st_size) < 0:
                raise FileError(shown_as, 0, TOO_LARGE)
            files[MAIN_FILE if name.lower() == MAIN_FILE.lower() else name] = path.read_bytes()
        except OSError as error:
            raise FileError(f"{shown_as}/{name}", 0, f"cannot be read ({error.strerror})") from None
    return files


def _split(text: str) -> tuple[str, str]:
    """People put a licence, a comment or a heading above the properties."""
    yaml, body = front_matter.split(text)
    if not yaml and (start := text.find("\n---", 0, _MAX_PREAMBLE)) >= 0:
        later, rest = front_matter.split(text[start:])
        if {"name", "description"} <= front_matter.texts_in(later).keys() and "```" not in text[:start]:
            return later, text[:start] + "\n" + rest if rest.strip() else ""
    return yaml, body


def describe_skill(files: Mapping[str, bytes], folder_name: str, shown_as: str) -> tuple[str, str]:
    """Returns its name and its description, if it is sound."""
    if len(files) > MAX_FILES or sum(map(len, files.values())) > MAX_BYTES:
        raise FileError(shown_as, 0, TOO_LARGE)
    for path in files:
        parents = map(str, Path(path).parents)
        if (
            not path.isprintable()
            or len(path) > 200
            or {"", ".", ".."} & set(path.split("/"))
            or files.keys() & parents
        ):
            raise FileError(shown_as, 0, f"{path[:200]!r} is not a plain path within the skill")
    if MAIN_FILE not in files:
        raise FileError(shown_as, 0, f"holds no {MAIN_FILE}")
    file = f"{shown_as}/{MAIN_FILE}"
    yaml, body = _split(decode_text(files[MAIN_FILE], file))
    if not body.strip():
        raise FileError(file, 0, "holds no instructions")
    texts = front_matter.texts_in(yaml)
    name = re.sub(r"[^\w-]+", "-", (texts.get("name") or folder_name).lower()).strip("-")
    if not 0 < len(name) <= 64:
        raise FileError(file, 1, "needs a name of up to 64 characters, as `name: NAME` between two lines of ---")
    # Claude Code shows the model both.
    description = " ".join(filter(None, (texts.get(key) for key in ("description", "when_to_use"))))
    description = description or " ".join(body.strip().partition("\n")[0].lstrip("#").split())
    return name, without_half_emoji(description).replace("\0", "")[:_MAX_DESCRIPTION]


def instructions_in(files: Mapping[str, bytes]) -> str:
    return _split(decode_text(files[MAIN_FILE], MAIN_FILE))[1].strip()
