"""Fills in the chart's template for a sandbox's pod. All that confines the pod is in that."""

import copy
import hashlib
import json
from pathlib import Path
from typing import Any

from housekey.agent.sandboxes.backend import Files
from housekey.common.settings import Sandbox

_CONVERSATION_LABEL = "housekey/conversation"


def user_of(conversation_id: str) -> int:
    """The kernel counts a user's processes across all pods of a node, so each conversation has a user of its own."""
    return 10_000 + int.from_bytes(hashlib.sha256(conversation_id.encode()).digest()[:4]) % 50_000


class PodSpecs:
    def __init__(self, folder: Path, settings: Sandbox) -> None:
        self._settings = settings
        self._pod = json.loads((folder / "pod.json").read_text())
        self._image = (folder / "image").read_text()
        self.browser_image = (folder / "browser-image").read_text()
        self.namespace: str = self._pod["metadata"]["namespace"]
        self.labels: dict[str, str] = self._pod["metadata"]["labels"]

    def pod(self, name: str, conversation_id: str, files: Files, environment: dict[str, str], is_browser: bool) -> Any:
        pod, user = copy.deepcopy(self._pod), user_of(conversation_id)
        spec, (container,) = pod["spec"], pod["spec"]["containers"]
        placed = {name: file for name, file in files.items() if file[1]}
        pod["metadata"]["name"] = name
        pod["metadata"]["annotations"] |= {f"housekey/{name}": text for name, (text, _) in placed.items()}
        pod["metadata"]["labels"][_CONVERSATION_LABEL] = conversation_id
        spec["securityContext"] |= {"runAsUser": user, "runAsGroup": user, "fsGroup": user}
        for each in (container, *spec.get("initContainers", ())):
            each.setdefault("image", self._image)
            each["env"] = [{"name": name, "value": value} for name, value in environment.items()]
        if is_browser:
            container["image"] = self.browser_image
        container["resources"]["limits"]["memory"] = f"{self._settings.memory_mb}Mi"

        items = [
            {"path": name, "fieldRef": {"fieldPath": f"metadata.annotations['housekey/{name}']"}} for name in placed
        ]
        spec["volumes"] += [
            {"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": f"{self._settings.tmp_mb}Mi"}},
            {"name": "files", "downwardAPI": {"items": items}},
        ]
        container["volumeMounts"] += [
            {"name": "tmp", "mountPath": "/tmp"},
            *(
                {"name": "files", "subPath": name, "mountPath": target, "readOnly": True}
                for name, (_, targets) in placed.items()
                for target in targets
            ),
        ]
        return pod
