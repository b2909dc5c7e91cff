"""Our servers let in only their owner: the password, origins, the port and the files."""

import contextlib
import errno
import json
import os
import socket
import sqlite3
import stat
import sys
from unittest import mock

import httpx
import pytest
from command_line import ran, run
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from trimtab.cli import server
from trimtab.cli.private import CLIENT_PASSWORD, SERVER_PASSWORD, database_url, password
from trimtab.errors import UserError

ELSEWHERE = "https://elsewhere.example"


@contextlib.contextmanager
def fresh_home(folder):
    """No password is set, and new files are as open as they can be."""
    with mock.patch.dict(os.environ, PREFECT_HOME=str(folder)), contextlib.ExitStack() as stack:
        del os.environ[CLIENT_PASSWORD]
        folder.chmod(0o755)
        stack.callback(os.umask, os.umask(0))
        yield folder


@pytest.fixture
def home(tmp_path):
    with fresh_home(tmp_path):
        yield tmp_path


class Temporary(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        with fresh_home(folder):
            self.api, self.password = self.enter_context(server.own_server(0, ui=False)), password()
        self.login = tuple(self.password.text.split(":"))

    def post(self, path, **options):
        return httpx.post(f"{self.api}/{path}", **options)

    def greet(self, path, token, origin=None):
        with connect(f"ws{self.api.removeprefix('http')}/{path}", subprotocols=["prefect"], origin=origin) as events:
            events.send(json.dumps({"type": "auth", "token": token}))
            return json.loads(events.recv())["type"]


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    with Temporary(tmp_path_factory.mktemp("prefect")) as started:
        yield started


def test_only_the_right_password_is_let_in(temporary):
    assert temporary.post("flow_runs/filter").status_code == 401
    assert temporary.post("flow_runs/filter", auth=("admin", "wrong")).status_code == 401
    assert temporary.post("flow_runs/filter", auth=temporary.login).json() == []


@pytest.mark.parametrize("path", ["events/in", "events/out", "logs/out"])
def test_websockets_want_the_password_and_our_origin(temporary, path):
    assert temporary.greet(path, temporary.password.text) == "auth_success"
    with pytest.raises(ConnectionClosed):
        temporary.greet(path, None)
    with pytest.raises(InvalidStatus, match="403"):
        temporary.greet(path, temporary.password.text, ELSEWHERE)


@pytest.mark.parametrize("origin", [ELSEWHERE, "null", "http://127.0.0.1:1"])
def test_other_origin_is_refused_even_with_the_password(temporary, origin):
    asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    preflight = httpx.options(f"{temporary.api}/flows/", headers=asking)
    simple = temporary.post("flows/", content='{"name": "x"}', headers={"Origin": origin}, auth=temporary.login)
    for answer in (preflight, simple):
        assert (answer.status_code, answer.headers.get("access-control-allow-origin")) == (403, None)
    assert temporary.post("flows/filter", auth=temporary.login).json() == []


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_origin_of_the_ui_is_let_in(temporary, host):
    origin = f"http://{host}:{httpx.URL(temporary.api).port}"
    answer = temporary.post("flows/filter", headers={"Origin": origin}, auth=temporary.login)
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, origin)


def test_password_and_database_are_the_owners_alone(temporary):
    folder = temporary.password.file.parent
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}
    assert (stat.S_IMODE(folder.stat().st_mode), modes["password"], modes["prefect.db"]) == (0o700, 0o600, 0o600)
    assert set(modes.values()) == {0o600}
    assert not (folder.parent / "prefect.db").exists()


def test_temporary_server_neither_schedules_nor_runs_automations(temporary):
    services = httpx.get(f"{temporary.api}/admin/settings", auth=temporary.login).json()["server"]["services"]
    enabled = {name for name, service in services.items() if service["enabled"]}
    assert enabled == {"db_vacuum", "event_persister", "task_run_recorder"}


def test_missing_password_for_a_configured_server_is_named(temporary, home, sample):
    done = run("trimtab", "optimize", sample.folder, "--workspace", home / "workspace", PREFECT_API_URL=temporary.api)
    assert (done.returncode, done.stderr.count("\n")) == (2, 2)
    assert f"Set {CLIENT_PASSWORD}" in done.stderr


def test_commands_of_a_run_do_not_inherit_the_password(temporary, home):
    flow = """import os, prefect, trimtab.cli.session as session
with session.prefect_session(session.Host()):
    print(prefect.get_client(sync_client=True).hello().status_code, flush=True)
    os.system("env")"""
    variables = dict.fromkeys([CLIENT_PASSWORD, SERVER_PASSWORD], temporary.password.text)
    printed = ran(sys.executable, "-c", flow, PREFECT_API_URL=temporary.api, **variables)
    assert printed.startswith("200\n") and "PREFECT_API_URL=" in printed
    assert temporary.password.text not in printed


def test_port_cannot_be_taken_while_no_server_listens():
    with server._held(0) as port, pytest.raises(OSError, match=os.strerror(errno.EADDRINUSE)):
        socket.create_server(("127.0.0.1", port))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_cannot_share_the_port():
    with server._held(0) as port, contextlib.ExitStack() as stack:
        os.seteuid(65534)
        stack.callback(os.seteuid, 0)
        with pytest.raises(OSError, match=os.strerror(errno.EADDRINUSE)):
            socket.create_server(("127.0.0.1", port), reuse_port=True)


def test_port_in_use_is_named(temporary):
    with pytest.raises(UserError, match="another --port"), server.own_server(httpx.URL(temporary.api).port, ui=False):
        pass


def test_password_lasts_until_its_file_is_deleted(home):
    first = password()
    assert password() == first
    first.file.chmod(0o644)
    with pytest.raises(UserError, match="open to other users"):
        password()
    first.file.unlink()
    assert password().text != first.text


def test_home_that_others_can_write_to_is_refused(home):
    home.chmod(0o777)
    with pytest.raises(UserError, match="chmod go-w"):
        password()


@pytest.mark.parametrize("name", [CLIENT_PASSWORD, SERVER_PASSWORD])
def test_password_of_the_user_stands_unless_it_is_empty(home, name):
    with mock.patch.dict(os.environ, {name: ""}):
        assert password().file
    (home / "profiles.toml").write_text(f'active = "mine"\n[profiles.mine]\n{name} = "me:mine"\n')
    with mock.patch.dict(os.environ, PREFECT_PROFILES_PATH=str(home / "profiles.toml")):
        assert (password().text, password().file) == ("me:mine", None)


def test_database_and_origins_of_the_user_stand(home):
    chosen = {"PREFECT_API_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///mine.db"}
    with mock.patch.dict(os.environ, chosen, PREFECT_SERVER_CORS_ALLOWED_ORIGINS=ELSEWHERE):
        assert database_url() == "sqlite+aiosqlite:///mine.db"
        assert [value for name, value in server._environment(1, ui=True).items() if "CORS" in name] == [ELSEWHERE]


def test_default_database_is_copied_once_and_never_shared(home):
    for table in ("before", "later"):
        with contextlib.closing(sqlite3.connect(home / "prefect.db")) as default:
            default.execute(f"create table {table} (x)")
        with contextlib.closing(sqlite3.connect(database_url().partition(":///")[2])) as ours:
            assert ours.execute("select name from sqlite_master").fetchall() == [("before",)]
