"""What the benchmarks share."""

import contextlib
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from trimtab.build.corpus import Corpus
from trimtab.build.units import Unit, unit_of
from trimtab.collect.budget import Budget
from trimtab.collect.collector import Collector
from trimtab.collect.pool import Pool
from trimtab.collect.progress import Progress
from trimtab.collect.requests import Answer, Request
from trimtab.report.models import Round
from trimtab.runtime.probe import probe_once
from trimtab.settings.models import cores

WORK = Path(__file__).with_name("work")
TRIMTAB = Path(sys.executable).with_name("trimtab")
STOCK_LINK = "-flto -Oz -fuse-ld=lld -Wl,--icf=safe,-O2"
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


def stored_units(corpus: Corpus) -> list[Unit]:
    return [unit_of(module, corpus.folder, probe_once(Path(module.compiler))) for module in corpus.modules]


@contextlib.contextmanager
def local_collector(time_limit: float = 600) -> Iterator[Collector]:
    with contextlib.closing(Pool(cores())) as pool:
        yield Collector(pool, Progress(), time_limit)


def compile_all(collector: Collector, requests: Sequence[Request[Answer]]) -> list[Answer]:
    """In order. A failure ends the benchmark."""
    answers = collector.collect("", requests, Budget()).answers
    if collector.set_aside:
        raise SystemExit(f"Compiles failed: {collector.set_aside}")
    return [answers[request] for request in requests]
