"""When the budget began."""

import contextvars

started: contextvars.ContextVar[float | None] = contextvars.ContextVar("started", default=None)
"""On the monotonic clock. The command line sets it, so that starting Prefect counts against the budget."""
