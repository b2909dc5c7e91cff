import contextlib
import os
import secrets
import signal
import tempfile
from unittest import mock

import pytest
from command_line import ALWAYS_WITH
from helpers import BIN, Sample, publish_at_random
from hypothesis import settings

from trimtab.cli.private import CLIENT_PASSWORD
from trimtab.cli.server import NO_TELEMETRY, own_server
from trimtab.collect.pool import Pool

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

LONGEST_FIRST = (
    "test_serve",
    "test_firmware",
    "test_optimize",
    "test_whole_build",
    "test_sdk_shapes",
    "test_stages",
    "test_tree",
    "test_rejections",
    "test_nights",
    "test_released",
    "test_live_ranges",
    "test_differential",
    "test_whole_build_kinds",
    "test_image_hazards",
    "test_kept_files",
    "test_wrong_programs",
    "test_checked",
    "test_turns",
    "test_flags",
    "test_unattended",
    "test_mlgo",
    "test_evaluation",
    "test_cluster",
    "test_safeguards",
    "test_account",
    "test_report",
    "test_bundles",
)
SHARED_SERVER = "TESTS_PREFECT_API_URL"
PASSWORD = os.environ.setdefault("TESTS_PREFECT_PASSWORD", f"admin:{secrets.token_hex()}")


def pytest_configure(config):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job, and its children, would ignore it
    if config.getoption("numprocesses", None) and not ALWAYS_WITH:  # the processes share one server
        stack = contextlib.ExitStack()
        config.add_cleanup(stack.close)
        home = stack.enter_context(tempfile.TemporaryDirectory(prefix="trimtab-tests-"))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        with mock.patch.dict(os.environ, environment | {"PREFECT_HOME": home, CLIENT_PASSWORD: PASSWORD}, clear=True):
            address = stack.enter_context(own_server(0, ui=False))
        os.environ[SHARED_SERVER] = address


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
        patch.setenv(CLIENT_PASSWORD, PASSWORD)
        for name, value in NO_TELEMETRY.items():
            patch.setenv(name, value)
        if not ALWAYS_WITH:
            patch.setenv("PATH", f"{BIN}{os.pathsep}{os.environ['PATH']}")
        yield home


@pytest.fixture(scope="session")
def server(private_home):
    """The environment that points at a real Prefect server. httpx takes the password from the address."""
    shared = ALWAYS_WITH or os.environ.get(SHARED_SERVER)
    with contextlib.nullcontext(shared) if shared else own_server(0, ui=False) as address:
        yield {"PREFECT_API_URL": ALWAYS_WITH or address.replace("://", f"://{PASSWORD}@")}


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "my project")


@pytest.fixture
def published(sample, tmp_path, monkeypatch):
    """The objects of a workspace that the launcher is told of."""
    monkeypatch.setenv("TRIMTAB_WORKSPACE", str(tmp_path / "workspace"))
    return list(publish_at_random(sample.database, tmp_path / "workspace").values())


@pytest.fixture
def pool():
    with contextlib.closing(Pool(2)) as workers:
        yield workers
