"""The CPU time of `trimtab-size --by file` on a program of over 10 MB, which is linked from LLVM's archives."""

import json
import resource
import shutil
import subprocess
from pathlib import Path

from benchmarks.common import TRIMTAB, WORK, print_table

_FOLDER = WORK / "anatomy"
_MAIN = """
void LLVMInitializeBPFTarget(void);
int main(void) { LLVMInitializeBPFTarget(); }
"""
_LINK = (
    "g++ -g -xc main.c -xnone -Wl,--gc-sections $(llvm-config-22 --link-static --ldflags --libs bpfcodegen)"
    " -Wl,--unresolved-symbols=ignore-all -o program"
)
"""It is never run, so it can do without the system's libraries."""
_REPEATS = 3


def _timed(*argv: str | Path) -> tuple[float, bytes]:
    """Its CPU time, and what it prints."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.run(argv, cwd=_FOLDER, check=True, stdout=subprocess.PIPE).stdout
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, printed


def main() -> None:
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _FOLDER.mkdir(parents=True)
    (_FOLDER / "main.c").write_text(_MAIN)
    link_seconds, _ = _timed("sh", "-c", _LINK)
    asking = TRIMTAB.with_name("trimtab-size"), "program", "--by", "file", "--json"
    seconds, printed = min(_timed(*asking) for _ in range(_REPEATS))
    found = json.loads(printed)
    row = [f"{found['flash_bytes']:,}", f"{len(found['parts']):,}", f"{seconds:.1f} s", f"{seconds / link_seconds:.2f}"]
    print_table(["bytes", "rows", "CPU time", "over that of its link"], [row])


if __name__ == "__main__":
    main()
