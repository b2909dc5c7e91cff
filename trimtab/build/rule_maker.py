"""Turn a recipe into the rules that the launcher follows."""

import dataclasses
import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

from trimtab.build import link_options as known
from trimtab.build.hot_code import HotCode
from trimtab.build.kept_files import KeptFiles
from trimtab.build.link_options import OPTIONS, Flags, LinkOption, Options
from trimtab.build.plain_programs import definitions_in
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Component, Recorded, RecordedBuild, Shipped
from trimtab.objects.demands import STACK
from trimtab.runtime.advice import EVERY_FILE, THE_LINK, Advice
from trimtab.runtime.builds.findings import Findings
from trimtab.runtime.builds.levels_by_function import is_by_function
from trimtab.runtime.builds.rules import Lto, Rule, setting_of
from trimtab.runtime.commands.command import SIZE_LEVELS, is_level
from trimtab.runtime.commands.links import for_linker, is_bare_linker, linker_words
from trimtab.runtime.fingerprints import linker_fingerprint
from trimtab.runtime.link import settings_words
from trimtab.runtime.probe import locate
from trimtab.runtime.process import run
from trimtab.runtime.safeguards.arithmetic import NO_FUSING
from trimtab.runtime.safeguards.changes import SMALL_LIBRARY
from trimtab.runtime.safeguards.flags import Breach, FlagRules
from trimtab.runtime.safeguards.kept import BEHAVIOUR, CONTRACTION, NO_FLAGS, lifted_by
from trimtab.runtime.safeguards.protections import protections_of
from trimtab.runtime.sizes.measure import source_name

_TIME_LIMIT = 30
_THROUGH_THE_LAUNCHER = Recipe()
_CONSTRUCTORS_APART = "-fdisable-ipa-cdtor"
"""GCC's LTO would merge them, and run those of one file after another in reverse."""


@functools.cache
def _lld_of(driver: str) -> Path | None:
    return locate(run([driver, "-print-prog-name=ld.lld"], _TIME_LIMIT).output.strip())


_flag_rules = functools.cache(FlagRules)


def available_lld(link: Recorded) -> Path | None:
    """The lld that a link uses or, through clang, could."""
    if is_bare_linker(link.command):
        return Path(link.compiler.path) if "LLD" in link.compiler.version else None
    if named := link.command.last(r"--ld-path=.*|-fuse-ld=.*lld.+|-fuse-ld=/.*"):
        name = re.sub(r"^lld", "ld.lld", named.partition("=")[2])
        return locate(name, link.step.directory) if "lld" in Path(name).name else None
    return _lld_of(link.compiler.path) if link.compiler.toolchain.takes_advice else None


def _uses_lld(link: Recorded, options: Options) -> bool:
    is_own_choice = is_bare_linker(link.command) or link.command.last(r"--ld-path=.*|-fuse-ld=.*lld.*")
    return bool(available_lld(link) and (is_own_choice or known.LLD in options))


def _open_to(recorded: Recorded, options: Options) -> Iterator[tuple[str, LinkOption]]:
    words = linker_words(recorded.command)
    for name, option in OPTIONS.items():
        if name in options and not any(re.fullmatch(option.unless, word) for word in words if option.unless):
            yield name, option


def _lto_of(recorded: Recorded, flags: Flags = ()) -> str:
    """Which of the three kinds a compile is, with these flags added."""
    own = recorded.command.last(r"-flto(=.*)?|-fno-lto") or "-fno-lto"
    last = [own, *(flag for flag in flags if re.fullmatch(r"-flto(=.*)?|-fno-lto", flag))][-1]
    return {"-fno-lto": known.NO_LTO, "-flto=thin": known.THIN_LTO}.get(last, known.FULL_LTO)


