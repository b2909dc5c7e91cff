"""How a run's time, memory and disk grow with the number of modules, and what Prefect costs."""

import argparse
import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.common import TRIMTAB, WORK, print_table
from benchmarks.generated import generate
from trimtab.results.report import Report


def _megabytes(folder: Path) -> str:
    return f"{sum(path.stat().st_size for path in folder.rglob('*') if path.is_file()) / 1e6:.0f} MB"


def measure(modules: int, budget: str) -> list[str]:
    folder = WORK / "scale" / str(modules)
    shutil.rmtree(folder, ignore_errors=True)
    options = [*generate(folder / "source", modules), "--workspace", str(folder / "workspace"), "--budget", budget]
    environment = {**os.environ, "PREFECT_HOME": str(folder / "prefect")}
    environment.pop("PREFECT_API_URL", None)
    peak, server_seconds, flow_seconds = 0, 0.0, 0.0
    with subprocess.Popen([TRIMTAB, "optimize", *options], env=environment, stdout=subprocess.DEVNULL) as run:
        flow = psutil.Process(run.pid)
        while run.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [flow, *flow.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
                flow_seconds = sum(flow.cpu_times()[:2])
                for child in flow.children():
                    if "server" in child.cmdline():
                        server_seconds = sum(child.cpu_times()[:2])
            time.sleep(0.5)
    report = Report.model_validate_json((folder / "workspace" / "report.json").read_bytes())
    start, *rest = report.rounds
    compiles, cores = sum(done.compiles for done in rest), len(os.sched_getaffinity(0))
    return [
        f"{modules:,}",
        f"{start.ended:.0f} s",
        f"{1000 * sum(done.seconds for done in rest) / compiles:.0f} ms" if compiles else "no round",
        f"{report.seconds:.0f} s",
        f"{peak / 1e9:.2f} GB",
        f"{server_seconds / (cores * report.seconds):.1%}",
        f"{1000 * flow_seconds / (compiles + 3 * modules):.1f} ms",
        _megabytes(folder / "workspace"),
        _megabytes(folder / "prefect"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--modules", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--budget", default="20m")
    arguments = parser.parse_args()
    header = [
        *("modules", "until the first round", "wall time a compile", "whole run", "peak memory, all processes"),
        *("Prefect server's share of the cores", "flow's CPU a compile", "workspace", "Prefect's database"),
    ]
    print_table(header, [measure(modules, arguments.budget) for modules in arguments.modules])


if __name__ == "__main__":
    main()
