"""Runs with a limit on slowdown beside a noisy neighbour. Each result is then timed again, once that has gone."""

import argparse
import multiprocessing
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

from benchmarks.common import TRIMTAB, WORK, print_table
from benchmarks.slowdown import slowdown_of
from trimtab.errors import UserError
from trimtab.pipeline.host import Host
from trimtab.pipeline.optimize import optimize
from trimtab.settings.optimize import USUAL_SLOWDOWN, OptimizeSettings

_STAGES = 4
_STAGE = """
__attribute__((noinline)) unsigned stage_{number}(unsigned state) {{
    for (int round = 0; round < {rounds}; round++)
        state = (state % 1009 * 40503 + state) / 7 * 2654435761u / (13 + 2 * {number}) * 40503 + round;
    return state;
}}
"""
_MAIN = """
int main(int count, char **words) {{
    unsigned state = count;
    for (int round = 0; round < 16000000; round++)
        state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    {calls}
    return state == 7;
}}
"""
_BUILD = "trimtab-cc clang-22 -O2 -c stages.c && trimtab-cc clang-22 -O2 stages.o -o program"
_DENIED = "lto", "code-generation", "frame-pointer", "relocations", "unwinding", "fold-all", "pie"


def _be_noisy() -> None:
    """In bursts, on the caches and on a core."""
    chance, memory = random.Random(), bytearray(32 << 20)
    while True:
        ends = time.monotonic() + chance.uniform(0.02, 1.5)
        while time.monotonic() < ends:
            memory.reverse()
        time.sleep(chance.uniform(0.02, 1.5))


def _run(folder: Path, seed: int) -> bool:
    """Whether it gives a result. At a level for size, each stage costs the program a few percent."""
    chance = random.Random(seed)
    stages = (_STAGE.format(number=number, rounds=chance.randrange(150_000, 900_000)) for number in range(_STAGES))
    calls = " ".join(f"state = stage_{number}(state);" for number in range(_STAGES))
    folder.mkdir(parents=True)
    (folder / "stages.c").write_text("".join(stages) + _MAIN.format(calls=calls))
    given = {"build": _BUILD, "benchmark": "./program", "deny": _DENIED, "budget": "5m", "rounds": 1, "agent": "bc"}
    try:
        optimize(OptimizeSettings.of(workspace="workspace", directory=str(folder), **given), Host())
    except UserError as error:
        print(error)
        return False
    return True


def _true_slowdown(folder: Path) -> float:
    subprocess.run(f"{_BUILD} && mv program plain".replace("trimtab-cc", ""), shell=True, check=True, cwd=folder)
    with_the_result = os.environ | {"TRIMTAB_WORKSPACE": str(folder / "workspace")}
    subprocess.run(_BUILD, shell=True, check=True, cwd=folder, env=with_the_result)
    return 100 * slowdown_of("{output}", folder / "program", folder / "plain")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    work, runs = (WORK / "neighbour").absolute(), parser.parse_args().runs
    os.environ["PATH"] = os.pathsep.join([str(TRIMTAB.parent), *os.get_exec_path()])
    shutil.rmtree(work, ignore_errors=True)
    neighbour = multiprocessing.Process(target=_be_noisy, daemon=True)
    neighbour.start()
    folders = [work / str(seed) for seed in range(runs) if _run(work / str(seed), seed)]
    neighbour.kill()
    slowdowns = sorted(map(_true_slowdown, folders))
    counts = runs, runs - len(folders), *(sum(one > USUAL_SLOWDOWN + more for one in slowdowns) for more in (0, 2))
    header = "runs", "refused as too noisy", "over the limit", "more than two points over", "slowest"
    print_table(header, [[*map(str, counts), f"{slowdowns[-1]:+.1f}%" if slowdowns else ""]])


if __name__ == "__main__":
    main()
