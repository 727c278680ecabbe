"""Chooses the kind of credential for a request. Only this file knows them all."""

from mitmproxy import http

from housekey.authd.credentials.aws import AwsKey
from housekey.authd.credentials.company import CompanySession
from housekey.authd.credentials.interface import Credential
from housekey.authd.credentials.mailbox import MAILBOX_HOST, Mailboxes
from housekey.authd.credentials.oauth import BoundToken
from housekey.authd.credentials.signing import Signed
from housekey.authd.credentials.site import PageRequest
from housekey.authd.credentials.token import Token
from housekey.authd.oauth.provider import Tokens
from housekey.authd.poppy.company_request import CompanyRequests
from housekey.authd.signers import sigv4
from housekey.authd.signers.dpop import Nonces
from housekey.authd.signers.identity import Identity
from housekey.authd.vault.store import Account, Vault
from housekey.common.database.engine import Row
from housekey.common.errors import StateError
from housekey.v1.decisions_pb2 import Decision

_NO_MAILBOX = "The mailbox needs its placeholder in the Authorization header; `housekey connect mailbox` connects one."


class Kinds:
    def __init__(self, vault: Vault, identity: Identity, mailboxes: Mailboxes, companies: CompanyRequests) -> None:
        self._vault, self._identity, self._mailboxes, self._companies = vault, identity, mailboxes, companies
        self._nonces = Nonces()

    async def recognise(
        self, request: http.Request, url: str, stored: dict[Account, Row], presented: Account | None
    ) -> Credential:
        """Before the verdict, by the request alone. Raises StateError to object."""
        if request.host == MAILBOX_HOST:
            if not presented or stored[presented].kind != "mailbox":
                raise StateError(_NO_MAILBOX)
            return self._mailboxes
        if objection := sigv4.objection_to_signature(request):
            raise StateError(objection)
        if company := await self._companies.begin(request, url, stored, presented):
            return CompanySession(self._identity, self._nonces, company)
        if sigv4.is_signed(request):
            return AwsKey(self._identity, sigv4.is_for_storage(request))
        return Token()

    def choose(self, recognised: Credential, decision: Decision, row: Row | None) -> Credential:
        """After the allow, which names the connector's signers."""
        # A connector file comes before a company that lists the same host.
        if isinstance(recognised, Mailboxes | AwsKey | PageRequest) or (
            isinstance(recognised, CompanySession) and "poppy" in decision.signers
        ):
            return recognised
        if "aws-sigv4" in decision.signers:
            return AwsKey(self._identity)
        if row and row.kind == "oauth" and "dpop" in decision.signers:
            tokens = Tokens.from_secret(self._vault.reveal(row))
            if tokens.is_bound:
                return BoundToken(self._identity, self._nonces, tokens)
        return Signed(self._identity) if decision.signers else Token()
