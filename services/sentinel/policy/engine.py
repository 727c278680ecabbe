"""The OPA server, which gives every verdict."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import aiohttp
from opa_client import AsyncOpaClient

from housekey.sentinel.policy.compiler import Policy
from housekey.sentinel.policy.opa_tool import built_in_modules
from housekey.sentinel.policy.operator_rego import PACKAGE, with_revision

_TIMEOUT_SECONDS = 3
_OPERATOR, _LIBRARY = "housekey/operator.rego", "library/"
# Without this option, a built-in that fails would silence a deny rule.
_STRICT = {"strict-builtin-errors": "true"}


class NoVerdictError(Exception):
    """OPA gave none, so the answer is no. The message says why."""


class OpaSilentError(NoVerdictError):
    """It may answer in a moment."""


class _SocketClient(AsyncOpaClient):  # type: ignore[misc]
    """Any local user could rewrite an OPA on a TCP port, and the library has no option for a socket."""

    def __init__(self, socket: Path) -> None:
        super().__init__(retries=0)
        timeout = aiohttp.ClientTimeout(total=_TIMEOUT_SECONDS)
        connector, plain = aiohttp.UnixConnector(str(socket)), {"Accept-Encoding": "identity"}
        self._session = aiohttp.ClientSession(connector=connector, timeout=timeout, headers=plain)


class Engine:
    def __init__(self, socket: Path) -> None:
        self._client = _SocketClient(socket)
        self._uploading = asyncio.Lock()

    async def evaluate(self, policy: Policy, policy_input: dict[str, Any]) -> dict[str, Any]:
        try:
            async with asyncio.timeout(2 * _TIMEOUT_SECONDS):
                if result := await self._query(policy, policy_input):
                    return result
                # The policy has changed, or OPA has restarted and forgotten it.
                async with self._uploading:
                    if not (result := await self._query(policy, policy_input)):
                        await self._upload(policy)
                        result = await self._query(policy, policy_input)
        except aiohttp.ClientResponseError:
            raise NoVerdictError("The policy failed on this request; `housekey policy explain` shows where.") from None
        except Exception as error:  # the client's errors share no base class
            raise OpaSilentError("OPA is not answering, so nothing may leave.") from error
        if not result:
            raise NoVerdictError("The policy gave no verdict.")
        return result

    async def evaluate_together(self, policy: Policy, inputs: list[dict[str, Any]]) -> Sequence[dict[str, Any] | None]:
        """Saves all queries but one. If anything is amiss it gives no results, and `evaluate` says what."""
        if len(inputs) > 1:
            with suppress(Exception):
                reply = await self._client.query_rule({"inputs": inputs}, "housekey.decision", "results", _STRICT)
                if [each["revision"] for each in reply["result"]] == [policy.revision] * len(inputs):
                    return list(reply["result"])
        return [None] * len(inputs)

    async def _query(self, policy: Policy, policy_input: dict[str, Any]) -> dict[str, Any] | None:
        try:
            reply = await self._client.query_rule(policy_input, "housekey.decision", "result", _STRICT)
        except aiohttp.ClientResponseError:
            # The failure may be an older revision's, which the edit mends.
            if (await self._client.query_rule({}, "housekey.loaded", "revision")).get("result") == policy.revision:
                raise
            return None
        result: dict[str, Any] = reply.get("result", {})
        return result if result.get("revision") == policy.revision else None

    async def _upload(self, policy: Policy) -> None:
        """There is no verdict from the first step to the last, so none comes from a mix of two policies."""
        client, put = self._client, partial(self._client.update_policy_from_string, rego_compat=False)
        await client.update_or_create_data({}, "")
        # OPA takes no change that leaves a module with an undefined function.
        await put(f"package {PACKAGE}\n", _OPERATOR)
        for name in sorted(
            (name for name in await client.get_policies_list() if name.startswith(_LIBRARY)), reverse=True
        ):
            await client.delete_policy(name)
        libraries = {f"{_LIBRARY}{number:05}.rego": text for number, text in enumerate(policy.rego.libraries)}
        operator = {_OPERATOR: with_revision(policy.rego.module, policy.revision)}
        for name, text in (built_in_modules() | libraries | operator).items():
            await put(text, name)
        await client.update_or_create_data(policy.rego.data | {"housekey": {"loaded": policy.data}}, "")

    async def close(self) -> None:
        await self._client.close_connection()
