"""Which files of a folder make up a policy. Sentinel reads the home, and the CLI reads a draft."""

import re
from pathlib import Path

from housekey.common.errors import FileError
from housekey.common.files import read_edited_file

# Hidden files are editors' swap and lock files.
_PART = r"/[^/.\0][^/\0]*"
POLICY_FILE = re.compile(rf"rules\.(?i:ya?ml)|connectors{_PART}\.(?i:ya?ml)|policies({_PART})+\.(rego|json|ya?ml)")


def policy_name(written: str) -> str:
    """A file that is passed over drops its restrictions in silence, so `Rules.yaml` and `a.REGO` count too."""
    endings = r"\.\w+$" if written.startswith("policies/") else r"^rules\."
    return re.sub(f"(?i){endings}", lambda found: found[0].lower(), written)


def is_data(name: str) -> bool:
    return name.startswith("policies/") and not name.endswith(".rego")


def policy_paths(folder: Path) -> dict[str, Path]:
    paths = [*folder.glob("rules.*", case_sensitive=False), *folder.glob("connectors/*"), *folder.glob("policies/**/*")]
    named = {policy_name(path.relative_to(folder).as_posix()): path for path in sorted(paths)}
    return {name: path for name, path in named.items() if POLICY_FILE.fullmatch(name)}


def read_policy_files(folder: Path) -> dict[str, str | FileError]:
    files: dict[str, str | FileError] = {}
    for name, path in policy_paths(folder).items():
        try:
            files[name] = read_edited_file(path, name)
        except FileError as error:
            files[name] = error
    return files
