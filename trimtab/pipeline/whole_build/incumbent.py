"""See what the published result makes of today's code, under today's table of changes and today's --keep."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from trimtab.build.changes import MODULES, Change, Layer
from trimtab.build.link import Rejected
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import RecordedBuild
from trimtab.build.rule_maker import with_objects
from trimtab.collect.builder import Builder
from trimtab.collect.evaluator import TreeEvaluator
from trimtab.collect.evidence import Evidence
from trimtab.collect.progress import Progress
from trimtab.pipeline.build import Incumbent
from trimtab.pipeline.publication import way_back_to
from trimtab.runtime.builds.rules import Rule, read_rules, without_version
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.commands.links import is_bare_linker
from trimtab.runtime.published import FORMAT_WITH_KEPT_FILES, Published
from trimtab.runtime.safeguards.changes import Permit
from trimtab.runtime.safeguards.permitted import Sieve
from trimtab.searches.options.permissions import Permissions


@dataclasses.dataclass(frozen=True)
class PublishedModules:
    """The advice for modules in a result, which is built whole or not at all."""

    folder: Path
    seconds: float = 0.0
    is_whole: bool = True

    def changes(self) -> list[Change]:
        result, found = Published(self.folder), list[Change]()
        for entry in result.entries():
            tweaks = CodeGeneration.from_json(entry["generation"]).tweaks() if "generation" in entry else ()
            found += (Change(Layer.FLAG, flag, MODULES) for flag in result.flags_of(entry))
            found += (Change(Layer.TWEAK, text, MODULES) for text, _ in tweaks)
        return list(dict.fromkeys(found))

    def only(self, is_kept: Callable[[Change], bool]) -> "PublishedModules | None":
        return self if all(map(is_kept, self.changes())) else None


def why_denied(earlier: Published, denied: Collection[str]) -> str | None:
    used = sorted({*earlier.facts.get("groups", ()), *earlier.allowed}.intersection(denied))
    return f"it uses {used[0]}, which --deny turns off" if used else None


def judge_incumbent(
    earlier: Published | None,
    build: RecordedBuild,
    builder: Builder,
    evaluator: TreeEvaluator,
    permissions: Permissions,
    keep: Sequence[str],
    progress: Progress,
) -> Incumbent:
    if earlier is None:
        return Incumbent()
    if reason := why_denied(earlier, permissions.denied):
        denial = f"Result {earlier.number} is dropped, as {reason}."
        progress.note(f"{denial} {way_back_to(earlier)}")
        return Incumbent(denial=denial)
    if earlier.is_of_build:
        rules, left_out = _within_the_table(earlier, build, permissions)
    else:
        by_module = Recipe(dict.fromkeys(build.components, frozenset()), modules=PublishedModules(earlier.folder))
        rules, left_out = builder.rule_maker.rules(by_module), []
    if left_out:
        progress.note(
            f"Result {earlier.number} has {', '.join(left_out)}, which can give a wrong program and is left out."
        )
    if not all(earlier.suits_the_parts_of(one.compiler) for one in build.commands):
        return Incumbent(earlier, fault="the compiler's own libraries or programs have changed")
    candidate = builder.candidate(Recipe(modules=PublishedModules(earlier.folder) if earlier.labels() else None))
    try:
        built = evaluator.build(rules, candidate, Evidence.AGAINST_THE_PUBLISHED)
    except Rejected as error:
        return Incumbent(earlier, fault=str(error))
    if built.violation:
        return Incumbent(earlier, fault=f"it breaks a rule in {built.violation}")
    is_revised = bool(left_out) or set(keep) != set(earlier.keep) or earlier.facts["format"] < FORMAT_WITH_KEPT_FILES
    return Incumbent(earlier, built, is_revised=is_revised)


def published_rules(result: Published | None) -> list[Rule]:
    return (
        [rule for name in result.facts.get("rules", ()) for rule in read_rules(result.folder / name)] if result else []
    )


def _within_the_table(
    earlier: Published, build: RecordedBuild, permissions: Permissions
) -> tuple[list[Rule], list[str]]:
    """Its rules, without what an earlier release allowed and this one does not. Also gives that."""
    rules = published_rules(earlier)
    if earlier.facts["format"] >= FORMAT_WITH_KEPT_FILES:
        return rules, []
    sieve = Sieve(Permit(earlier.allowed, {name for own in permissions.unmet.values() for name in own}))
    return list(_sifted(rules, build, sieve)), sieve.left_out


def _sifted(rules: Sequence[Rule], build: RecordedBuild, sieve: Sieve) -> Iterator[Rule]:
    """Such rules do not name a link's objects."""
    programs = {without_version(program.path.name): program for program in build.programs}
    usual_level = next((rule.setting[0] for rule in rules if rule.source and rule.flags), "-Os")
    for rule in rules:
        rule = dataclasses.replace(rule, flags=sieve.flags(rule.flags, rule.setting[0]))
        if not rule.source and (program := programs.get(without_version(Path(rule.output).name))):
            link_flags = sieve.link_flags(rule.link_flags, usual_level, is_bare=is_bare_linker(program.link.command))
            lto = rule.lto and dataclasses.replace(rule.lto, generation=sieve.generation(rule.lto.generation))
            rule = with_objects(dataclasses.replace(rule, link_flags=link_flags, lto=lto), program, program.compiles)
        yield rule
