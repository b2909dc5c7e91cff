"""Decide, before anything is compiled, which of a build's commands trimtab can work on, and why not the others."""

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from trimtab.build.database import Entry
from trimtab.build.selection import Paths
from trimtab.build.targets import target_flags, target_obstacle
from trimtab.errors import UserError
from trimtab.runtime.commands.command import DEBUG_LEVELS, NO_OBJECT, OTHER_LANGUAGE, SUFFIXES, Command, parse
from trimtab.runtime.probe import INSTALL_HINT, Compiler, locate, probe
from trimtab.runtime.safeguards.own_options import (
    optimisation_of,
    singled_out,
    target_of,
    usual_optimisation,
    usual_target,
)

_NAMES_PCH = ("-fpch-preprocess",)
_DRIVER = re.compile(r"clang|cc|\+\+")
_FIXES = {
    "not at -Os or -Oz": "trimtab serves builds for size: add -Oz after any other level, and make the database again",
    "built with -flto": "From a SOURCE, trimtab cannot optimise a link step. Use `trimtab optimize --build`, which can",
    "constant-time": "--allow timing lets it change",
    "may fuse|excess precision": "--allow contraction lets it change",
    "its folder, .* does not exist": "If the checkout has moved, make the database again",
    "not found|[Nn]o such file": "If the build generates that file, run the build once first",
}


@dataclasses.dataclass(frozen=True)
class PlannedCompile:
    entry: Entry
    command: Command | None
    compiler: Compiler | None
    obstacle: str | None

    @property
    def paths(self) -> Paths:
        entry = self.entry
        outputs = [self.command.object_path(entry.directory)] if self.command else []
        return Paths([entry.name, *(os.path.relpath(o, entry.directory) for o in outputs)], [entry.source, *outputs])


class Planner:
    def __init__(self, *, with_gcc: bool) -> None:
        self._with_gcc = with_gcc
        self.compilers: dict[str, Compiler] = {}
        self._targets: dict[tuple[str, ...], str | None] = {}

    def compiler(self, name: str, directory: str) -> Compiler | None:
        key = str(Path(directory, name)) if "/" in name else name
        if key not in self.compilers and (path := locate(name, directory)):
            self.compilers[key] = self.compilers[str(path)] = self.compilers.get(str(path)) or probe(path)
        return self.compilers.get(key)

    def plan(self, step: PlannedCompile) -> PlannedCompile:
        """`step` is fresh from `parsed`."""
        command, directory = step.command, step.entry.directory
        if command is None:
            return step
        obstacle = command.obstacle(any_level=True)
        if obstacle in (NO_OBJECT, OTHER_LANGUAGE) and not _DRIVER.search(Path(command.compiler).name):
            # A tool that we do not know how to run, and whose options we may have taken for inputs.
            is_object = Path(command.output or "").suffix in (".o", ".obj")
            is_ours = Path(step.entry.source).suffix in SUFFIXES
            reason = f"{command.compiler} is no compiler or launcher that trimtab knows" if is_ours else OTHER_LANGUAGE
            return dataclasses.replace(step, obstacle=reason if is_object else NO_OBJECT)
        compiler = self.compiler(command.compiler, directory)
        any_level = bool(self._with_gcc and compiler and compiler.toolchain.is_tuned_by_flags)
        obstacle = obstacle or (None if any_level else unfit(command.compiler, compiler))
        if compiler and not obstacle:
            key = compiler.path, *target_flags(command)
            if key not in self._targets:
                self._targets[key] = target_obstacle(compiler, key[1:], directory)
            obstacle = self._targets[key] or command.obstacle(any_level=any_level)
        return dataclasses.replace(step, compiler=compiler, obstacle=obstacle)


def parsed(entry: Entry) -> PlannedCompile:
    if not Path(entry.directory).is_dir():
        return PlannedCompile(entry, None, None, f"its folder, {entry.directory}, does not exist")
    try:
        return PlannedCompile(entry, parse(entry.argv, entry.directory), None, None)
    except UserError as error:
        return PlannedCompile(entry, None, None, str(error))


