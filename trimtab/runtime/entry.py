"""Where the Python of trimtab-cc starts, for a command that its shell has not passed on."""

from __future__ import annotations

import os
import signal
import sys

from trimtab.runtime import environment
from trimtab.runtime.environment import LOG, RECORDER, WORKSPACE

USAGE = """usage: trimtab-cc COMPILER ARG...
       trimtab-cc --stats [LOG]     sum up a log

TRIMTAB_WORKSPACE=DIR   the workspace or bundle to use; a bundle's own trimtab-cc needs none
TRIMTAB_LOG=FILE        add a line to this file for each command
TRIMTAB_STRICT=1        fail when the result cannot be applied
"""


def main(bundle: str | None = None) -> None:
    """`bundle` is the folder that this launcher lies in, if that is one."""
    environment.restore()
    argv = sys.argv[1:]
    if bundle:
        os.environ[WORKSPACE] = bundle
    if not argv or argv[0].startswith("-"):
        sys.exit(_own_command(argv))
    if bundle and os.access(os.environ.get(RECORDER, ""), os.X_OK):
        _become([os.environ[RECORDER], *argv])
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        from trimtab.runtime.launcher import launch

        if (status := launch(argv)) is not None:
            # All is written and closed, so Python's slow clean-up at exit has nothing to do for us.
            os._exit(status if status >= 0 else 128 - status)
    except KeyboardInterrupt:
        sys.exit(130)
    _become(argv)


def _own_command(argv: list[str]) -> int:
    if argv[:1] == ["--stats"] and len(argv) <= 2:
        from trimtab.runtime.stats import print_stats

        return print_stats(argv[1] if argv[1:] else os.environ.get(LOG))
    is_asked = argv[:1] in (["-h"], ["--help"])
    os.write(1 if is_asked else 2, USAGE.encode())
    return 0 if is_asked else 2


def _become(argv: list[str]) -> None:
    try:
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores these, and a program inherits that
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    except OSError as error:
        from trimtab.runtime.inherited import print_error

        print_error(os.fsencode(f"trimtab-cc: cannot run {argv[0]}: {error.strerror}\n"))
        sys.exit(127)
