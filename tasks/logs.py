"""Keep Prefect's own log lines to those that tell the user something."""

import logging

from trimtab.errors import UserError

_LOGGERS = ("prefect.task_runs", "prefect.flow_runs", "prefect.engine")


def _is_worth_a_line(record: logging.LogRecord) -> bool:
    """A user's mistake has its cause in the message, so it loses its traceback, and is no surprise to the engine."""
    if record.exc_info and isinstance(record.exc_info[1], UserError):
        record.exc_info = record.exc_text = None
        return not record.getMessage().startswith("Engine execution")
    return not (record.name == _LOGGERS[0] and record.getMessage().startswith("Finished in state Completed"))


def tidy_logs() -> None:
    for name in _LOGGERS:
        logging.getLogger(name).addFilter(_is_worth_a_line)