def with_real_headers(steps: Sequence[PlannedCompile]) -> list[PlannedCompile]:
    """With Meson's -fpch-preprocess, GCC's preprocessed source would only name a precompiled header."""
    headers = (step for step in steps if step.command and (step.command.output or "").endswith(".gch"))
    folders = tuple(dict.fromkeys(("-idirafter", str(Path(step.entry.source).parent)) for step in headers))

    def changed(step: PlannedCompile) -> PlannedCompile:
        if not step.command or _NAMES_PCH not in step.command.options:
            return step
        options = (*(option for option in step.command.options if option != _NAMES_PCH), *folders)
        return dataclasses.replace(step, command=dataclasses.replace(step.command, options=options))

    return list(map(changed, steps))


def of_one_kind(steps: Sequence[PlannedCompile]) -> list[PlannedCompile]:
    """Set aside the modules that one set of flags must not reach."""
    usable = [
        (step.compiler.toolchain, step.command.level)
        for step in steps
        if step.compiler and step.command and not step.obstacle
    ]
    counts = Counter(toolchain for toolchain, _ in usable)
    chosen = max(counts, key=lambda toolchain: (counts[toolchain], toolchain.takes_advice), default=None)
    has_optimised = any(level not in DEBUG_LEVELS for _, level in usable)
    theirs = (
        step.command for step in steps if step.compiler and step.compiler.toolchain is chosen and not step.obstacle
    )
    optimised = [command for command in theirs if command and not (has_optimised and command.level in DEBUG_LEVELS)]
    usual = usual_optimisation(map(optimisation_of, optimised))
    target = usual_target(target_of(step.command) for step in steps if step.command and not step.obstacle)

    def obstacle(step: PlannedCompile) -> str | None:
        if step.obstacle or not (step.compiler and step.command):
            return step.obstacle
        if step.compiler.toolchain is not chosen:
            return "most of the build uses another compiler"
        if target_of(step.command) != target:
            return f"the build singles it out for {target_of(step.command) or 'any processor'}"
        if step.command.level == "-Ofast":
            return "another level would take away -Ofast's arithmetic"
        if has_optimised and step.command.level in DEBUG_LEVELS:
            return f"the build singles it out for {step.command.level}"
        return singled_out(optimisation_of(step.command), usual) if chosen.is_tuned_by_flags else None

    return [dataclasses.replace(step, obstacle=obstacle(step)) for step in steps]


def unfit(name: str, compiler: Compiler | None) -> str | None:
    if compiler is None:
        return f"its compiler, {name}, is not installed"
    if compiler.toolchain.is_tuned_by_flags:
        return f"its compiler, {compiler.version}, has no inlining advisor channel. For GCC, use `trimtab flags`"
    if compiler.default_slot is None:
        return f"its compiler, {compiler.version}, has no inlining advisor channel. {INSTALL_HINT}"
    return None


def with_fix(reason: str) -> str:
    """Why a module is skipped, as whole sentences, with what to do about it where that is known."""
    fixes = [fix for pattern, fix in _FIXES.items() if re.search(pattern, reason)]
    return ". ".join([reason.rstrip("."), *fixes[:1]]) + "."


def mostly_skipped(steps: Collection[PlannedCompile]) -> str | None:
    reasons = Counter(step.obstacle for step in steps if step.obstacle not in (NO_OBJECT, OTHER_LANGUAGE))
    usable, total = reasons.pop(None, 0), reasons.total()
    if total <= usable:
        return None
    commonest = with_fix(str(reasons.most_common(1)[0][0]))
    return f"Only {usable} of {usable + total} C and C++ files can be optimised. The usual reason: {commonest}"


def nothing_usable(reasons: Mapping[str, str]) -> UserError:
    """Names the commonest of the modules' reasons, and one about C or C++ if there is any."""
    counts = Counter(reasons.values())
    name = max(reasons, key=lambda name: (reasons[name] not in (NO_OBJECT, OTHER_LANGUAGE), counts[reasons[name]]))
    return UserError(f"No module of this build can be optimised. {name}, for one: {with_fix(reasons[name])}")
