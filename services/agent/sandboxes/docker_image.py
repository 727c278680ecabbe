"""The Docker images of the sandbox and the browser, built from `deploy/docker` and named after what they hold."""

import hashlib
import io
import tarfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from housekey.agent.sandboxes.backend import PACKAGE
from housekey.common.errors import StateError

if TYPE_CHECKING:
    from docker import APIClient

# What pyproject.toml lets the harness import from the rest of Housekey, with what those import.
_SHARED = (
    *(
        f"common/{name}.py"
        for name in ("__init__", "charsets", "errors", "files", "json_values", "rpc/__init__", "rpc/messages")
    ),
    *(f"formats/{name}.py" for name in ("__init__", "model_sdks", "provider_errors", "providers", "space_folders")),
    *(f"formats/{name}.py" for name in ("documents/*", "mail/__init__", "mail/body", "mail/mime", "page_text")),
)
_SOURCES = {
    "sandbox": ("agent/harness/**/*.py", "v1/*.py", *_SHARED),
    "browser": (
        "agent/harness/enter.py",
        "agent/browser/__init__.py",
        "agent/browser/driver/*.py",
        "agent/browser/driver/*.js",
        "v1/__init__.py",
        "v1/browser_pb2.py",
    ),
}


def recipe_folder() -> Path:
    """A wheel holds it inside the package, and a checkout beside it."""
    return next(folder for root in (PACKAGE, PACKAGE.parent) if (folder := root / "deploy" / "docker").is_dir())


@cache
def _context(kind: str) -> dict[str, bytes]:
    files = {"Dockerfile": recipe_folder() / f"{kind}.Dockerfile", f"{kind}.lock": recipe_folder() / f"{kind}.lock"}
    for pattern in ("__init__.py", "agent/__init__.py", *_SOURCES[kind]):
        files |= {f"housekey/{file.relative_to(PACKAGE)}": file for file in sorted(PACKAGE.glob(pattern))}
    return {name: file.read_bytes() for name, file in files.items()}


def image_tag(base_image: str, kind: str = "sandbox") -> str:
    return f"housekey-{kind}:" + hashlib.sha256(repr((base_image, _context(kind))).encode()).hexdigest()[:16]


def build_image(api: "APIClient", base_image: str, say: Callable[[str], None], kind: str = "sandbox") -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name, data in _context(kind).items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    archive.seek(0)
    has_bridge = any(network["Name"] == "bridge" for network in api.networks())
    steps = api.build(
        fileobj=archive,
        custom_context=True,
        tag=image_tag(base_image, kind),
        buildargs={"BASE_IMAGE": base_image},
        network_mode=None if has_bridge else "host",
        forcerm=True,
        rm=True,
        decode=True,
    )
    for step in steps:
        if error := step.get("error"):
            cause = " ".join(error.split())[-200:]
            raise StateError(f"The {kind} image could not be built on {base_image} ({cause}); see sandbox.base_image.")
        if step.get("stream", "").startswith("Step ") and " RUN " in step["stream"]:
            say(f"Building the {kind} image, once: {step['stream'].partition(' :')[0].lower()}")
