"""lightkube as the pod's service account, with the retries that it lacks. Import this only in a cluster."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import httpx2
from lightkube import ApiError, AsyncClient, ConfigError, KubeConfig
from lightkube.generic_resource import create_namespaced_resource

from housekey.common.errors import StateError

# These are dictionaries. The library's models would drop any field of the chart's that they do not know.
Pod: Any = create_namespaced_resource("", "v1", "Pod", "pods")
Secret: Any = create_namespaced_resource("", "v1", "Secret", "secrets")
_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_TRIES = 6


def cluster_client(namespace: str) -> AsyncClient:
    try:
        return AsyncClient(KubeConfig.from_service_account(_ACCOUNT), namespace, httpx2.Timeout(20), trust_env=False)
    except (ConfigError, KeyError):
        raise StateError("This needs a pod's service account, and there is none.") from None


async def retried(call: Callable[..., Awaitable[Any]], *arguments: Any, **options: Any) -> Any:
    """None if the object is not there, or if what was to be created already is."""
    for pause in range(_TRIES):
        await asyncio.sleep(pause)
        try:
            return await call(*arguments, **options)
        except ApiError as error:
            if error.status.reason == ("AlreadyExists" if call.__name__ == "create" else "NotFound"):
                return None
            cause, status = str(error), error.response.status_code
            if status < 500 and status not in (409, 429):
                break
        except (httpx2.HTTPError, ValueError) as error:
            cause = f"it does not answer: {type(error).__name__}"
    raise StateError(f"A call to Kubernetes failed ({cause}).")
