"""Where a small model is kept. A setting gives its name on Hugging Face, or a folder."""

import re
from pathlib import Path

from housekey.common.home import cache_folder


def is_hub_name(model: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", model))


def folder_of(model: str, home: Path) -> Path:
    if is_hub_name(model):
        return cache_folder() / "models" / model.replace("/", "--")
    return home / Path(model).expanduser()
