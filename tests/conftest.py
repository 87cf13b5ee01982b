import signal
from functools import partial

import pytest

from evalstore_api.imports.operations import start_fork_server
from tests.support.mesh_client import mesh_service
from tests.support.runs import Agents
from tests.support.stack import private_servers, running_stack

SPARE_VHOST = "spare"


def pytest_configure():
    # A process has one fork server. Were another test to start it first, each import would load the parser anew.
    start_fork_server()
    # A shell's `&` starts us with SIGINT ignored. Children inherit that, and would not hear a test's Ctrl-C.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_make_parametrize_id(val, argname):
    """Bytes stay out of a test's name. An archive's hold the time, and both workers must collect the same names."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # The shared stack runs only while an async test does. Were it paused for a file of plain tests, it would take
    # itself for frozen and drop its connections. So the files that need no servers run before it starts.
    with_servers = {item.path for item in items if "servers" in item.fixturenames}
    items.sort(key=lambda item: item.path in with_servers)
    for item in items:
        if "servers" not in item.fixturenames and not item.get_closest_marker("slow"):
            item.add_marker("quick")


@pytest.fixture(scope="session")
async def servers(tmp_path_factory):
    """PostgreSQL, RabbitMQ and Garage, as `evalstore up` runs them."""
    async with private_servers(tmp_path_factory.mktemp("servers"), extra_vhosts=[SPARE_VHOST]) as servers:
        yield servers


@pytest.fixture(scope="session")
async def stack(servers):
    """All three processes with their default settings, and a mesh. Tests share it, so they name things uniquely."""
    async with running_stack(servers) as stack:
        yield stack


@pytest.fixture
def custom_stack(servers):
    """`async with custom_stack(setting=value) as stack`, for one stack at a time."""
    return partial(running_stack, servers, vhost=SPARE_VHOST)


@pytest.fixture
def api(stack):
    return stack.api


@pytest.fixture
async def dataset(api):
    return await api.dataset()


@pytest.fixture
async def example(api, dataset):
    return await api.add(dataset)


@pytest.fixture
async def mesh(stack):
    async with mesh_service(stack.servers.mesh_amqp_url, stack.token) as service:
        yield service


@pytest.fixture
async def agents(stack):
    """`await agents(script, protocol)` starts an agent and registers it."""
    async with Agents(stack) as started:
        yield started
