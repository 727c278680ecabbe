"""Housekey's own Python, as a bubblewrap sandbox gets it."""

import os
import shutil
import site
import sys
from pathlib import Path

import housekey
from housekey.agent.sandboxes.backend import CODE, INSTALLED

# Where a sandbox finds what `write_environment` makes.
ENVIRONMENT = f"{CODE}/python"
# In a checkout this is a link.
IMPORTED_FROM = Path(housekey.__file__).parent


def python_folders() -> list[Path]:
    """Only these parts of each prefix, which may be a folder as wide as ~/.local."""
    prefixes = {Path(sys.prefix), Path(sys.base_prefix), Path(sys.executable).resolve().parent.parent}
    folders = [prefix / part for prefix in sorted(prefixes) for part in ("bin", "lib", "lib64", "pyvenv.cfg")]
    folders += map(Path, library_paths())
    return [folder for folder in folders if folder.exists() and not folder.is_relative_to("/usr")]


def library_paths() -> list[str]:
    return [path for path in (*site.getsitepackages(), site.getusersitepackages()) if path in sys.path]


def write_environment(folder: Path) -> None:
    """A virtual environment that has our libraries and, unlike our own, allows a user's packages.

    It is read-only in the sandbox, so pip installs to the workspace, as it does in an image.
    """
    python, name = Path(os.path.realpath(sys.executable)), f"python3.{sys.version_info.minor}"
    libraries = f"lib/{name}/site-packages"
    pip = f'#!/bin/sh\nexec {ENVIRONMENT}/bin/python3 -P -m pip "$@"\n'
    files = {
        "pyvenv.cfg": f"home = {python.parent}\ninclude-system-site-packages = true\n",
        # The workspace comes first, so that a library of ours can be upgraded there.
        f"{libraries}/housekey.pth": "\n".join([f"{INSTALLED}/{libraries}", *library_paths()]),
        "bin/pip": pip,
        "bin/pip3": pip,
    }
    shutil.rmtree(folder, ignore_errors=True)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    for each in (folder, *folder.rglob("*")):
        each.chmod(0o755)
    for link in ("python", "python3", name):
        (folder / "bin" / link).symlink_to(python)