class RuleMaker:
    def __init__(
        self,
        build: RecordedBuild,
        allowed: Collection[str],
        findings: Mapping[Shipped, Findings],
        earlier_stages: Mapping[Shipped, Sequence[Shipped]] = MappingProxyType({}),
    ) -> None:
        """`findings` are those of the plain build."""
        self._earlier_stages = earlier_stages
        self._build, self._allowed, self._findings = build, frozenset(allowed), findings
        self.kept = KeptFiles(findings, lifted_by(allowed))
        self.defined = defaultdict[Recorded, set[str]](set)
        """The functions and variables of each compile."""
        for name, one in (pair for program, own in findings.items() for pair in definitions_in(program, own)):
            self.defined[one].add(name)
        self.hot = HotCode()
        """It holds for every recipe."""
        self.kept_apart = defaultdict[Shipped, set[str]](set)
        """The functions that LTO must leave callable, so that it does not merge their frames into a recursion's."""
        self.refused_levels: dict[str, Breach] = {}
        """Why the safeguards kept a level from some compile."""

    def rules(self, recipe: Recipe) -> list[Rule]:
        return list(self.rules_by_command(recipe).values())

    def rules_by_command(self, recipe: Recipe) -> dict[Recorded, Rule]:
        changed = self.changed_rules(recipe)
        return {one: changed.get(one) or self._unchanged(one) for one in self._build.commands}

    def changed_rules(self, recipe: Recipe) -> dict[Recorded, Rule]:
        """Of the components that the recipe names."""
        changed: dict[Recorded, Rule] = {}
        for component in recipe.options:
            added = {one: self._flags(one, component, recipe) for one in component.compiles}
            changed |= {one: dataclasses.replace(self._unchanged(one), flags=flags) for one, flags in added.items()}
            for program in component.programs:
                rule = self._link_rule(
                    changed.get(program.link) or self._unchanged(program.link), program, component, recipe
                )
                rule = _advised(rule, program, recipe.advice.get(program), in_flags=recipe.is_in_flags)
                having_variants = [
                    one for one in program.compiles if added[one] or (recipe.modules and not one.command.uses_lto)
                ]
                changed[program.link] = with_objects(self._as_a_stage(rule, program), program, having_variants)
        return {one: dataclasses.replace(rule, is_in_place=recipe.is_in_flags) for one, rule in changed.items()}

    def _as_a_stage(self, rule: Rule, program: Shipped) -> Rule:
        stages = self._earlier_stages
        earlier = tuple(os.path.relpath(one.path, program.path.parent) for one in stages.get(program, ()))
        is_a_stage = bool(earlier) or any(program in own for own in stages.values())
        return dataclasses.replace(rule, is_a_stage=is_a_stage, earlier_stages=earlier)

    def _unchanged(self, one: Recorded) -> Rule:
        source = None if one.step.is_link else self._build.relative(one.sources[0])
        output = self._build.relative(one.step.output)
        return Rule(source, output, one.compiler.identity, setting_of(one.command, one.compiler))

    def _extent_kept(self, one: Recorded, recipe: Recipe) -> int:
        """The launcher tells apart the sources of a link that compiles too, which a makefile cannot."""
        if recipe.is_in_flags and one in self.kept.needing_pins:
            return NO_FLAGS
        kept = None if one.step.is_link and not recipe.is_in_flags else self.kept.why(one, recipe.lifted)
        return kept.extent if kept else 0

    def _flags(self, one: Recorded, component: Component, recipe: Recipe) -> Flags:
        if self._extent_kept(one, recipe) >= NO_FLAGS:
            return ()
        flags = (*self.compile_flags(one, recipe.of(component), recipe), *self._tuned_flags(one, component, recipe))
        must_not_fuse = recipe.is_in_flags and not (one.command.uses_lto or CONTRACTION in lifted_by(self._allowed))
        return (*flags, NO_FUSING) if flags and must_not_fuse else flags

    def compile_flags(self, one: Recorded, options: Options, recipe: Recipe = _THROUGH_THE_LAUNCHER) -> Flags:
        """Only those that change something."""
        flags: list[str] = []
        extent = self._extent_kept(one, recipe)
        has_fast_code = not self.hot.fast.isdisjoint(self.defined[one])
        for name, option in () if extent >= NO_FLAGS else _open_to(one, options):
            if name in (known.OZ, known.OS):
                level = self._level(one, option.compile_flags[0])
                if not has_fast_code:
                    flags += level
                elif level and not recipe.is_in_flags:
                    flags += self.hot.flags_for(one, self.defined[one], functools.partial(self._level, one))
            elif name in known.COSTING_TIME and has_fast_code:
                continue
            elif name in known.LTO_KINDS:
                flags += () if extent else _lto_flags(one, name, is_in_place=recipe.is_in_flags)
            elif _is_for(one, option):
                flags += [flag for flag in option.compile_flags if not one.command.last(re.escape(flag))]
        return tuple(flags)

    def _tuned_flags(self, one: Recorded, component: Component, recipe: Recipe) -> Flags:
        if not (advice := recipe.advice.get(component)):
            return ()
        has_lto = self.has_lto(one, recipe.of(component))
        if one.step.is_link:  # which has the passes already if it uses LTO
            return (*_flags_for(advice, THE_LINK), *(() if has_lto else pass_flags(advice)))
        passes = () if has_lto else pass_flags(advice, lambda name: source_name(name) in self.defined[one])
        tuned = () if self.has_hot_code(one) else _flags_for(advice, self._build.relative(one.sources[0]))
        return *tuned, *passes

    def has_hot_code(self, one: Recorded) -> bool:
        return not self.hot.guarded.isdisjoint(self.defined[one])

    def has_lto(self, one: Recorded, options: Options) -> bool:
        return _lto_of(one, self.compile_flags(one, options)) != known.NO_LTO

    def flag_rules(self, one: Recorded) -> FlagRules:
        return _flag_rules(one.compiler, protections_of(one.command, one.compiler.toolchain), self._allowed)

    def _level(self, one: Recorded, level: str) -> Flags:
        """-Ofast also stands for its arithmetic, and for more."""
        if one.command.level in (level, "-Ofast") or one.uses_clang_pch:
            return ()
        vetted = self.flag_rules(one).vet((level,))
        self.refused_levels |= {flag: breach for flag, breach in vetted.dropped.items() if is_level(flag)}
        return vetted.flags

    def _with_fast_level(self, lto: Lto, added: Mapping[Recorded, Flags]) -> Lto:
        having_fast_code = (one for one in added if not self.hot.fast.isdisjoint(self.defined[one]))
        if not (levels := {next(filter(is_level, added[one]), one.command.level) for one in having_fast_code}):
            return lto
        return dataclasses.replace(lto, fast_level="Os" if levels.issubset(SIZE_LEVELS) else "O2")

    def _link_rule(self, rule: Rule, program: Shipped, component: Component, recipe: Recipe) -> Rule:
        options, advice = recipe.of(component), recipe.advice.get(component, Advice())
        link, uses_lld = program.link, _uses_lld(program.link, options)
        is_bare, own_words = is_bare_linker(link.command), set(linker_words(link.command))
        usable = [option for name, option in _open_to(link, options) if uses_lld or name not in known.NEED_LLD]
        driver_flags = [flag for option in usable for flag in option.driver_flags]
        linker_flags = [flag for option in usable for flag in option.linker_flags]
        linker_flags = [flag for flag in linker_flags if flag != "--gc-sections" or flag not in own_words]

        added = {one: self.compile_flags(one, options, recipe) for one in program.compiles}
        in_lto = [one for one, flags in added.items() if _lto_of(one, flags) != known.NO_LTO]
        in_lto = [] if self.kept.why_own_lto_stays(program, recipe.lifted) else in_lto
        findings, has_own_lto = self._findings[program], any(one.command.uses_lto for one in in_lto)
        generator = in_lto[0].compiler.toolchain if in_lto and is_bare else link.compiler.toolchain
        needs_plugin = is_bare and generator.lto_is_the_drivers and not (has_own_lto or recipe.is_in_flags)
        if in_lto and is_bare and not needs_plugin:
            linker_flags += ["--fat-lto-objects"] if uses_lld and recipe.is_in_flags else []
        elif in_lto and (uses_lld or generator.lto_is_the_drivers or link.command.uses_lto):
            fullest = max(in_lto, key=lambda one: len(_generating_flags(added[one])))
            driver_flags += _generating_flags(added[fullest])
            driver_flags += [*_flags_for(advice, THE_LINK), *pass_flags(advice)]
            keeps_order = findings.has_constructors and not has_own_lto and BEHAVIOUR not in recipe.lifted
            driver_flags += [_CONSTRUCTORS_APART] if keeps_order and not generator.lto_orders_constructors else []
        if any(not one.command.uses_lto for one in in_lto) and STACK not in recipe.lifted:
            linker_flags += [f"--undefined={name}" for name in sorted(self.kept_apart[program])]
        linker_flags += findings.for_small_library if SMALL_LIBRARY in driver_flags else ()
        flags = [*(() if is_bare else driver_flags), *for_linker(linker_flags, is_bare=is_bare)]
        if recipe.is_in_flags:  # the launcher finds these for itself
            flags[:0] = findings.for_collection if "--gc-sections" in linker_flags else ()
            flags[:0] = findings.for_lto if any(not one.command.uses_lto for one in in_lto) else ()
        plugin_flags, lto = driver_flags if needs_plugin else (), _advisable(in_lto, added) if uses_lld else None
        lto = lto and self._with_fast_level(lto, {one: added[one] for one in in_lto})
        outlines = advice.outlines and bool(in_lto) and (needs_plugin or not is_bare)
        rule = dataclasses.replace(rule, link_flags=tuple(flags), plugin_flags=tuple(plugin_flags), lto=lto)
        return (
            dataclasses.replace(rule, outlines=True, hot_functions=tuple(sorted(self.hot.guarded)))
            if outlines
            else rule
        )


