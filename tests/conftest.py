import os
import pkgutil
from importlib import import_module
from random import Random

import pytest
from hypothesis import HealthCheck, settings

from housekey import v1
from housekey.common.database.engine import Database
from housekey.common.database.migrations import migrate
from housekey.common.programs.finding import ensure_program
from tests.support.console import CHROMIUM, Visitor, running_chromium, watched_pages
from tests.support.mail_servers import running_mail_servers
from tests.support.model import Model
from tests.support.servers import find_engine, postgres_server, s3_server, with_pgvector
from tests.support.stack import Stack
from tests.support.tidying import tidy
from tests.support.world import INDEX, World, connect_acme

settings.register_profile(
    "seeded",
    max_examples=60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ.update(GRPC_VERBOSITY="NONE", GRPC_ENABLE_FORK_SUPPORT="0")
# So that a test can find any service's descriptor by its name.
for module in pkgutil.iter_modules(v1.__path__, f"{v1.__name__}."):
    import_module(module.name)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")
    parser.addoption("--thorough", action="store_true", help="also run the slow sweeps, as CI does")
    parser.addoption(
        "--shuffle", metavar="SEED", help="run them in another order, to find one that needs an earlier one"
    )


def pytest_collection_modifyitems(config, items):
    """Asking for tests by path or by name gets them all."""
    if not (config.getoption("--thorough") or config.getoption("-k") or config.getoption("file_or_dir")):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    if seed := config.getoption("--shuffle"):
        # A file's tests stay together, since they may share a stack that is slow to start.
        items.sort(key=lambda item: [Random(seed + name).random() for name in (item.location[0], item.nodeid)])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"not allowed to skip: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def programs():
    return {name: ensure_program(name, print) for name in ("opa", "nats-server", "bwrap")}


@pytest.fixture(scope="session")
def engine():
    return find_engine()


@pytest.fixture
def docker_engine(engine):
    return engine or pytest.skip("needs Docker: set DOCKER_HOST, for example with tests/testbed/docker-up.sh")


@pytest.fixture(params=["bubblewrap", "docker"])
def sandbox(request):
    if request.param == "docker":
        request.getfixturevalue("docker_engine")
    return request.param


@pytest.fixture
def sandboxes(engine):
    """For a slow test, which tries both in one go."""
    return ["bubblewrap", *(["docker"] if engine else [])]


@pytest.fixture(scope="session")
def new_postgres_database():
    with postgres_server() as new_database:
        yield new_database


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def open_database(request, tmp_path):
    """A function from a service's name to its migrated database."""
    url = request.getfixturevalue("new_postgres_database")() if request.param == "postgresql" else ""
    opened = []

    def open_database(service):
        opened.append(Database(service, tmp_path, with_pgvector(url) if url and service == "memory" else url))
        migrate(opened[-1])
        return opened[-1]

    yield open_database
    for database in opened:
        database.close()


@pytest.fixture(scope="session")
def mail_servers(tmp_path_factory, programs, shared_world):
    identity = (shared_world.mail_identity, shared_world.mail_ca_file)
    with running_mail_servers(tmp_path_factory.mktemp("mail"), programs["bwrap"], *identity) as servers:
        yield servers


@pytest.fixture(scope="session")
def shared_world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")) as world:
        yield world


@pytest.fixture
def world(shared_world):
    shared_world.reset()
    return shared_world


@pytest.fixture
def model():
    with Model() as server:
        yield server


@pytest.fixture
def new_stack(tmp_path_factory, programs, engine, world):
    """A function that makes a home of the test's own. Starting one takes seconds, so prefer `stack`."""
    made = []

    def new_stack(tables=None, **options):
        made.append(Stack(tmp_path_factory.mktemp("stack"), programs, world.settings, engine, **options))
        made[-1].configure(tables or {})
        return made[-1]

    yield new_stack
    for stack in made:
        stack.down()


def _share(tmp_path_factory, programs, engine, world, tables):
    stack = Stack(tmp_path_factory.mktemp("stack"), programs, world.settings | tables, engine)
    try:
        connect_acme(stack.up(), world)
        yield stack
    finally:
        stack.down()


@pytest.fixture(scope="session")
def shared_stack(tmp_path_factory, programs, engine, shared_world):
    tables = {"sandbox": {"memory_mb": 512, "processes": 128, "tmp_mb": 32}}
    tables["packages"] = {"pip_indexes": [f"{INDEX}/simple"], "npm_indexes": [f"{INDEX}/npm"]}
    yield from _share(tmp_path_factory, programs, engine, shared_world, tables)


@pytest.fixture(scope="session")
def shared_holding_stack(tmp_path_factory, programs, engine, shared_world):
    yield from _share(tmp_path_factory, programs, engine, shared_world, {"approvals": {"hold_seconds": 120}})


@pytest.fixture
def stack(shared_stack, world):
    """A running stack, shared between tests, with acme connected. A request that asks gets its 403 at once."""
    yield shared_stack
    tidy(shared_stack)


@pytest.fixture
def holding_stack(shared_holding_stack, world):
    """Like `stack`, but a request that asks is held until it is answered."""
    yield shared_holding_stack
    tidy(shared_holding_stack)


@pytest.fixture
def visitor_at():
    """A function from a sign-in link to a client that has not yet followed it."""
    made = []
    yield lambda link: made.append(Visitor(link)) or made[-1]
    for visitor in made:
        visitor.close()


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs a browser: chromium is not installed")
    with running_chromium(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def new_page(chromium):
    """A function that opens a browser with no cookies. A script's error, or a refusal by the policy, fails the test."""
    with watched_pages(chromium) as new_page:
        yield new_page


@pytest.fixture(scope="session")
def oauth_server(tmp_path_factory):
    """Django can be set up only once in a process."""
    from tests.support.oauth_server import OAuthServer

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Playwright keeps an event loop in this thread
        yield OAuthServer(tmp_path_factory.mktemp("provider"))
