"""The few calls that we make to the Kubernetes API, as the pod's service account."""

import asyncio
import os
import ssl
from pathlib import Path
from typing import Any

import aiohttp

from housekey.common.errors import StateError

_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_TRIES = 6


class Kubernetes:
    def __init__(self, namespace: str) -> None:
        host, port = os.environ.get("KUBERNETES_SERVICE_HOST", ""), os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        if not host or not _ACCOUNT.is_dir():
            raise StateError("This needs a pod's service account, and there is none.")
        self._url = f"https://{f'[{host}]' if ':' in host else host}:{port}/api/v1/namespaces/{namespace}"
        connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=_ACCOUNT / "ca.crt"))
        self._session = aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=20))

    async def call(self, method: str, path: str, body: Any = None, **query: str) -> Any:
        """None if the object is not there, or if what was to be created already is."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        for pause in range(_TRIES):
            await asyncio.sleep(pause)
            # The token is read each time, since the kubelet renews it.
            headers = {"Authorization": f"Bearer {(_ACCOUNT / 'token').read_text()}", "Content-Type": kind}
            try:
                async with self._session.request(
                    method, f"{self._url}/{path}", json=body, params=query, headers=headers
                ) as reply:
                    answer = await reply.json(content_type=None)
            except (aiohttp.ClientError, TimeoutError, ValueError) as error:
                cause = f"it does not answer: {type(error).__name__}"
                continue
            if reply.ok:
                return answer
            if answer.get("reason") == ("AlreadyExists" if method == "POST" else "NotFound"):
                return None
            cause = answer.get("message", reply.reason)
            if reply.status < 500 and reply.status not in (409, 429):
                break
        raise StateError(f"Kubernetes did not {method.lower()} {path} ({cause}).")

    async def close(self) -> None:
        await self._session.close()
