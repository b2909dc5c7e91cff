"""Cortex-M4 images with GCC and with clang: flash against the stock best, the stack, and an overflow."""

import argparse
import itertools
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pydantic

from benchmarks.common import TRIMTAB, WORK, print_table, trimtab
from trimtab.build.plain_flags import MAKEFILE
from trimtab.build.projects import LUA, Project
from trimtab.objects.linked import loadable_size
from trimtab.report.build_models import BuildReport
from trimtab.runtime.files import write_atomically
from trimtab.runtime.published import CURRENT
from trimtab.settings.models import cores

_SOURCES = Path(__file__).with_name("firmware")
_LZ4 = Project("LZ4", "lz4", "4.4.5", "5f0b9e53c1e82e88c10d7c180069363980136b9d7a8306c4dca4f760d60c39f0", ())
_RAPIDJSON = Project(
    "RapidJSON", "python-rapidjson", "1.26", "db95af0b5ed5f89d4f91480477a0ea8c7646283e489dd9046e28503e85e08f98", ()
)
RUNS = [f"{image}-{toolchain}" for image in ("logger", "settings") for toolchain in ("gcc", "clang")] + ["lua-gcc"]
_LEVELS = {"gcc": ("-Os", "-Oz"), "clang": ("-Oz",)}
_LTO_KINDS = {"gcc": ("", "-flto"), "clang": ("", "-flto", "-flto=thin")}
STOCK_LINKS = {"gcc": "-Wl,-u,_sbrk", "clang": "-Wl,--icf=safe,-O2"}
"""Without being told of _sbrk, GCC's LTO drops it and the link fails."""
_OVERFLOW = 0.02
_OWN_COLUMNS = ("passes", "outlining")


class Outcome(pydantic.BaseModel):
    report: BuildReport
    stock_bytes: int
    """With no trimtab, and so with every file in LTO."""
    built_bytes: int
    in_flags_bytes: int
    painted_before: int
    painted_after: int


class Firmware:
    def __init__(self, run: str, folder: Path, *variables: str) -> None:
        name, self.toolchain = run.split("-")
        shutil.rmtree(folder, ignore_errors=True)
        self.folder, self.image = shutil.copytree(_SOURCES, folder), folder / f"{name}.elf"
        sources = (
            f"LZ4={_LZ4.fetch() / 'lz4libs'}",
            f"RAPIDJSON={_RAPIDJSON.fetch() / 'rapidjson' / 'include'}",
            f"LUA={LUA.fetch() / 'third-party' / 'lua54'}",
        )
        self._make = [
            "make",
            "-sB",
            f"-j{cores()}",
            "-C",
            str(folder),
            self.image.name,
            f"TOOLCHAIN={self.toolchain}",
            *sources,
            *variables,
        ]
        self._check = ["sh", str(folder / "check.sh"), str(self.image)]
        self.workspace = folder / "workspace"

    def build(self, *words: str, **variables: str) -> int:
        """Its size, once it has passed the check."""
        subprocess.run([*self._make, *words], check=True, env=os.environ | variables, capture_output=True)
        subprocess.run(self._check, check=True)
        return loadable_size(self.image)

    def build_with_the_result(self) -> int:
        return self.build("LAUNCHER=trimtab-cc", TRIMTAB_WORKSPACE=str(self.workspace))

    def painted(self) -> int:
        return int(Path(f"{self.image}.printed").read_text().split()[-1])

    def stock_best(self) -> int:
        choices = itertools.product(_LEVELS[self.toolchain], _LTO_KINDS[self.toolchain])
        link = STOCK_LINKS[self.toolchain]
        return min(self.build(f"LEVEL={level} {lto}", f"TRIMTAB_LDFLAGS={link}") for level, lto in choices)

    def optimize(self, budget: str, *options: str) -> BuildReport:
        commands = "--build", shlex.join([*self._make, "LAUNCHER=trimtab-cc"]), "--check", shlex.join(self._check)
        printed = trimtab("optimize", *commands, "--workspace", self.workspace, "--budget", budget, *options, "--json")
        return BuildReport.model_validate_json(printed)


def measure(run: str, budget: str) -> Outcome:
    firmware = Firmware(run, WORK / "firmware" / run)
    firmware.build()
    painted_before, stock_bytes = firmware.painted(), firmware.stock_best()
    report = firmware.optimize(budget)
    in_flags_bytes = firmware.build("-f", "Makefile", "-f", str(firmware.workspace / CURRENT / MAKEFILE))
    built_bytes = firmware.build_with_the_result()
    return Outcome(
        report=report,
        stock_bytes=stock_bytes,
        built_bytes=built_bytes,
        in_flags_bytes=in_flags_bytes,
        painted_before=painted_before,
        painted_after=firmware.painted(),
    )


def make_fit(run: str, budget: str) -> list[str]:
    """Without LTO and section collection, which would make it fit at once."""
    firmware = Firmware(run, WORK / "firmware" / f"{run}-overflowing")
    size = firmware.build()
    room, script = round(size / (1 + _OVERFLOW)), firmware.folder / "cortex-m.ld"
    script.write_text(re.sub("256K", str(room), script.read_text()))
    report = firmware.optimize(budget, "--deny", "lto", "--deny", "sections")
    built = f"{firmware.build_with_the_result():,}" if report.fits else "does not link"
    return [run, f"{room:,}", f"{size:,}", built, f"{report.seconds / 60:.0f}"]


def show(outcomes: dict[str, Outcome]) -> None:
    sizes, stacks = [], []
    for run, one in outcomes.items():
        report, (program,) = one.report, one.report.programs
        saved = (sum(done.saved_bytes for done in report.rounds if done.problem == name) for name in _OWN_COLUMNS)
        with_changes = (
            f"{size:,} ({size / one.stock_bytes - 1:+.1%})" for size in (one.built_bytes, one.in_flags_bytes)
        )
        before = f"{report.seconds / 60:.0f}", f"{report.baseline_bytes:,}", f"{one.stock_bytes:,}"
        sizes.append([run, *before, *with_changes, *(f"{-size / one.stock_bytes:+.1%}" for size in saved)])
        bounds = " to ".join("unknown" if bound is None else f"{bound:,}" for bound in program.stack_bytes.values())
        stacks.append([run, str(program.ram_bytes), bounds, f"{one.painted_before:,} to {one.painted_after:,}"])
    print_table(["image", "minutes", "as built", "stock best", "trimtab", "plain flags", *_OWN_COLUMNS], sizes)
    print_table(["image", "RAM", "stack, reported", "stack, painted"], stacks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget", default="20m")
    parser.add_argument("--only", nargs="*", choices=RUNS, help="show the others as last measured")
    parser.add_argument("--overflow", action="store_true", help="instead, make FLASH 2%% too small for the plain build")
    arguments = parser.parse_args()
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    runs = RUNS if arguments.only is None else arguments.only
    if arguments.overflow:
        rows = [make_fit(run, arguments.budget) for run in runs]
        print_table(["image", "FLASH", "as built", "built with the result", "minutes"], rows)
        return
    files = {run: WORK / "firmware" / f"{run}.json" for run in RUNS}
    for run in runs:
        write_atomically(files[run], measure(run, arguments.budget).model_dump_json().encode())
    show({run: Outcome.model_validate_json(path.read_bytes()) for run, path in files.items() if path.exists()})


if __name__ == "__main__":
    main()
