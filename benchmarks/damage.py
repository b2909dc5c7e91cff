"""Damage each kind of file that a workspace holds, in turn, and see what the next run makes of it."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.common import TRIMTAB
from benchmarks.generated import built_size, generate
from trimtab.report.models import Report

_MODULES = 8
_NIGHT = ("--problem", "all", "--agent", "bc", "--rounds", "2", "--budget", "2m", "--json")


def _kind(path: Path) -> str:
    """Files that differ only in a digest or a number are of one kind, and so are the allocator's two problems'."""
    named = re.sub(r"^(priority|eviction)/", "ALLOCATION/", str(path))
    return re.sub(r"[0-9a-f]{20}(-\w+)?|(?<=[-.])\d[\d.]*\d?(?=\.|$|-)|\d{5}", "*", named).replace("*1/", "*/")


def _trimtab(*arguments: object, server: str) -> "subprocess.CompletedProcess[str]":
    argv = [str(TRIMTAB), *map(str, arguments)]
    return subprocess.run(argv, env=os.environ | {"PREFECT_API_URL": server}, capture_output=True, text=True)


def damage_each_kind(folder: Path, server: str) -> Iterator[list[str]]:
    """A row for each kind, every file of which is cut to half its length: what followed, and what went wrong."""
    options, workspace, sound = generate(folder / "source", _MODULES), folder / "workspace", folder / "sound"
    given = (*options, "--workspace", workspace)
    _trimtab("flags", *given, "-n", "4", server=server).check_returncode()
    size = json.loads(_trimtab("optimize", *given, *_NIGHT, "--agent", "ppo", "--rounds", "3", server=server).stdout)
    shutil.copytree(workspace, sound, symlinks=True)
    kinds: dict[str, list[Path]] = {}
    for path in sorted(path for path in sound.rglob("*") if path.is_file() and path.stat().st_size):
        kinds.setdefault(_kind(path.relative_to(sound)), []).append(workspace / path.relative_to(sound))
    for kind, paths in kinds.items():
        shutil.rmtree(workspace)
        shutil.copytree(sound, workspace, symlinks=True)
        for path in paths:
            os.truncate(path, path.stat().st_size // 2)
        yield [f"`{kind}`", *_next_runs(kind, options, workspace, size["optimized_bytes"], server)]


def _next_runs(kind: str, options: list[str], workspace: Path, size: int, server: str) -> tuple[str, str]:
    # Only a run that trains reads training data, and only one with the allocator's turns reads its files.
    trains = re.search("lessons|episodes|checkpoint", kind)
    problem = "priority" if kind.startswith("ALLOCATION") else "inlining"
    night = ("optimize", *_NIGHT, "--problem", problem, "--rounds", "2" if trains else "1")
    argv = (
        *(("flags", "-n", "4", "--json") if kind.startswith("flags") else night),
        *options,
        "--workspace",
        workspace,
    )
    runs = [_trimtab(*argv, server=server)]
    needs_rollback = "trimtab rollback" in runs[0].stderr and runs[0].returncode == 2
    if needs_rollback:
        runs += [_trimtab("rollback", "--workspace", workspace, server=server), _trimtab(*argv, server=server)]
    if any("Traceback" in done.stderr for done in runs) or runs[-1].returncode:
        return "the run fails", runs[-1].stderr.strip().splitlines()[-1]
    report = Report.model_validate_json(runs[-1].stdout)
    is_lost = report.skipped or not built_size(options, workspace) == report.optimized_bytes <= size
    followed = (
        "named; rollback, and a run" if needs_rollback else "named, and left out" if report.notes else "no effect"
    )
    return followed, "something is lost" if is_lost else ""
