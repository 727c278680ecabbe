import itertools
from contextlib import ExitStack, closing, contextmanager, suppress
from email import message_from_bytes, policy
from pathlib import Path

import grpc
import pytest

from housekey.client import Client, each
from housekey.v1 import channels_pb2
from housekey.v1.connections_pb2 import SetConnectionRequest
from housekey.v1.runs_pb2 import ListRunsRequest
from housekey.v1.tokens_pb2 import CreateTokenRequest, CreateUserRequest
from tests.support.at_rest import stored
from tests.support.chat_apps import AppSockets, Telegram
from tests.support.mail_servers import PASSWORD, reserve_port
from tests.support.model import Model
from tests.support.stack import Stack, eventually
from tests.support.synapse import running_synapse
from tests.support.world import connect_acme

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def app_sockets(tmp_path_factory):
    with closing(AppSockets(tmp_path_factory.mktemp("slack"))) as sockets:
        yield sockets


@pytest.fixture(scope="session")
def synapse(tmp_path_factory):
    with running_synapse(tmp_path_factory.mktemp("synapse")) as url:
        yield url


@pytest.fixture(scope="session")
def shared_house(tmp_path_factory, programs, shared_world, app_sockets):
    stack = Stack(tmp_path_factory.mktemp("house"), programs, shared_world.settings)
    with Model() as stack.model, reserve_port() as closed:
        addresses = {f"{host}:443": app_sockets.address for host in app_sockets.hosts}
        addresses[stack.model.address] = stack.model.address
        addresses["down.test:443"] = f"127.0.0.1:{closed.getsockname()[1]}"
        roots = [*stack.settings["network"]["ca_files"], str(app_sockets.ca_file)]
        stack.configure({"network.connect_to": addresses, "network": {"ca_files": roots}})
        stack.configure({"channels": {"mail_interval": "1s"}})
        try:
            connect_acme(stack.up(), shared_world)
            yield stack
        finally:
            stack.down()


@pytest.fixture
def house(shared_house, world, telegram):
    """A stack of these tests' own, since they add users and restart it. Any user may call its `model`."""
    shared_house.model.moves.clear()
    shared_house.model.requests.clear()
    yield shared_house
    remove_channels(shared_house.gateway)
    (shared_house.home.path / "rules.yaml").unlink(missing_ok=True)
    # Nothing of this test may call the world during the next.
    eventually(lambda: not (set(shared_house.home.runtime.glob("run_*.sock")) & set(listening_sockets())))


def listening_sockets():
    """A system run has one while it lasts. That of a process that was killed is only a file."""
    return [Path(line.split()[-1]) for line in Path("/proc/net/unix").read_text(errors="replace").splitlines()]


def remove_channels(client):
    for channel in each(client.channels.ListChannels, channels_pb2.ListChannelsRequest()):
        if channel.own:
            client.channels.DeleteChannel(channels_pb2.DeleteChannelRequest(channel=channel.id))


class MailChat:
    """The owner's side of an email channel."""

    def __init__(self, postbox, address, inbox):
        self._postbox, self._address, self._inbox = postbox, address, inbox

    def await_letter(self, words):
        def find():
            ours = (each for each in self._postbox.envelopes if each.mail_from == self._address)
            letters = (message_from_bytes(each.content, policy=policy.default) for each in ours)
            return next((letter for letter in letters if words in letter.get_body().get_content()), None)

        return eventually(find)

    def reply(self, letter, text):
        head = f"From: me@example.com\nSubject: Hi\nIn-Reply-To: {letter['Message-ID']}"
        self._inbox.append("INBOX", f"{head}\n\n{text}".encode())


class Member:
    def __init__(self, stack, name=""):
        self.stack, self.name, self.gateway = stack, name or "owner", stack.gateway
        if name:
            stack.gateway.users.CreateUser(CreateUserRequest(id=name))
            request = CreateTokenRequest(name="test", scopes=["all"], user=name)
            self.token = stack.gateway.tokens.CreateToken(request).secret
            self.gateway = Client.of_home(stack.home, self.token)
        stack.model.use_in(self)

    def connect(self, connector, secret, account=""):
        self.gateway.connections.SetConnection(
            SetConnectionRequest(connector=connector, account=account, secret=secret)
        )

    def code(self, kind):
        return self.gateway.channels.CreatePairingCode(channels_pb2.CreatePairingCodeRequest(channel=kind)).code

    def add_telegram(self, telegram, shared=False):
        self.connect("telegram", telegram.token, "channel")
        self.gateway.channels.SetChannel(channels_pb2.SetChannelRequest(kind="telegram", shared=shared))

    def pair_telegram(self, telegram, sender):
        telegram.write(sender, f"/start {self.code('telegram')}")
        telegram.await_message(f"Paired with {self.name}.", to=str(sender))

    @contextmanager
    def paired_by_mail(self, mail_servers):
        """Only the operator may name servers on this machine."""
        account, ports = mail_servers.new_account(), mail_servers.ports
        options = (
            "--address",
            account.address,
            "--imap",
            f"localhost:{ports[143]}",
            "--smtp",
            f"localhost:{ports[587]}",
        )
        self.stack.ok("channels", "add", "email", *options, "--token-stdin", stdin=PASSWORD)
        with mail_servers.as_owner(account) as inbox:
            inbox.append("INBOX", f"From: me@example.com\nSubject: {self.code('email')}\n\n".encode())
            (mail := MailChat(mail_servers.postbox, account.address, inbox)).await_letter("Paired with")
            yield mail

    @property
    def runs(self):
        return list(each(self.gateway.runs.ListRuns, ListRunsRequest()))

    @property
    def channel(self):
        return self.gateway.channels.ListChannels(channels_pb2.ListChannelsRequest()).channels[0]

    def sql(self, service, statement, *values):
        with stored(self.stack.home, service) as database, database:
            return database.execute(statement, values).fetchall()

    def labels_of(self, run):
        return self.sql("sentinel", "SELECT labels FROM conversations WHERE id = ?", run.conversation_id)[0][0]


@pytest.fixture
def operator(house):
    return Member(house)


@pytest.fixture
def new_member(house):
    with ExitStack() as cleanup:

        def new_member(name):
            member = Member(house, f"{name}{next(_numbers):03}")
            cleanup.enter_context(member.gateway)
            cleanup.enter_context(suppress(grpc.RpcError))  # they may have been deleted
            cleanup.callback(remove_channels, member.gateway)
            return member

        yield new_member


@pytest.fixture
def telegram(world):
    with closing(Telegram(world)) as telegram:
        yield telegram
