"""Fixtures for tests/e2e and tests/release. MUSTER_BUILD names the build folder."""

from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

import pytest

pytest.register_assert_rewrite("harness")

from harness import Server  # noqa: E402
from harness.cluster import Member, await_leader  # noqa: E402
from harness.scheduling import QUICK  # noqa: E402

# Files are handed to the test processes in order. These take longest, so none may start last.
LONGEST = ["test_cluster", "test_cluster_faults", "test_cluster_nodes", "test_quickstart",
           "test_trace"]

cluster_numbers = count()


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: item.path.stem not in LONGEST)


@pytest.fixture
def musterd(tmp_path: Path) -> Iterator[Callable[..., Server]]:
    """Starts servers: musterd(mode="offline", dataplane={"workers": 2}).

    Each is stopped after the test, which fails if one exits badly or a sanitizer speaks.
    """
    numbers = count(1)

    def start(prefix: Sequence[str] = (), **config: Any) -> Server:
        started = Server(tmp_path / f"musterd-{next(numbers)}", config, prefix)
        cleanup.callback(started.close)
        started.start()
        cleanup.callback(lambda: print(started.log))
        return started

    with ExitStack() as cleanup:
        yield start


@pytest.fixture
def server(musterd: Callable[..., Server]) -> Server:
    """A server on the default settings."""
    return musterd()


@pytest.fixture(scope="module")
def etcd(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Member]:
    member = Member(tmp_path_factory.mktemp("etcd"))
    yield member.await_ready()
    member.kill()


@pytest.fixture
def keys(etcd: Member) -> dict[str, Any]:
    """Of a cluster that no other test has."""
    return {"etcd": [etcd.endpoint], "name": f"test-{next(cluster_numbers)}"}


@pytest.fixture
def cluster(musterd: Callable[..., Server], keys: dict[str, Any]) -> Callable[..., list[Server]]:
    """Returns the nodes, with the leader first."""
    def start(election_ttl: str = "20s", **config: Any) -> list[Server]:
        nodes = [musterd(**QUICK | config,
                         cluster=keys | {"node": name, "election_ttl": election_ttl})
                 for name in "abc"]
        leader = await_leader(nodes)
        return [leader, *(node for node in nodes if node is not leader)]

    return start
