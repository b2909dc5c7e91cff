"""Make our server's writers wait for each other, where Prefect's would answer 503 (its issue 18934).

Most of Prefect's transactions read before they write. SQLite refuses such a one at once, however long its busy
timeout, if another has written in between. A transaction that takes the lock at its start waits its turn instead.
Readers use no transaction, and in SQLite's WAL mode they wait for nobody.
"""

import contextlib
from collections.abc import AsyncGenerator

import sqlalchemy
from prefect.server.database.configurations import AioSqliteConfiguration
from prefect.server.database.dependencies import set_database_config
from prefect.settings import get_current_settings
from sqlalchemy.ext.asyncio import AsyncSession, AsyncSessionTransaction


class _LockingFirst(AioSqliteConfiguration):
    @contextlib.asynccontextmanager
    async def begin_transaction(
        self, session: AsyncSession, with_for_update: bool = False
    ) -> AsyncGenerator[AsyncSessionTransaction, None]:
        """Prefect's own `with_for_update` would also lock for each reader that is opened meanwhile, and so deadlock."""
        async with session.begin() as transaction:
            await session.execute(sqlalchemy.text("BEGIN IMMEDIATE"))
            yield transaction


def make_writers_wait() -> None:
    """Call it before the server opens its database."""
    url = get_current_settings().server.database.connection_url
    if url and url.get_secret_value().startswith("sqlite"):
        set_database_config(_LockingFirst(connection_url=url.get_secret_value()))
