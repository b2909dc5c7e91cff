"""Run the commands of docs/examples.md, as they stand there, on fresh downloads."""

import argparse
import os
import re
import shutil
import subprocess
from pathlib import Path

from benchmarks.common import TRIMTAB, WORK, print_table
from benchmarks.programs import LIBSASS, SENTENCEPIECE
from trimtab.build.projects import LUA
from trimtab.objects.linked import loadable_size
from trimtab.report.build_models import BuildReport

_PAGE = Path(__file__).parents[1] / "docs" / "examples.md"
_EXAMPLES = {
    project.name: (project, start)
    for project, start in ((LUA, "third-party/lua54"), (LIBSASS, "libsass"), (SENTENCEPIECE, "sentencepiece"))
}


def follow(name: str) -> list[str]:
    project, start = _EXAMPLES[name]
    commands = re.search(rf"^## {name}\b.*?^```sh\n(.*?)^```", _PAGE.read_text(), re.MULTILINE | re.DOTALL)
    assert commands
    folder = project.fetch() / start
    subprocess.run(["sh", "-ec", commands[1]], cwd=folder, check=True, stdout=2)
    report = BuildReport.model_validate_json((folder / "size" / "report.json").read_bytes())
    built = sum(loadable_size(folder / program.path) for program in report.programs)
    ours = f"{report.optimized_bytes:,} ({report.optimized_bytes / report.stock_bytes - 1:+.1%})"
    return [name, f"{report.baseline_bytes:,}", f"{report.stock_bytes:,}", ours, f"{built:,}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_EXAMPLES, default=_EXAMPLES)
    arguments = parser.parse_args()
    shutil.rmtree(WORK / "examples", ignore_errors=True)
    os.environ["XDG_CACHE_HOME"] = str(WORK / "examples")
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    for name in arguments.only:
        print_table(["program", "as built", "stock best", "reported", "built again"], [follow(name)])


if __name__ == "__main__":
    main()
