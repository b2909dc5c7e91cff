"""The CPU time of a whole build of Lua from a bundle, over that of the stock build with LTO."""

import os
import resource
import shutil
import subprocess
import tempfile

from benchmarks import programs
from benchmarks.common import STOCK_LINK, TRIMTAB, WORK, print_table, trimtab
from trimtab.build.projects import LUA
from trimtab.build.survey import usable_clang

_FOLDER = WORK / "bundle-build"
_REPEATS = 3


def cpu_seconds(command: str, cache: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, shell=True, check=True, env=os.environ | {"XDG_CACHE_HOME": cache})
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    clang, workspace, bundle = usable_clang(), _FOLDER / "workspace", _FOLDER / "bundle"
    build, check = LUA.write_makefile(_FOLDER / "build", clang), programs.described(LUA.name).check
    trimtab("optimize", "--build", build, "--check", check, "--workspace", workspace, "--rounds", 1, "--budget", "1h")
    trimtab("export", "--workspace", workspace, "--out", bundle)

    from_bundle = LUA.write_makefile(_FOLDER / "build", clang, launcher=str(bundle / "trimtab-cc"))
    builds = {
        "stock": LUA.with_flags("-flto", link=STOCK_LINK).write_makefile(_FOLDER / "stock", clang, launcher=""),
        "the plain build": LUA.write_makefile(_FOLDER / "plain", clang, launcher=""),
        "the first on a machine": from_bundle,
        "a clean build after that": from_bundle,
    }
    seconds: dict[str, list[float]] = {name: [] for name in builds}
    for _ in range(_REPEATS):
        with tempfile.TemporaryDirectory() as cache:
            for name, command in builds.items():
                seconds[name].append(cpu_seconds(command, cache))
    stock = min(seconds.pop("stock"))
    print_table(["build", "CPU time"], [[name, f"{min(own) / stock:.2f}"] for name, own in seconds.items()])


if __name__ == "__main__":
    main()
