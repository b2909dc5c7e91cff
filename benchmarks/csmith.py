"""Random programs with random settings and tweaks must print what the plain build prints."""

import argparse
import dataclasses
import functools
import random
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from benchmarks.common import WORK, print_table
from benchmarks.targets import CORTEX_M, X86_64, Target
from trimtab.build.link_units import LinkUnit
from trimtab.objects.linked import defined_symbols
from trimtab.optimizers.passes.tweaks import generation_of
from trimtab.runtime.advice import Advice
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.link import LinkInvocation, link_with
from trimtab.settings.models import cores

_FOLDER = WORK / "csmith"
_CSMITH = ("csmith", "--max-funcs", "6", "--max-block-depth", "4", "--no-packed-struct")
_PLAIN_SECONDS, _ADVISED_SECONDS = 0.5, 30.0
_SAME, _DIFFERENT, _FAILED, _ENDLESS = "same output", "other output", "link failed", "left out"


def _output_of(argv: list[str], time_limit: float) -> bytes | None:
    """None if it fails or does not end."""
    try:
        done = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=time_limit)
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout


def _draw(target: Target, unit: LinkUnit, functions: set[str], chance: random.Random) -> CodeGeneration:
    space, density = target.settings(unit), chance.uniform(0.05, 0.5)
    settings = [*chance.sample(space.known, 4), *chance.sample(space.listed, 8)]
    shared = space.flipped(chance.choice([space.likely(), CodeGeneration()]), *settings)
    chosen = {tweak: [name for name in sorted(functions) if chance.random() < density] for tweak in target.tweaks()}
    return dataclasses.replace(generation_of(chosen), options=shared.options, passes=shared.passes)


def compare(target: Target, seed: int) -> str:
    """The folder of a program that goes wrong is kept, with its advice."""
    folder, chance = _FOLDER / f"{target.name}-{seed}", random.Random(seed)
    folder.mkdir()
    source, module, program = (folder / name for name in ("random.c", "random.o", "program"))
    subprocess.run([*_CSMITH, "--seed", str(seed), "--output", source.name], cwd=folder, check=True)
    flags = ["-I/usr/include/csmith", *(flag for flag in ("-fno-inline", "-g") if chance.random() < 0.5)]
    target.compile(source, module, *flags)
    argv = target.link_command([module], program)
    unit = target.link_plainly(argv, folder / "replica.tar")
    outcome = _ENDLESS
    if expected := _output_of(target.run_command(program), _PLAIN_SECONDS):
        generation = _draw(target, unit, defined_symbols(program, ".symtab"), chance)
        linked = link_with(unit.lto.advised(Advice(generation=generation)), LinkInvocation(argv, False, 600))
        (folder / "advice.txt").write_bytes(f"{generation}\n".encode() + linked.transcript.diagnostics)
        if linked.transcript.status or linked.transcript.generation != generation:
            outcome = _FAILED
        else:
            outcome = _SAME if _output_of(target.run_command(program), _ADVISED_SECONDS) == expected else _DIFFERENT
    if outcome in (_SAME, _ENDLESS):
        shutil.rmtree(folder)
    return outcome


def _count(target: Target, wanted: int) -> Counter[str]:
    outcomes = Counter[str]()
    with ProcessPoolExecutor(cores()) as pool:
        while missing := wanted - (outcomes.total() - outcomes[_ENDLESS]):
            seeds = range(outcomes.total(), outcomes.total() + missing)
            outcomes.update(pool.map(functools.partial(compare, target), seeds))
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosted", type=int, default=1000, help="programs for x86-64")
    parser.add_argument("--emulated", type=int, default=200, help="programs for Cortex-M, run under QEMU")
    arguments = parser.parse_args()
    shutil.rmtree(_FOLDER, ignore_errors=True)
    _FOLDER.mkdir(parents=True)
    counts = {CORTEX_M.name: _count(CORTEX_M, arguments.emulated), X86_64.name: _count(X86_64, arguments.hosted)}
    columns = _SAME, _DIFFERENT, _FAILED, _ENDLESS
    print_table(["target", *columns], ([name, *(f"{own[one]:,}" for one in columns)] for name, own in counts.items()))
    if any(_FOLDER.iterdir()):
        raise SystemExit(f"The programs that went wrong are in {_FOLDER}.")


if __name__ == "__main__":
    main()
