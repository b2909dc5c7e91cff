"""What the benchmarks share."""

import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from trimtab.results.report import Round

WORK = Path(__file__).with_name("work")
TRIMTAB = Path(sys.executable).with_name("trimtab")
LAUNCHER = Path(sys.executable).with_name("trimtab-cc")


def trimtab(*arguments: object) -> str:
    """Run the installed command, and return its standard output."""
    argv = [str(TRIMTAB), *map(str, arguments)]
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout


def earned(rounds: Iterable[Round]) -> str:
    chosen = list(rounds)
    return f"{sum(done.saved_bytes for done in chosen):,} B in {sum(done.seconds for done in chosen):.0f} s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(row), "|")
    print()
