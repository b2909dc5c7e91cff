"""The launcher's environment. Every command loads this file, so it imports next to nothing."""

import os

WORKSPACE, LOG, STRICT, TIME_LIMIT = "TRIMTAB_WORKSPACE", "TRIMTAB_LOG", "TRIMTAB_STRICT", "TRIMTAB_TIME_LIMIT"
JOURNAL = "TRIMTAB_JOURNAL"
"""Names the journal's folder. Only a run sets it."""
RECORDER = "TRIMTAB_RECORDER"
"""Names the run's own launcher. A bundle's, which may be of an earlier release, hands each command over to it."""
NOTE = "TRIMTAB_NOTE"
"""Names the folder in which the launcher's shell has looked for a note of this compile. Only that shell sets it."""


def is_strict() -> bool:
    return os.environ.get(STRICT, "").strip().lower() not in ("", "0", "no", "off", "false")


def restore() -> None:
    """Undo what Python's start-up changed, and keep our files from taking the number of a closed stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:  # it is not inherited, so a child finds it closed
        pass
    os.close(descriptor)
    # In the C locale Python sets LC_CTYPE, which changes the quotes in GCC's messages.
    try:
        with open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            given = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0"))
    except OSError:
        return
    os.environb.pop(b"LC_CTYPE", None)
    os.environb.update({name: value for name, value in given.items() if name == b"LC_CTYPE"})
