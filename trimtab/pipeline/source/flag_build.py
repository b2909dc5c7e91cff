"""A SOURCE under `trimtab flags`, whose own search takes the place of that over settings."""

import dataclasses
import functools
from collections.abc import Collection, Iterator, Mapping, Sequence

from trimtab.build.changes import MODULES, Change, Layer
from trimtab.collect.budget import Budget
from trimtab.collect.flag_journal import Flags
from trimtab.collect.program import Program
from trimtab.pipeline.build import Judged, Verdict
from trimtab.pipeline.learners import Learners
from trimtab.pipeline.modules.baseline import Baseline
from trimtab.pipeline.modules.space import flag_space
from trimtab.pipeline.rounds import RoundLog
from trimtab.pipeline.source.build import SourceBuild, from_objects
from trimtab.pipeline.source.flag_trials import CandidateStore, CandidateTrials
from trimtab.pipeline.turns import OpenUnit, UnitToOpen
from trimtab.report.models import FlagsReport
from trimtab.runtime.commands.command import is_level
from trimtab.runtime.safeguards.groups import UNSAFE
from trimtab.searches.flags.candidate_search import CandidateSearch
from trimtab.searches.flags.reduce import worth
from trimtab.searches.flags.searches import SearchOptions
from trimtab.searches.flags.space import FlagSpace
from trimtab.searches.search import Context, drive


@dataclasses.dataclass(kw_only=True)
class FlagBuild(SourceBuild):
    options: SearchOptions
    earlier_winners: Sequence[Flags]
    wanted_name: str = "the best flags"

    def units(self, problems: Collection[str], budget: Budget) -> Sequence[UnitToOpen]:
        return [UnitToOpen(MODULES, MODULES, self.plain.size, self._open)]

    def _open(self, learners: Learners, rejected: Collection[Change], budget: Budget) -> OpenUnit:
        opened, modules = self.modules.open(learners, rejected, budget, problems=()), self.modules
        barred = {change.text for change in rejected if change.layer is Layer.FLAG}
        space = flag_space(modules.baseline, modules.advisor.vetter, self.options.max_values)
        options = (option.only(lambda flag: flag not in barred) for option in space.options)
        start = tuple(flag for flag in space.start if flag not in barred)
        self._space = FlagSpace(tuple(option for option in options if option.flags), start)
        self._note_what_is_dropped(start)
        self._trials = CandidateTrials(modules, opened.resumed.parts, self.options.objective)
        self._reference = self._trials.measure_start(start, budget)
        self._store = CandidateStore(opened.store, opened.resumed.parts, self.run.workspace.folder)
        return opened._replace(
            trials=self._trials,
            context=dataclasses.replace(opened.context, parts=self._trials),
            store=self._store,
        )

    def new_search(self, context: Context) -> CandidateSearch:
        baseline = self.modules.baseline
        starts, parts = [baseline.default.flags, *self.earlier_winners], list(baseline.units)
        self._search = CandidateSearch(
            context, self._space, self.options, self._reference, self._trials.measured, starts, parts
        )
        return self._search

    def publish(self, best: Judged) -> int:
        self._store.save_with_the_new_flags()
        return super().publish(best)

    def _note_what_is_dropped(self, flags: Flags) -> None:
        for unit in self.modules.baseline.units.values():
            for flag, (group, reason) in self.modules.advisor.vetter.vet(unit, flags).dropped.items():
                self.run.services.progress.note(f"{flag} is not used, as {reason}. --allow {group} would let it in.")

    def _worth_of(self, flags: Flags) -> dict[str, int | None]:
        """Of the flags that were searched. Those that only keep a safeguard under another level are left out."""
        levels, vetter = tuple(filter(is_level, flags)), self.modules.advisor.vetter
        pins = {pin for unit in self.modules.baseline.units.values() for pin in vetter.for_trial(unit, levels)}
        searched = tuple(flag for flag in flags if flag in levels or flag not in pins)
        return drive(worth(searched), functools.partial(self._trials.measure, budget=self.budget))

    def report(self, verdict: Verdict, log: RoundLog) -> FlagsReport:
        services, best, search = self.run.services, from_objects(verdict.in_use).program, self._search
        self._note_what_is_dropped(search.winner)
        flag_bytes = services.runner.stage("measure each flag", lambda: self._worth_of(best.flags))
        groups = {flag: option.group for option in self._space.options for flag in option.flags}
        for sentence in (*_exceptions(self.modules.baseline, best), *_risks(flag_bytes, groups, self.options.allow)):
            services.progress.note(sentence)
        _, top = search.top
        return FlagsReport(
            **dict(super().report(verdict, log)),
            flags=list(best.flags),
            flag_bytes=flag_bytes,
            search=self.options.search,
            objective=self.options.objective,
            options=len(self._space.options),
            candidates=len(search.log),
            failed_candidates=sum(outcome.failed for outcome in search.seen.values()),
            start_size=int(self._reference.size),
            best_size=int(top.size),
            scale=self._reference.size / max(top.size, 1),
        )


def _exceptions(baseline: Baseline, best: Program) -> Iterator[str]:
    names = [name for name in baseline.plain.units if best.flags and best[name].flags != best.flags]
    for name in names:
        if best[name].breach:
            yield f"{name} gets no flags, since with them {best[name].breach}."
    names += [
        module.name for module in baseline.plain.corpus.modules if best.flags and module.skipped and module.content
    ]
    if names:
        listed = ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
        yield f"trimtab-cc gives other flags, or none, to {listed}. Do not give them flags.rsp or flags.cmake."


def _risks(
    flag_bytes: Mapping[str, int | None], groups: Mapping[str, str | None], allowed: Sequence[str]
) -> Iterator[str]:
    for group, unsafe in UNSAFE.items():
        if used := [flag for flag in flag_bytes if groups.get(flag) == group]:
            saved = sum(flag_bytes[flag] or 0 for flag in used)
            yield f"The unsafe group {group} saves {saved:,} bytes with {' '.join(used)}. {unsafe.risk}"
        elif group in allowed:
            yield f"The unsafe group {group} was allowed, but the result uses none of it."
