"""Work beside ccache, which cannot see the advice that a compile gets. The launcher imports this."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

NAME = "ccache"
DO_NOT_CACHE = 75
"""The status with which the launcher, called back, says that it could not follow the advice."""
_CALLED_BACK = "TRIMTAB_BEHIND_CCACHE"


def can_hash(files: Sequence[Path]) -> bool:
    return not any(os.pathsep in str(path) for path in files)


def call(argv: Sequence[str], advice: Sequence[Path], variables: Mapping[str, str]) -> int:
    """Run the ccache that `argv` names. It hashes the `advice` files too, and calls the launcher back on a miss."""
    asked = subprocess.run([argv[0], "--get-config", "extra_files_to_hash"], capture_output=True, check=True)
    launcher = Path(sys.argv[0]).absolute()
    is_named_whole = " " not in str(launcher)  # ccache splits its prefix at spaces, so any other goes through PATH
    ours = {
        "CCACHE_EXTRAFILES": os.pathsep.join(filter(None, [os.fsdecode(asked.stdout).strip(), *map(str, advice)])),
        "CCACHE_PREFIX": str(launcher) if is_named_whole else launcher.name,
        "PATH": os.pathsep.join([*os.get_exec_path(), str(launcher.parent)]),
        _CALLED_BACK: "1",
    }
    return subprocess.call(argv, env={**os.environ, **variables, **ours}, close_fds=False)


def is_called_back() -> bool:
    return _CALLED_BACK in os.environ


def is_blind_caller() -> bool:
    """Whether ccache has called the launcher with no word of the advice, and so would keep stale objects."""
    with contextlib.suppress(OSError):
        return "CCACHE_EXTRAFILES" not in os.environ and Path(f"/proc/{os.getppid()}/exe").readlink().name == NAME
    return False
