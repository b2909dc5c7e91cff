import contextlib
import os
import signal

import pytest
from helpers import BIN, Sample
from hypothesis import settings

from flows.server import NO_TELEMETRY, own_server
from trimtab.collect.pool import Pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

LONGEST_FIRST = (
    "test_optimize",
    "test_unattended",
    "test_flags",
    "test_live_ranges",
    "test_turns",
    "test_mlgo",
    "test_cluster",
    "test_targets",
    "test_builds",
)


def pytest_configure():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job, and its children, would ignore it


def pytest_collection_modifyitems(items):
    """Files are dealt out to the processes in order, and a long one must not start last."""
    places = {name: place for place, name in enumerate(LONGEST_FIRST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keep the tests away from the developer's own cache, Prefect profile and workspace."""
    home = tmp_path_factory.mktemp("home")
    shared = home.parent.parent if "PYTEST_XDIST_WORKER" in os.environ else home  # the plugin is built once
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("PREFECT_", "TRIMTAB_"))]:
            patch.delenv(name)
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        patch.setenv("PREFECT_HOME", str(home / "prefect"))
        for name, value in NO_TELEMETRY.items():
            patch.setenv(name, value)
        patch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
        yield home


@pytest.fixture(scope="session")
def server(private_home):
    """The environment that points at a real Prefect server."""
    with own_server(0, ui=False) as address:
        yield {"PREFECT_API_URL": address}


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "my project")


@pytest.fixture
def pool():
    with contextlib.closing(Pool(2)) as workers:
        yield workers
