"""What priority and eviction together take off the results of inlining that `benchmarks.source_size` left."""

import argparse
import shutil
import statistics
from pathlib import Path

import pydantic
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from benchmarks import programs
from benchmarks.common import WORK, earned, print_table, trimtab
from trimtab.objects.linked import loadable_size
from trimtab.report.models import Report
from trimtab.runtime.files import write_atomically
from trimtab.runtime.published import CURRENT


class Outcome(pydantic.BaseModel):
    report: Report
    inlined_bytes: int
    code: tuple[int, int]
    """Before and after."""


def code_bytes(program: Path) -> int:
    with program.open("rb") as stream:
        sections = ELFFile(stream).iter_sections()
        return sum(section["sh_size"] for section in sections if section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)


def measure(name: str, budget: str) -> Outcome:
    inlined, workspace, given = (
        WORK / "source-size" / name / "workspace",
        WORK / "allocation" / name,
        programs.prepare(name),
    )
    if not (inlined / CURRENT).exists():
        raise SystemExit(f"Run `python -m benchmarks.source_size --only {name}` first.")
    shutil.rmtree(workspace, ignore_errors=True)
    shutil.copytree(inlined, workspace, symlinks=True)
    options = ("--workspace", workspace, "--budget", budget, "--link", given["link"], "--check", given["check"])
    report = Report.model_validate_json(
        trimtab("optimize", given["source"], *options, "--problem=allocation", "--json")
    )
    before, after = (folder / CURRENT / "program" for folder in (inlined, workspace))
    return Outcome(report=report, inlined_bytes=loadable_size(before), code=(code_bytes(before), code_bytes(after)))


def _earned(report: Report, problem: str) -> str:
    return earned(done for done in report.rounds if done.problem == problem and done.stage != "follow")


def show(outcomes: dict[str, Outcome]) -> None:
    rows = [
        [
            name,
            f"{o.code[0]:,}",
            f"{o.code[1]:,} ({o.code[1] / o.code[0] - 1:+.2%})",
            f"{o.report.optimized_bytes:,} ({o.report.optimized_bytes / o.inlined_bytes - 1:+.2%})",
            *(_earned(o.report, problem) for problem in ("priority", "eviction")),
        ]
        for name, o in outcomes.items()
    ]
    code = statistics.geometric_mean(o.code[1] / o.code[0] for o in outcomes.values()) - 1
    linked = statistics.geometric_mean(o.report.optimized_bytes / o.inlined_bytes for o in outcomes.values()) - 1
    header = ["program", "code after inlining", "code after allocation", "linked bytes", "priority", "eviction"]
    print_table(header, [*rows, ["geometric mean", "", f"{code:+.2%}", f"{linked:+.2%}", "", ""]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="5m", help="for each program, and both problems together")
    parser.add_argument("--only", nargs="*", choices=programs.NAMES, help="show the others as last measured")
    arguments = parser.parse_args()
    files = {name: WORK / "allocation" / f"{name}.json" for name in programs.NAMES}
    for name in programs.NAMES if arguments.only is None else arguments.only:
        write_atomically(files[name], measure(name, arguments.budget).model_dump_json().encode())
    show({name: Outcome.model_validate_json(path.read_bytes()) for name, path in files.items() if path.exists()})


if __name__ == "__main__":
    main()
