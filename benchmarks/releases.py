"""How much of a result's gain is left on a later release of the project, with no new run and after a short one."""

import argparse
import dataclasses
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from benchmarks import programs
from benchmarks.common import TRIMTAB, WORK, print_table, trimtab
from trimtab.build.demo import write_check
from trimtab.build.projects import FASTTEXT, LUA, Project
from trimtab.build.survey import usable_clang
from trimtab.objects.linked import loadable_size
from trimtab.report.build_models import BuildReport

_EARLIER = {
    FASTTEXT: dataclasses.replace(
        FASTTEXT, version="0.9.1", sha256="6ead9c6aafe985472066e27c43e33f581b192befd136a84c3c2e8197e7e05be6"
    ).with_flags("-include", "cstdint", "-include", "stdexcept"),
    LUA: dataclasses.replace(
        LUA, version="2.2", sha256="665a006bcf8d9aacdfdb953824b929d06a0c55910a662b59be2f157ab4c8924d"
    ),
}
"""fastText's is five years older, and needs two headers named for it. Lua's has 5.4.6, and the later one 5.4.8."""


def _check_out(release: Project, folder: Path) -> tuple[str, str]:
    """Put a release in the place of the last one, and give its build and its check."""
    shutil.rmtree(folder / "tree", ignore_errors=True)
    tree = shutil.copytree(release.fetch(), folder / "tree")
    check = programs.described(release.name).check.replace(shlex.quote(str(LUA.fetch())), shlex.quote(str(tree)))
    if release.name == FASTTEXT.name:  # what it must print depends on the release
        check = write_check(folder / release.version)
    return release.write_makefile(folder / "build", usable_clang(), tree=tree), check


def measure(project: Project, first_budget: str, second_budget: str) -> list[str]:
    folder = WORK / "releases" / project.name
    workspace = folder / "workspace"
    shutil.rmtree(folder, ignore_errors=True)

    def optimize(build: str, check: str, budget: str) -> BuildReport:
        options = "--build", build, "--check", check, "--workspace", workspace, "--budget", budget, "--json"
        return BuildReport.model_validate_json(trimtab("optimize", *options))

    first = optimize(*_check_out(_EARLIER[project], folder), first_budget)
    build, check = _check_out(project, folder)
    subprocess.run(build, shell=True, check=True, env=os.environ | {"TRIMTAB_WORKSPACE": str(workspace)})
    unaided_bytes = loadable_size(folder / "build" / project.name)
    second = optimize(build, check, second_budget)

    gain = 1 - first.optimized_bytes / first.stock_bytes
    later = (
        f"{size:,} ({(1 - size / second.stock_bytes) / gain:.0%})" for size in (unaided_bytes, second.optimized_bytes)
    )
    return [
        project.name,
        f"{first.stock_bytes:,}",
        f"{first.optimized_bytes:,} ({-gain:+.1%})",
        f"{second.stock_bytes:,}",
        *later,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="5m", help="on the earlier release")
    parser.add_argument("--again", default="5m", help="the budget on the later release")
    parser.add_argument("--only", choices=[project.name for project in _EARLIER])
    arguments = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    projects = [project for project in _EARLIER if arguments.only in (None, project.name)]
    rows = [measure(project, arguments.budget, arguments.again) for project in projects]
    print_table(["program", "earlier stock best", "trimtab", "later stock best", "with no run", "after a run"], rows)


if __name__ == "__main__":
    main()
