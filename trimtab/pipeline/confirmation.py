"""Build and check what is to be published. If it is rejected, find the cause, and keep the rest."""

import dataclasses
from collections.abc import Sequence

from trimtab.build.changes import Change, Layer
from trimtab.build.recipe import Recipe
from trimtab.collect.budget import CLOSING_SECONDS, LEEWAY
from trimtab.pipeline.bisection import Bisection
from trimtab.pipeline.build import Build, Judged

_WANTS_TIME = "bisects"
_BUILDS_TO_BISECT, _MOST_TO_BISECT = 16, 0.6
"""What is kept if the last run had too little time for that: so many builds, or this share of the budget."""


@dataclasses.dataclass
class Confirmation:
    build: Build
    passed: list[Judged] = dataclasses.field(default_factory=list)
    """What `best_of` may fall back on."""

    @property
    def plain(self) -> Judged:
        return Judged(Recipe(), self.build.plain)

    @property
    def seconds_to_bisect(self) -> float:
        one_step = self.build.run.services.state.get(_WANTS_TIME, 0.0)
        return min(_BUILDS_TO_BISECT * one_step, _MOST_TO_BISECT * self.build.budget.total)

    def has_time_for(self, seconds: float) -> bool:
        """For something that the run could do without."""
        return self.build.budget.left - CLOSING_SECONDS > seconds

    def best_of(self, wanted: Recipe, what: str) -> Judged:
        """It passes, and is no larger than what has passed before. That may be the plain build."""
        judged = self.build.judge(self.build.rejections.taken_out_of(wanted))
        if judged.cause:
            self.build.run.services.progress.rejected(what, judged.cause)
            judged = self._bisect(judged)
        smaller = (one for one in self.passed if one.built.rank < judged.built.rank)
        still_passing = [one for one in smaller if not self.build.why_it_fails(one.built)]
        self.passed.append(min([judged, *still_passing], key=lambda one: one.built.rank))
        return self.passed[-1]

    def want_time_to_bisect(self, seconds_a_step: float) -> None:
        """In the next run."""
        self.build.run.services.state.put(**{_WANTS_TIME: seconds_a_step})
        self.build.run.services.state.save()

    def _bisect(self, rejected: Judged) -> Judged:
        changes, checks = rejected.recipe.changes(), self.build.checks
        passed, failed = [self.plain], list[Judged]()
        # Which link options are fast enough depends on the functions that the next run keeps fast.
        doubtful = {change for change in changes if rejected.is_too_slow and change.layer is Layer.LINK_OPTION}

        one_step = self.build.seconds_to_confirm + (rejected.recipe.modules.seconds if rejected.recipe.modules else 0)

        def passes(tried: Sequence[Change]) -> bool | None:
            recipe = rejected.recipe.only(set(tried).__contains__)
            if recipe.modules and not recipe.modules.is_whole:
                return None
            judged = self.build.judge(recipe, is_quick=True)
            if judged.cause and not passed[-1].built.fits:  # so the changes before these have had no check
                doubtful.update(changes)
            elif judged.is_over_a_limit and (tried[-1].layer is Layer.LINK_OPTION or not rejected.is_over_a_limit):
                doubtful.update(tried[-1:])  # it may break a limit only for want of a later change
            (failed if judged.cause else passed).append(judged)
            return not judged.cause

        def has_time() -> bool:
            return self.has_time_for(one_step - LEEWAY / 2 * self.build.budget.total)

        bisection = Bisection(passes, has_time).run(changes)
        if failed and self.build.plain.fits:
            checks.require_plain()
        if not (passed[-1].built.fits and (failed or not checks.is_intermittent)):
            doubtful.update(changes)
        self._give_up([cause for cause in bisection.causes if cause not in doubtful], bisection)
        self.want_time_to_bisect(one_step if bisection.untried and bisection.tries_left else 0)
        return min(passed, key=lambda judged: judged.built.rank)

    def _give_up(self, causes: Sequence[Change], bisection: Bisection) -> None:
        services, rejections = self.build.run.services, self.build.rejections
        rejections.save()
        backup = self.build.run.workspace.back_up_best_trajectories()
        rejections.add(causes)
        for cause in causes:
            services.progress.note(f"Left out {cause}, which causes that. The next runs do not try it.")
        if bisection.untried:
            services.progress.note(
                f"{len(bisection.untried)} more change(s) are left out, for want of time to try them."
            )
        services.progress.note(f"What was found before this is kept in {backup}.")
