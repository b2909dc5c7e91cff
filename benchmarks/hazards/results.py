"""Make up a whole result for a build, as a run might have on an earlier version of the code that had no hazard.

So every file gets every change, and all that keeps the program right is what the launcher finds for itself.
"""

import dataclasses
import functools
import random
from collections.abc import Sequence
from pathlib import Path

from trimtab.build import link_options as known
from trimtab.build.candidates import Candidate
from trimtab.build.link_options import Options
from trimtab.build.llvm_options import heuristics
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import RecordedBuild, Shipped, read_recording
from trimtab.build.rule_maker import RuleMaker
from trimtab.objects.linked import machine_of
from trimtab.runtime.advice import EVERY_FILE, Advice
from trimtab.runtime.builds.findings import Findings, LinkedObject
from trimtab.runtime.builds.journal import Step
from trimtab.runtime.builds.loaded import read_native
from trimtab.runtime.builds.recording import completed
from trimtab.runtime.builds.variants import Record
from trimtab.runtime.code_generation import WITH_FRAME_POINTER, CodeGeneration, can_be_named
from trimtab.runtime.commands.command import is_level, parse
from trimtab.runtime.commands.links import link_output
from trimtab.runtime.elf import FUNCTION, Elf
from trimtab.runtime.probe import Compiler, locate
from trimtab.searches.flags import gcc
from trimtab.searches.flags.llvm_settings import OUTLINING, SETTINGS
from trimtab.searches.options.permissions import has_drivers_lto, stock_choices
from trimtab.searches.passes.gcc import gcc_tweaks
from trimtab.searches.passes.tweaks import X86, tweaks_for
from trimtab.searches.space import Setting, Space, TweakKind, generation_of

_MOST_VALUES = 256


def recorded(commands: Sequence[Sequence[str]]) -> RecordedBuild:
    """The commands have been run in the current folder. Those of `ar` are passed over."""
    steps = []
    for compiler, *arguments in (argv for argv in commands if argv[0] != "ar"):
        command = parse(argv := [str(locate(compiler)), *arguments])
        output = Path(link_output(command) if command.links else command.object_path(".")).absolute()
        if command.links or not command.obstacle(any_level=True, with_lto=True):
            steps.append(completed(Step(argv, str(Path.cwd()), str(output), command.links), command, output))
    return read_recording(steps, Path.cwd(), ())


def write_result(build: RecordedBuild, recipe: Recipe, folder: Path) -> None:
    findings = {program: _with_no_hazard(program) for program in build.programs}
    Candidate(own_facts={"allow": []}).write(folder, RuleMaker(build, (), findings).rules(recipe))


def _with_no_hazard(program: Shipped) -> Findings:
    names = _functions_of(program)
    objects = [
        LinkedObject(str(one.step.digest), Record(one.sources[0], (), "", ""), (), None, names, 0, None)
        for one in program.compiles
    ]
    return Findings(objects, {}, (), (), {}, 0, False, (), (), (), True, (), (), (), (), ())


def _functions_of(program: Shipped) -> list[str]:
    """The objects have those that a stripped program lacks, unless they are for LTO."""
    objects = (read_native(Path(one.step.output).read_bytes()) for one in program.compiles)
    files = [*filter(None, objects), Elf(program.path.read_bytes())]
    names = {symbol.name for elf in files for symbol in elf.symbols if symbol.type == FUNCTION and symbol.section}
    return sorted(name for name in names if can_be_named(name) and not name.startswith("__"))


def likeliest_options(build: RecordedBuild) -> Options:
    """Those that a run tries first, with our own on top."""
    (component,) = build.components
    has_frames = machine_of(build.programs[0].path.read_bytes()) in X86
    return stock_choices(component)[0] | {known.UNSIZED_DELETE, *([known.FRAME_POINTER] if has_frames else [])}


def random_recipe(build: RecordedBuild, chance: random.Random) -> Recipe:
    (component,), (program,) = build.components, build.programs
    options = set(likeliest_options(build) - known.LTO_KINDS)
    options -= {name for name in sorted(options - {known.LLD}) if chance.random() < 0.15}
    options.add(chance.choices([known.FULL_LTO, known.THIN_LTO, known.NO_LTO], [8, 1, 1])[0])
    recipe, functions = Recipe({component: frozenset(options)}), _functions_of(program)
    density = chance.choice([0, chance.uniform(0.05, 0.5)])

    def some_functions() -> tuple[str, ...]:
        return tuple(name for name in functions if chance.random() < density)

    compiler, machine = program.link.compiler, machine_of(program.path.read_bytes())
    if has_drivers_lto(component):
        flags, passes = _gcc_space(compiler)
        chosen = {chance.choice(own): EVERY_FILE for own in chance.sample(flags, 12)}
        skipped = {name: own for name in passes if (own := some_functions())}
        generation, outlines = CodeGeneration(skipped_passes=skipped), machine not in X86 and chance.random() < 0.7
        advice = Advice(generation=generation, flags_by_source=chosen, outlines=outlines)
        return dataclasses.replace(recipe, advice={component: advice})
    space = _clang_space(compiler, machine)
    settings = [*chance.sample(space.known, 4), *chance.sample(space.listed, 8)]
    shared = space.flipped(chance.choice([space.likely(), Advice()]), *settings).generation
    inlining = f"-inline-threshold={chance.choice([0, 25, 250, 1000])}"
    tweaks = tweaks_for(machine, list(TweakKind), WITH_FRAME_POINTER if machine in X86 else None)
    by_function = generation_of({one: some_functions() for one in tweaks if density and known.FULL_LTO in options})
    passes_for_all = shared.passes if known.FULL_LTO in options else ()
    generation = dataclasses.replace(by_function, options=(*shared.options, inlining), passes=passes_for_all)
    return dataclasses.replace(recipe, advice={program: Advice(generation=generation)})


@functools.cache
def _gcc_space(compiler: Compiler) -> tuple[list[list[str]], list[str]]:
    """The values to try of each option, and the passes."""
    options = gcc.read_space(compiler.path, (), (), _MOST_VALUES).options
    flags = [[one.flags[choice] for choice in one.probes] for one in options if not is_level(one.flags[0])]
    return list(filter(None, flags)), [tweak.text for tweak in gcc_tweaks(compiler.path, "-Os", list)]


@functools.cache
def _clang_space(compiler: Compiler, machine: str) -> Space:
    known_settings = (one for one in SETTINGS if machine in X86 or not (one in OUTLINING or "x86" in one.text))
    listed = (Setting(f"{name}={value}") for name, values in heuristics(compiler, machine).items() for value in values)
    return Space(tuple(known_settings), tuple(listed))
