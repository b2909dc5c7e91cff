"""Break runs at random moments, and look for orphans, damage and restarts that fail."""

import argparse
import contextlib
import os
import random
import resource
import shutil
import signal
import subprocess
import time
import uuid
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.common import LAUNCHER, TRIMTAB, WORK, print_table
from benchmarks.generated import generate
from flows.server import own_server
from trimtab.corpus.database import DATABASE, read_database
from trimtab.results.published import Published
from trimtab.results.report import Report
from trimtab.toolchain.link import Linker

FAULTS = ("SIGKILL", "SIGINT", "full disk", "SIGKILL", "SIGTERM", "lost server")
_MARK = "TRIMTAB_FAULT_MARK"
_MODULES = 12
_BUDGET = 25
_LATEST_MOMENT = 12
_HUNG_SECONDS = 180


def marked(mark: str) -> list[psutil.Process]:
    """The live processes that descend from the run that was given this mark."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get(_MARK) == mark:
                found.append(process)
    return found


def _inject(fault: str, run: "subprocess.Popen[bytes]") -> None:
    process = psutil.Process(run.pid)
    if fault == "full disk":
        process.rlimit(resource.RLIMIT_FSIZE, (0, 0))  # from now on, every write to a file fails
    elif fault == "lost server":
        for child in process.children():
            if "server" in child.cmdline():
                child.kill()
    else:
        process.send_signal(signal.Signals[fault])


def _built_size(options: list[str], workspace: Path) -> int:
    """Of a checked build through the launcher."""
    source, objects = Path(options[0]), []
    for entry in read_database(source / DATABASE):
        environment = os.environ | {"TRIMTAB_WORKSPACE": str(workspace)}
        subprocess.run([LAUNCHER, *entry.argv], cwd=source, env=environment, check=True)
        objects.append(Path(entry.source).with_suffix(".o"))
    linker = Linker(options[2], options[4], source)
    size = linker.link(objects, source / "program", 60)
    linker.check(objects, source / "program", 60)
    return size


def break_once(folder: Path, fault: str, moment: float, server: str) -> list[str]:
    """Break a run `moment` seconds after it has its server, and run again. Returns what went wrong."""
    options, workspace = generate(folder / "source", _MODULES), folder / "workspace"
    argv = [str(TRIMTAB), "optimize", *options, "--workspace", str(workspace), "--json"]
    mark, shared, problems = uuid.uuid4().hex, os.environ | {"PREFECT_API_URL": server}, []
    own = fault == "lost server"
    environment = ({**os.environ, "PREFECT_HOME": str(folder / "prefect")} if own else shared) | {_MARK: mark}
    budget = f"--budget={_BUDGET * (3 if own else 1)}s"
    with subprocess.Popen([*argv, budget], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        assert run.stderr is not None
        while (line := run.stderr.readline()) and not line.startswith(b"Extract"):
            pass
        time.sleep(moment)
        with contextlib.suppress(psutil.NoSuchProcess):
            _inject(fault, run)
        try:
            if b"Traceback" in run.communicate(timeout=_HUNG_SECONDS)[1]:
                problems.append("traceback")
        except subprocess.TimeoutExpired:
            problems.append("hang")
            run.kill()
    if orphans := psutil.wait_procs(marked(mark), timeout=3)[1]:
        problems.append("orphan")
        for orphan in orphans:
            orphan.kill()
    published = Published.current(workspace)
    if published and _built_size(options, workspace) != published.facts["optimized_bytes"]:
        problems.append("damage")
    again = subprocess.run([*argv, "--rounds=1"], env=shared, capture_output=True)
    if again.returncode:
        print(again.stderr.decode(), flush=True)
        return [*problems, "failed restart"]
    report = Report.model_validate_json(again.stdout)
    if report.notes or report.skipped or _built_size(options, workspace) != report.optimized_bytes:
        problems.append("damage")
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job, and its children, would ignore it
    chance, folder = random.Random(arguments.seed), WORK / "faults"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.environ.pop("PREFECT_API_URL", None)
    os.environ["PREFECT_HOME"] = str(folder / "shared-prefect")
    counts: dict[str, Counter[str]] = {fault: Counter() for fault in FAULTS}
    with own_server(0, ui=False) as server:
        for number in range(arguments.runs):
            fault, moment = FAULTS[number % len(FAULTS)], chance.uniform(0, _LATEST_MOMENT)
            if chance.random() < 0.5:  # otherwise the run that is broken has a published result to keep whole
                shutil.rmtree(folder / "workspace", ignore_errors=True)
            problems = break_once(folder, fault, moment, server)
            print(f"{fault} after {moment:.1f} s: {', '.join(problems) or 'sound'}", flush=True)
            counts[fault].update(["runs", *problems])
    columns = ["runs", "orphan", "damage", "failed restart", "traceback", "hang"]
    print_table(["fault", *columns], ([fault, *(str(n[column]) for column in columns)] for fault, n in counts.items()))


if __name__ == "__main__":
    main()