def _flags_for(advice: Advice, source: str) -> list[str]:
    return [flag for flag, sources in advice.flags_by_source.items() if sources == EVERY_FILE or source in sources]


def pass_flags(advice: Advice, is_wanted: Callable[[str], bool] = bool) -> list[str]:
    """For the command of GCC's that generates the code of the wanted functions."""
    wanted = {name: list(filter(is_wanted, own)) for name, own in advice.generation.skipped_passes.items()}
    return [f"-fdisable-{name}={','.join(functions)}" for name, functions in wanted.items() if functions]


def with_objects(rule: Rule, program: Shipped, having_variants: Iterable[Recorded]) -> Rule:
    """A link's rule, with all that it depends on besides its own command."""
    link, names = program.link, {Path(one.step.output).name for one in having_variants if not one.step.is_link}
    rule = dataclasses.replace(rule, objects=tuple(sorted(names)))
    if not rule.changes_something:
        return rule
    return dataclasses.replace(rule, linker=linker_fingerprint(link.command, link.compiler, rule.link_flags))


def _advised(rule: Rule, program: Shipped, advice: Advice | None, *, in_flags: bool) -> Rule:
    if not (rule.lto and advice):
        return rule
    lto = rule.lto.advised(advice)
    if not in_flags:
        return dataclasses.replace(rule, lto=lto)
    words = for_linker(settings_words(lto), is_bare=is_bare_linker(program.link.command))
    return dataclasses.replace(rule, link_flags=(*rule.link_flags, *words))


