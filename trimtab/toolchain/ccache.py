"""Work beside ccache, which cannot see the advice that a compile gets. The launcher imports this."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

NAME = "ccache"


def hand_over(argv: Sequence[str], advice: Sequence[Path]) -> None:
    """Become the ccache that `argv` runs. It hashes the `advice` files too, and calls the launcher back on a miss.

    Returns only if ccache's list of files cannot spell their names.
    """
    if any(os.pathsep in str(path) for path in advice):
        return
    asked = subprocess.run([argv[0], "--get-config", "extra_files_to_hash"], capture_output=True, check=True)
    hashed = filter(None, [os.fsdecode(asked.stdout).strip(), *map(str, advice)])
    launcher = Path(sys.argv[0]).absolute()  # named through PATH, since ccache splits its prefix at spaces
    os.environ["CCACHE_EXTRAFILES"], os.environ["CCACHE_PREFIX"] = os.pathsep.join(hashed), launcher.name
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(launcher.parent)])
    os.execvp(argv[0], list(argv))


def is_blind_caller() -> bool:
    """Whether ccache has called the launcher with no word of the advice, and so would keep stale objects."""
    with contextlib.suppress(OSError):
        return "CCACHE_EXTRAFILES" not in os.environ and Path(f"/proc/{os.getppid()}/exe").readlink().name == NAME
    return False
