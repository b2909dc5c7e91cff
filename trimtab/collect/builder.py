"""Measure recipes, by a replay or, where that cannot be trusted, by the user's real build."""

from collections.abc import Collection, Mapping
from typing import Protocol

from trimtab.build.candidates import UNSURVEYED, Candidate
from trimtab.build.link_options import OPTIONS
from trimtab.build.plain_programs import PlainProgram
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Recorded, Shipped
from trimtab.build.rule_maker import RuleMaker
from trimtab.collect.budget import Budget
from trimtab.collect.built import Built, BuiltInTree
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.files import digest
from trimtab.runtime.sizes.measure import source_name

_MOST_ATTEMPTS = 4


class BuildWith(Protocol):
    def __call__(
        self, rules: Mapping[Recorded, Rule], candidate: Candidate, budget: Budget, *, keeps_links: bool = False
    ) -> Built:
        """Raises Rejected and OutOfTime."""


class Builder:
    def __init__(
        self,
        build_with: BuildWith,
        rule_maker: RuleMaker,
        programs: Mapping[Shipped, PlainProgram],
        plain: BuiltInTree,
        facts: Mapping[str, Collection[str]],
        expected_seconds: float,
    ) -> None:
        """`facts` are the `allow` and the `keep` of each candidate."""
        self._build_with, self.rule_maker, self.programs, self.plain = build_with, rule_maker, programs, plain
        self._facts, self._expected_seconds, self._longest_timed = facts, expected_seconds, 0.0
        self._built: dict[str, Built] = {self._name(Recipe()): plain}

    @property
    def longest_seconds(self) -> float:
        """Of one build. It is an estimate until one has been made."""
        return self._longest_timed or self._expected_seconds

    def candidate(self, recipe: Recipe) -> Candidate:
        priced = {OPTIONS[name].group for own in recipe.options.values() for name in own if OPTIONS[name].gives_up}
        facts: dict[str, object] = {**self._facts, "allow": sorted(map(str, {*self._facts["allow"], *priced}))}
        facts |= {"lifted": sorted(recipe.lifted)} if recipe.lifted else {}
        facts |= UNSURVEYED if recipe.is_in_flags else {}
        return Candidate(recipe.modules.folder if recipe.modules else Candidate.folder, facts)

    def _name(self, recipe: Recipe) -> str:
        return digest(repr(self.rule_maker.rules(recipe)), str(self.candidate(recipe).folder), *sorted(recipe.lifted))

    def has_built(self, recipe: Recipe) -> bool:
        return self._name(recipe) in self._built

    def build(self, recipe: Recipe, budget: Budget) -> Built:
        """Raises Rejected and OutOfTime."""
        if not self.has_built(recipe):
            built = self._build_mending(recipe, budget)
            self._built[self._name(recipe)] = built
        return self._built[self._name(recipe)]

    def build_keeping_links(self, recipe: Recipe, budget: Budget) -> Built:
        return self._build_with(
            self.rule_maker.rules_by_command(recipe), self.candidate(recipe), budget, keeps_links=True
        )

    def _build_mending(self, recipe: Recipe, budget: Budget, attempt: int = 1) -> Built:
        """A file that the link keeps out of LTO is better off with the other flags, so it is then built again.

        So it is where LTO has merged frames into a recursion's, with the functions there kept apart.
        """
        rules = self.rule_maker.rules_by_command(recipe)
        built = self._build_with(rules, self.candidate(recipe), budget)
        self._longest_timed = max(self._longest_timed, built.seconds)
        if recipe.lifted:
            return built
        for program, linked in built.programs.items():
            self.rule_maker.kept.learn(program, linked.kept)
            if linked.violation and linked.violation.is_recursion and not recipe.advice:
                around = self.programs[program].around_recursion
                for function in around if attempt >= _MOST_ATTEMPTS else map(source_name, linked.violation.functions):
                    self.rule_maker.kept_apart[program].update(around.get(function, ()))
        is_final = self.rule_maker.rules_by_command(recipe) == rules
        return built if is_final else self._build_mending(recipe, budget, attempt + 1)
