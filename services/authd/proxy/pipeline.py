"""What happens to each request from a sandbox, in order. A stage that refuses raises, and nothing after it runs."""

from dataclasses import dataclass

from housekey.authd.credentials.current import CurrentSecrets
from housekey.authd.credentials.kinds import Kinds
from housekey.authd.ledger.spending import Spending
from housekey.authd.mailbox.own_drafts import OwnDrafts
from housekey.authd.network.dialling import Dialler
from housekey.authd.proxy.mitm.exchange import Exchange
from housekey.authd.proxy.package_cache import PackageCache
from housekey.authd.proxy.refusals import RefusalError, denial
from housekey.authd.proxy.reply.filtering import filter_reply
from housekey.authd.proxy.request.browsing import as_refusal_for_a_page
from housekey.authd.proxy.request.checks import admit
from housekey.authd.proxy.request.decide import Decider, Replay
from housekey.authd.proxy.request.describe import Describer
from housekey.authd.proxy.request.prepare import prepare, resolve
from housekey.authd.proxy.request.record import record, recorded_reply
from housekey.common.errors import RefusedError, StateError


@dataclass(frozen=True)
class Pipeline:
    describer: Describer
    decider: Decider
    dialler: Dialler
    spending: Spending
    secrets: CurrentSecrets
    kinds: Kinds
    drafts: OwnDrafts
    packages: PackageCache

    async def handle(self, exchange: Exchange) -> None:
        try:
            await self._run_stages(exchange)
        except RefusalError as refusal:
            said = refusal.response_to(exchange.request)
            exchange.answer(as_refusal_for_a_page(exchange.request, said) if exchange.session.is_browser else said)

    async def _run_stages(self, exchange: Exchange) -> None:
        # 1. Describe the request, with its placeholders still in it.
        admit(exchange)
        described = await self.describer.describe(exchange)

        # 2. Decide. Sentinel gives the verdict, and may hold the request for the owner's answer.
        allowed = await self.decider.decide(exchange, described)
        if isinstance(allowed, Replay):
            return exchange.answer(recorded_reply(exchange, allowed))

        try:
            # 3. Resolve the host's name. No name is looked up before this.
            addresses = await resolve(exchange, allowed, self.dialler)
            # 4. Record a write in the ledger, and reserve what a call to a model may cost.
            meter = await record(exchange, allowed, self.spending)
        except RefusedError as objection:
            raise await self.decider.overrule(exchange, allowed, str(objection)) from None

        # 5. Inject the real credential. No secret is read before this.
        is_for_cache = self.packages.covers(exchange.request, allowed)
        credential, outgoing = await prepare(exchange, allowed, addresses, self.secrets, self.kinds, is_for_cache)
        credential.inject(outgoing)

        # 6. Sign, if the connector asks for that.
        try:
            await credential.sign(outgoing)
        except StateError as error:
            raise RefusalError(denial(str(error))) from None

        # 7. Send it. The links that it carries are stored first, so that no echo of them can count as given.
        await exchange.session.links.save()
        if is_for_cache and self.packages.answer(exchange):
            return None
        response = await credential.send(outgoing)
        if is_for_cache:
            await self.packages.copy_reply(exchange, response)

        # 8. Filter the reply, and note what it brought.
        await filter_reply(response, allowed, credential, outgoing, meter, self.secrets)
        await self.drafts.note_write(outgoing, response)
        await exchange.session.links.save()
        return None
