"""What our servers keep from the machine's other users: the password and the database."""

import contextlib
import dataclasses
import os
import secrets
import sqlite3
import stat
from pathlib import Path

from filelock import FileLock

from trimtab.errors import UserError

CLIENT_PASSWORD = "PREFECT_API_AUTH_STRING"
SERVER_PASSWORD = "PREFECT_SERVER_API_AUTH_STRING"
_DATABASE = "prefect.db"


@dataclasses.dataclass(frozen=True)
class Password:
    text: str = dataclasses.field(repr=False)
    """All that the UI's login asks for, such as `admin:secret`."""
    file: Path | None = None
    """None if it comes from the user's Prefect settings."""


def password() -> Password:
    """The user's own, or else ours, which is made on first use. An empty one would leave the websockets open."""
    from prefect.settings import Settings

    settings = Settings()
    for chosen in (settings.server.api.auth_string, settings.api.auth_string):
        if chosen:
            return Password(chosen.get_secret_value())
    file = _private_folder(settings.home) / "password"
    with FileLock(file.with_name("lock"), mode=0o600):
        file.touch(0o600)
        if file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            raise UserError(f"{file} is open to other users. Delete it, and a new password is made.")
        if not file.read_text().strip():
            file.write_text(f"admin:{secrets.token_urlsafe(24)}\n")
        return Password(file.read_text().strip(), file)


def database_url() -> str:
    """The user's own, or else ours. Prefect's default will not do: any `prefect` command may serve it to everyone."""
    from prefect.settings import Settings

    settings = Settings()
    default, chosen = settings.home / _DATABASE, settings.server.database.connection_url
    if chosen and chosen.get_secret_value() != _url(default):
        return chosen.get_secret_value()
    file = _private_folder(settings.home) / _DATABASE
    with FileLock(file.with_name("lock"), mode=0o600):
        file.touch(0o600)  # SQLite gives its journal the same mode
        if not file.stat().st_size and default.exists():
            _copy_database(default, file)
    return _url(file)


def hide_passwords_from_children() -> None:
    """Prefect has read them by now. A build or a check that prints its environment would put them in a log."""
    for name in list(os.environ):
        if name.upper() in (CLIENT_PASSWORD, SERVER_PASSWORD):
            del os.environ[name]


def _private_folder(home: Path) -> Path:
    home.mkdir(0o700, parents=True, exist_ok=True)
    status = home.stat()
    writers = stat.S_IWOTH if status.st_gid == os.getegid() else stat.S_IWOTH | stat.S_IWGRP
    if status.st_mode & writers or status.st_uid not in (0, os.geteuid()):
        raise UserError(f"Other users can write to {home}. Run `chmod go-w` on it, or set PREFECT_HOME to your own.")
    folder = home.absolute() / "trimtab"
    folder.mkdir(0o700, exist_ok=True)
    if folder.stat().st_uid != os.geteuid():
        raise UserError(f"{folder} belongs to another user. Set PREFECT_HOME to a folder of your own.")
    folder.chmod(0o700)
    return folder


def _url(database: Path) -> str:
    return f"sqlite+aiosqlite:///{database}"


def _copy_database(source: Path, target: Path) -> None:
    """Runs and automations that are in Prefect's default database stay in the UI."""
    try:
        with contextlib.closing(sqlite3.connect(source)) as old, contextlib.closing(sqlite3.connect(target)) as new:
            old.backup(new)
    except sqlite3.Error as error:
        raise UserError(f"Cannot copy {source}: {error}. Move it away to start with no history.") from error