def _is_for(one: Recorded, option: LinkOption) -> bool:
    if option.only_for == "c++":
        return one.command.is_cxx and not one.uses_clang_pch and not one.step.is_link
    return option.only_for in (None, one.compiler.family)


def _lto_flags(one: Recorded, kind: str, *, is_in_place: bool) -> Flags:
    """An object in the user's tree gets machine code too, for archives and for other links."""
    if _lto_of(one) == kind or (kind == known.THIN_LTO and not one.compiler.toolchain.has_thin_lto):
        return ()
    flags = one.compiler.toolchain.lto_flags if kind == known.FULL_LTO else OPTIONS[kind].compile_flags
    return (*flags, "-ffat-lto-objects") if is_in_place and not one.command.uses_lto else flags


def _generating_flags(compile_flags: Iterable[str]) -> list[str]:
    """A link that generates code takes the flags of its compiles, except those that objects carry themselves."""
    in_objects = {flag for option in OPTIONS.values() if option.is_in_objects for flag in option.compile_flags}
    return [flag for flag in compile_flags if not (flag in in_objects or is_by_function(flag))]


def _advisable(in_lto: list[Recorded], added: Mapping[Recorded, Flags]) -> Lto | None:
    kinds, slots = {_lto_of(one, added[one]) for one in in_lto}, {one.compiler.default_slot for one in in_lto}
    if len(kinds) != 1 or len(slots) != 1 or (slot := slots.pop()) is None:
        return None
    return Lto("thin" if kinds == {known.THIN_LTO} else "full", slot, any(one.command.is_cxx for one in in_lto))
