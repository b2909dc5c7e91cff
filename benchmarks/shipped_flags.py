"""`trimtab flags` on whole programs: GCC's on Lua, and clang's on the workspaces that `benchmarks.allocation` left."""

import argparse
import shutil
import statistics

from elftools.elf.elffile import ELFFile

from benchmarks import programs
from benchmarks.common import WORK, print_table, trimtab
from trimtab.report.models import FlagsReport
from trimtab.report.summary import flags_section
from trimtab.runtime.published import CURRENT

_FOLDER = WORK / "shipped-flags"


def with_gcc(candidates: int) -> None:
    workspace = _FOLDER / "gcc"
    shutil.rmtree(workspace, ignore_errors=True)
    report = FlagsReport.model_validate_json(
        trimtab("flags", "lua", "--workspace", workspace, "-n", candidates, "--json")
    )
    with (workspace / CURRENT / "program").open("rb") as stream:
        unwinding = ELFFile(stream).get_section_by_name(".eh_frame")["sh_size"]
    print(
        f"Lua: {report.baseline_bytes:,} bytes at -Os, and {report.optimized_bytes:,}"
        f" ({report.optimized_bytes / report.baseline_bytes - 1:+.1%}) with {len(report.flags)} flags."
        f" The check {report.check}, and .eh_frame has {unwinding:,} bytes.\n"
    )
    shares = flags_section(report)
    print_table(shares.header, shares.rows)


def with_clang(name: str, candidates: int, budget: str) -> FlagsReport:
    allocated, workspace, given = WORK / "allocation" / name, _FOLDER / name, programs.prepare(name)
    if not (allocated / CURRENT).exists():
        raise SystemExit(f"Run `python -m benchmarks.allocation --only {name}` first.")
    shutil.rmtree(workspace, ignore_errors=True)
    shutil.copytree(allocated, workspace, symlinks=True)
    options = ("--workspace", workspace, "--budget", budget, "--link", given["link"], "--check", given["check"])
    return FlagsReport.model_validate_json(trimtab("flags", given["source"], *options, "-n", candidates, "--json"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("compiler", choices=["gcc", "clang"])
    parser.add_argument("-n", type=int, help="candidates for each program: 60 with GCC and 12 with clang")
    parser.add_argument("--budget", default="5m", help="for each program, with clang")
    parser.add_argument("--only", nargs="+", choices=programs.NAMES, default=programs.NAMES)
    arguments = parser.parse_args()
    if arguments.compiler == "gcc":
        return with_gcc(arguments.n or 60)
    reports = {name: with_clang(name, arguments.n or 12, arguments.budget) for name in arguments.only}
    ratios = {name: report.optimized_bytes / report.baseline_bytes for name, report in reports.items()}
    rows = [
        [name, f"{r.optimized_bytes:,} ({ratios[name] - 1:+.1%})", str(r.candidates), " ".join(r.flags) or "none"]
        for name, r in reports.items()
    ]
    if ratios.keys() >= set(programs.CXX_NAMES):
        mean = statistics.geometric_mean(ratios[name] for name in programs.CXX_NAMES)
        rows.append(["C++ geometric mean", f"{mean - 1:+.1%}", "", ""])
    return print_table(["program", "inlining, allocation and flags", "candidates", "flags"], rows)


if __name__ == "__main__":
    main()
