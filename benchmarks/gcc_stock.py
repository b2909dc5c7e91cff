"""GCC's stock best for each program: the least of -Os and -Oz, with LTO and without."""

import argparse
import itertools
import subprocess
from pathlib import Path

from benchmarks import programs
from benchmarks.common import WORK, print_table
from trimtab.objects.linked import loadable_size


def gcc_stock_bytes(name: str) -> int:
    project, more_sources, _ = programs.described(name)
    folder, sizes = WORK / "gcc-stock" / name, []
    for level, lto in itertools.product(("-Os", "-Oz"), ("-flto", "-fno-lto")):
        with_flags = project.with_flags(level, lto, link=f"{level} {lto} -w")
        build = with_flags.write_makefile(folder, Path("gcc-12"), *more_sources, launcher="")
        subprocess.run(build, shell=True, check=True, stdout=subprocess.DEVNULL)
        sizes.append(loadable_size(folder / name))
    return min(sizes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=programs.WHOLE_BUILD_NAMES, default=programs.WHOLE_BUILD_NAMES)
    rows = [[name, f"{gcc_stock_bytes(name):,}"] for name in parser.parse_args().only]
    print_table(["program", "GCC's stock best"], rows)


if __name__ == "__main__":
    main()
