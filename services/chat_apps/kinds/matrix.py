"""Matrix, with end-to-end encryption. Its parts are in `chat_apps/matrix/`, and load only once a channel needs them."""

from housekey.chat_apps import replies
from housekey.chat_apps.interface import Access, Bot, Credential, OpenRun, Outgoing, Receiver, Setup
from housekey.chat_apps.matrix import server
from housekey.common.proxy_client.system_runs import SystemRun

SETUP = Setup(
    title="Matrix",
    instructions="Make a Matrix account for the agent, and get an access token from a new login that no client has "
    "used. The guide to chat apps has the command.",
    credentials=[Credential("matrix", "The Matrix account's access token")],
    pairing_hint="in a direct chat, once it has joined, which can take a minute",
    host_label="The homeserver's host",
)
SENDING, READING = Access("matrix", ("matrix.send", "matrix.typing", *server.READING.actions)), server.READING
HAS_BUTTONS, MAX_LENGTH = True, 4000
HAS_ATTACHMENTS, MAX_SENT_BYTES = False, replies.MAX_FILE_BYTES
PAUSE_SECONDS, TYPING_SECONDS = (1.0, 1.0), 5
CAN_FOLLOW = True


async def identify(open_run: OpenRun) -> Bot:
    async with open_run(READING) as run:
        user, _ = await server.who_am_i(run)
    return Bot(user, user)


async def verify(open_run: OpenRun) -> Bot:
    from housekey.chat_apps.matrix.devices import listed_devices

    async with open_run(READING) as run:
        user, device_id = await server.who_am_i(run)
        keys = [each.identity_key for each in await listed_devices(run, [user]) if each.id == device_id]
    return Bot(user, user, "".join(keys))


async def listen(open_run: OpenRun, receiver: Receiver) -> None:
    from housekey.chat_apps.matrix import listening

    await listening.listen(open_run, receiver)


async def send(run: SystemRun, bot: Bot, message: Outgoing, open_run: OpenRun) -> str:
    from housekey.chat_apps.matrix import sending

    return await sending.send(run, bot, message, open_run)


async def show_typing(run: SystemRun, address: str, reply: dict[str, str]) -> None:
    user, _ = await server.who_am_i(run)
    sign = {"typing": True, "timeout": (TYPING_SECONDS + 1) * 1000}
    await server.call(run, "PUT", "rooms", address, "typing", user, body=sign)


async def download(run: SystemRun, reference: str) -> bytes:
    from housekey.chat_apps.matrix import attachments

    return await attachments.download(run, reference)
