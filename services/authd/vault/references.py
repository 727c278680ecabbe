"""Credentials that are kept elsewhere: in a mounted file, or in the KV store of HashiCorp Vault or OpenBao."""

import asyncio
import re
import time
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from housekey.authd.network.http_client import HttpClient, cause_of
from housekey.authd.vault.sealing import Secret
from housekey.authd.vault.typed_secrets import checked_secret
from housekey.common.errors import HousekeyError, StateError
from housekey.common.files import read_edited_file
from housekey.common.home import Home
from housekey.common.settings import Settings, secret_paths

_STORE_CACHE_SECONDS = 30


class References:
    def __init__(self, home: Home, settings: Settings, http: HttpClient) -> None:
        self._home, self._settings, self._http = home, settings.vault, http
        self._secrets = secret_paths(home, settings)
        self._latest: dict[tuple[str, str], tuple[float, Secret]] = {}
        self._reading: defaultdict[tuple[str, str], asyncio.Lock] = defaultdict(asyncio.Lock)

    def last_read(self, kind: str, reference: str) -> Secret | None:
        return self._latest.get((kind, reference), (0, None))[1]

    async def read(self, kind: str, reference: str, afresh: bool = False) -> Secret:
        """A file is read for each request, so that a change holds at once."""
        async with self._reading[kind, reference]:
            read_at, secret = self._latest.get((kind, reference), (0, None))
            if secret is None or afresh or kind == "file" or time.monotonic() - read_at > _STORE_CACHE_SECONDS:
                is_file = kind == "file"
                text = await (asyncio.to_thread(self._read_file, reference) if is_file else self._read_store(reference))
                secret = checked_secret(text)
                self._latest[kind, reference] = time.monotonic(), secret
            return secret

    def _read_file(self, written: str) -> str:
        path = Path(written).resolve()
        own = [self._home.state, self._home.runtime, Path("/proc"), *self._secrets]
        if not Path(written).is_absolute() or any(path.is_relative_to(each.resolve()) for each in own):
            raise HousekeyError("A credential's file needs an absolute path, outside Housekey's own state.")
        if not path.is_file():
            raise HousekeyError(f"{written} is not a file.")
        return read_edited_file(path, written)

    async def _read_store(self, reference: str) -> str:
        settings, (path, _, field) = self._settings, reference.partition("#")
        if not settings.store_url or not settings.store_token_file:
            raise StateError("Set vault.store_url and vault.store_token_file in housekey.toml first.")
        if not re.fullmatch(r"/?[\w@+=-][\w@+=.-]*(/[\w@+=-][\w@+=.-]*)+", path) or not field:
            raise HousekeyError("Name the secret as its path and a field, like secret/data/github#token.")
        token = read_edited_file(self._home.locate(settings.store_token_file), settings.store_token_file)
        headers = {"X-Vault-Token": checked_secret(token).value.decode()}
        headers |= {"X-Vault-Namespace": settings.store_namespace} if settings.store_namespace else {}
        url = f"{settings.store_url.rstrip('/')}/v1/{quote(path.lstrip('/'))}"
        try:
            reply = await self._http.get(url, headers)
            if reply.status_code == 404:
                raise StateError(f"The secret store has no {path}; with KV version 2, data/ follows the mount's name.")
            if reply.is_error:
                raise StateError(f"The secret store answered HTTP {reply.status_code} for {path}.")
            data = reply.json()["data"]
            value = (data["data"] if {"data", "metadata"} <= set(data) else data)[field]
        except (ValueError, KeyError, TypeError):
            value = None
        except OSError as error:
            raise StateError(f"The secret store failed ({cause_of(error)}).") from None
        if not isinstance(value, str):
            raise StateError(f"The secret {path} has no text in the field {field!r}.")
        return value
