"""Installs other projects, each apart from Housekey and from the rest, since they pin libraries."""

import subprocess
import sys
from pathlib import Path

from housekey.common.home import cache_folder


def python_with(package: str, *more: str) -> Path:
    folder, uv = cache_folder() / "programs" / package, Path(sys.executable).with_name("uv")
    if not (folder / ".complete").exists():
        subprocess.run([uv, "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run(
            [uv, "pip", "install", "-q", "--compile-bytecode", "--python", folder, package, *more], check=True
        )
        (folder / ".complete").touch()
    return folder / "bin/python"
