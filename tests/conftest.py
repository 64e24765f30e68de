import contextlib
import os
import pickle
import signal
import tempfile
import zlib

import pytest

from support import build, kubernetes
from support.certificates import common_authority
from support.etcd import UNSYNCED, EtcdCluster
from support.postgres import Postgres
from support.proxy import Proxy
from support.redis import Redis
from support.runner import Dlock
from support.server import NOBODY
from support.zookeeper import ZooKeeper

# A shell ignores these for what it runs in the background, and every child would inherit that.
# Workers inherit the cure, and may not be on their main thread.
if "PYTEST_XDIST_WORKER" not in os.environ:
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)

LEFT_OUT = (
    [] if kubernetes.IS_INSTALLED or os.environ.get("DLOCK_TEST_EVERY_SERVER") else ["kubernetes"]
)
STORES = [store for store in build.stores() if store not in LEFT_OUT]
SERVERS = [store for store in STORES if store != "local"]
USERS = {"root": None, "nobody": NOBODY} if os.geteuid() == 0 else {"caller": None}


def pytest_addoption(parser):
    parser.addoption("--half", type=int, help="run only every other test; 0 or 1 says which")


def pytest_collection_modifyitems(config, items):
    if (half := config.getoption("half")) is not None:
        items[:] = [item for item in items if zlib.crc32(item.name.encode()) % 2 == half]


@pytest.fixture(scope="session")
def programs():
    with build.programs() as folder:
        yield folder


@pytest.fixture
def own():
    """own(resource) closes the resource when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture(scope="session")
def redis_server():
    with Redis() as server:
        server.await_maturity()
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(scope="session")
def zookeeper_server():
    with ZooKeeper("forceSync=no") as server:
        yield server


def start_etcd(stack):
    return stack.enter_context(EtcdCluster(UNSYNCED)).nodes[0]


def start_kubernetes(stack):
    return None if LEFT_OUT else stack.enter_context(kubernetes.ApiServer(UNSYNCED))


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node):
    """These two cost too much to start, and to have idling, once for each worker."""
    if not hasattr(node.config, "shared_servers"):
        stack = contextlib.ExitStack()
        node.config.add_cleanup(stack.close)
        starts = (start_etcd, start_kubernetes)
        node.config.shared_servers = {
            start.__name__: pickle.dumps(start(stack)) for start in starts
        }
    node.workerinput.update(node.config.shared_servers)


@pytest.fixture(scope="session")
def shared(pytestconfig):
    """shared(start) is the server that the workers share, or without workers a new one."""
    given = getattr(pytestconfig, "workerinput", None)
    with contextlib.ExitStack() as stack:
        yield lambda start: pickle.loads(given[start.__name__]) if given else start(stack)


@pytest.fixture(scope="session")
def etcd_server(shared):
    """One member of three."""
    return shared(start_etcd)


@pytest.fixture(scope="session")
def kubernetes_server(shared):
    if LEFT_OUT:
        pytest.skip("kube-apiserver and kubectl are not on PATH")
    server = shared(start_kubernetes)
    server.authority.add_to(common_authority().folder)
    return server


@pytest.fixture(scope="session")
def kubectl_server(kubernetes_server):
    """The same in plain text."""
    with kubernetes.KubectlProxy(kubernetes_server) as server:
        yield server


@pytest.fixture
def fresh_url(request, own):
    """fresh_url(store) is the URL of an empty store of that kind."""
    # Removed only after the clients, which are made later, have been closed.
    folder = own(tempfile.TemporaryDirectory(prefix="dlock-test-"))

    def make(store):
        if store == "local":
            return f"local:{folder}"
        return request.getfixturevalue(f"{store}_server").fresh_url()

    return make


@pytest.fixture
def client(programs, own):
    """client(url) is a Dlock for that store."""
    return lambda url, user=None: own(Dlock(url, programs, user))


@pytest.fixture
def redis(redis_server):
    redis_server("FLUSHALL")
    yield redis_server
    assert not [key for key in redis_server.lasting_keys() if "dlock" in key]


@pytest.fixture
def dlock(redis, client):
    return client(redis.url)


@pytest.fixture(params=USERS)
def as_anyone(request, redis, client):
    """A Dlock on Redis, as root and as an unprivileged user."""
    return client(redis.url, USERS[request.param])


def marks_of(store):
    """local: has the rules of the others. Their own code, conformance and their own tests reach."""
    return [] if store in ("redis", "local") else [pytest.mark.plain, pytest.mark.wide]


@pytest.fixture(params=[pytest.param(store, marks=marks_of(store)) for store in STORES])
def anywhere(request, fresh_url, client):
    """A Dlock on each store."""
    return client(fresh_url(request.param))


@pytest.fixture
def proxy(redis, own):
    return own(Proxy(redis.port))
