"""Time several ways of doing the same work."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from trimtab.settings.models import cores


def time_ratios(work: dict[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """The least wall time of each, over that of the first. They take turns, so that drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in work}
    for _ in range(repeats):
        for name, action in work.items():
            started = time.monotonic()
            action()
            seconds[name].append(time.monotonic() - started)
    plain, *others = seconds
    return {name: min(seconds[name]) / min(seconds[plain]) for name in others}


def run_all(commands: Sequence[Sequence[str]], cwd: str = ".", **variables: str) -> None:
    with ThreadPoolExecutor(cores()) as threads:
        list(threads.map(lambda argv: subprocess.run(argv, cwd=cwd, env=os.environ | variables, check=True), commands))
