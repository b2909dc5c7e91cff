"""Search for flags, going on from where the last search of the same kind stopped."""

import dataclasses
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trimtab.collect.advisors import Advisor, Default, Greedy
from trimtab.collect.episode import Episode
from trimtab.collect.job import Job, Result
from trimtab.errors import CompileError, UserError
from trimtab.files import digest, read_json, write_json
from trimtab.flags import clang, gcc
from trimtab.flags.journal import Journal
from trimtab.flags.searches import drive, start_search
from trimtab.flags.space import Flags, Outcome, Point, Space, rank
from trimtab.flags.trials import OutOfTime, Trials
from trimtab.problems import inlining
from trimtab.search.trials import by_site
from trimtab.settings import FlagObjective, FlagSettings, SearchName
from trimtab.stages.run import Run
from trimtab.stages.start import published_policies
from trimtab.toolchain.atoms import read_atoms

_ROUNDS = 20
_SEARCH_SHARE = 0.7
"""Of the budget. The rest is for reducing the winner and checking it."""
_CLOSING_PASSES = 4
"""Kept back for building the finalists."""
_SEARCH_SETTINGS = {"search", "seed", "batch", "actions", "max_values", "population", "allow", "candidates"}


def _read_space(run: Run, settings: FlagSettings) -> Space:
    first, taken = run.corpus.usable[0], run.build.named_options(run.corpus)
    if first.preprocessed:
        return gcc.read_space(first.compiler, taken, settings.allow, settings.max_values)
    space = clang.read_space(first.compiler, taken)
    if not space.options:
        raise UserError("The build already sets every option that trimtab would try with clang.")
    return space


class Tuning:
    def __init__(self, run: Run, settings: FlagSettings, earlier: Sequence[Flags]) -> None:
        self.run, self.settings, self.folder = run, settings, run.workspace.folder / "flags"
        self.space = _read_space(run, settings)
        self.names = [module.name for module in run.corpus.usable if module.preprocessed or module.name in run.default]
        policy = published_policies(run).get(inlining.NAME)
        self._fallback: Advisor = Greedy(policy) if policy else Default()
        self._inlined = {
            n: run.program.chosen[n] for n in run.default if run.program.chosen[n].label != run.default[n].label
        }

        jobs = [self.job(name, traced=False) for name in self.names]
        code = (f"{run.modules[n].key} {self._inlined[n].label if n in self._inlined else ''}" for n in self.names)
        measured = digest(settings.measure, settings.link or "", str(settings.compile_time_limit), *code)
        journal = self.folder / f"{measured}.jsonl"
        for other in set(self.folder.glob("*.jsonl")) - {journal}:
            other.unlink()
        is_program = run.linker or len(run.baseline) > 1
        linked = (lambda results: run.program.link(run.baseline | results).size) if is_program else None
        self.trials = Trials(run.collector, jobs, settings.measure, Journal(journal), linked)
        run.reserve += _CLOSING_PASSES * run.collector.wall_seconds(self.names)
        if run.tuning and run.modules[self.names[0]].preprocessed:
            run.standing = self.build(run.tuning) or {}
        self.trials.journal.forget_failure(self.space.start)
        self.reference = self.measure(self.space.start)
        if self.reference.failed or run.left <= 0:
            if run.left <= 0 or not self.trials.fault:
                raise run.too_short("compiling the starting point")
            raise UserError(f"The build does not compile with {' '.join(self.space.start)}. {self.trials.fault}.")

        # A search is a function of its seed and its outcomes, so it is resumed by running it again on the journal.
        self._state = self._resume(digest(measured, settings.model_dump_json(include=_SEARCH_SETTINGS)), earlier)
        search = start_search(self.space, settings, [tuple(flags) for flags in self._state["earlier"]])
        self._batches = drive(search, self._measure_points, self._state["target"])
        self._until = time.monotonic() + _SEARCH_SHARE * run.left
        self._batch_name: str | None = None
        start = self.space.point(self.space.start)
        self.seen: dict[Point, Outcome] = {start: self.reference}
        self.best = start, self.reference
        self.count, self.is_over = 0, False
        self.log.write_text("")

    @property
    def log(self) -> Path:
        return self.folder / "log.csv"

    def _resume(self, recipe: str, earlier: Sequence[Flags]) -> dict[str, Any]:
        """A search that was cut short goes on to its count. One that reached it gets as many again."""
        path = self.folder / "search.json"
        known = read_json(path) if path.exists() else {}
        if known.get("recipe") != recipe:
            own = [known["best"]] if "best" in known else []
            starts = [flags for flags in (self.run.tuning, *own, *earlier) if flags]
            return {"recipe": recipe, "earlier": starts, "target": self.settings.candidates}
        return {**known, "target": known["target"] + self.settings.candidates * (known["count"] >= known["target"])}

    def job(self, name: str, *, traced: bool) -> Job:
        """Inlining that the workspace has learnt is kept, call by call."""
        run = self.run
        if name in self._inlined:
            job = run.job(name, self._fallback, traced=traced, settled=by_site(self._inlined[name]))
            return dataclasses.replace(job, sizes_only=False)
        job = run.job(name, Default() if traced else None, traced=traced)
        if job.module.preprocessed and self.settings.measure is FlagObjective.SIZE:
            # Debug information names the scratch folder, and would make equal code look different.
            job = dataclasses.replace(job, module=dataclasses.replace(job.module, flags=(*job.module.flags, "-g0")))
        return job

    def build(self, flags: Flags) -> dict[str, Result] | None:
        """Compile as the launcher would with these flags. None if that fails or there is no time."""
        run, settings = self.run, self.settings
        if not run.modules[self.names[0]].preprocessed:
            jobs = [dataclasses.replace(self.job(n, traced=True), tuning=flags, expendable=True) for n in self.names]
            results = run.collector.collect("finalist", jobs, until=run.ends).by_module()
            return results if len(results) == len(jobs) else None
        try:  # from the sources, since a flag can change what the preprocessor makes of them
            objects = run.build.objects(self.names, flags, settings.workers, settings.compile_time_limit, run.ends)
        except (CompileError, TimeoutError):
            return None
        modules = {name: run.modules[name] for name in objects}
        return {
            name: Result(
                Episode.silent(module.key), objects[name], read_atoms(objects[name], module.identity), tuning=flags
            )
            for name, module in modules.items()
        }

    def measure(self, flags: Flags) -> Outcome:
        """Exactly, or as a failure if there is no time."""
        try:
            return self.trials.measure([flags], self.run.until)[0]
        except OutOfTime:
            return Outcome(math.inf)

    def _measure_points(self, points: list[Point]) -> list[Outcome]:
        name, self._batch_name = self._batch_name, None
        skipping = self.settings.search is SearchName.AUTO
        return self.trials.measure(list(map(self.space.flags, points)), self._until, skipping=skipping, name=name)

    def ranking(self) -> list[tuple[Flags, Outcome]]:
        """What compiled, best first."""
        working = sorted((pair for pair in self.seen.items() if not pair[1].failed), key=lambda pair: rank(*pair))
        return [(self.space.flags(point), outcome) for point, outcome in working]

    def search_round(self) -> None:
        run, target = self.run, self._state["target"]
        with run.round("flags") as this:
            self._batch_name, ends = f"flag round {this.number}", min(self.count + max(target / _ROUNDS, 20), target)
            try:
                while self.count < ends:
                    self._record(next(self._batches))
            except OutOfTime:
                run.note(f"The budget ran out after {self.count} of {target} candidates. Run again to go on.")
            self.is_over = self.count < ends or self.count == target
            if self.settings.measure is FlagObjective.SIZE:
                run.saved_on_top = run.program.image.size - run.baseline_cost + self._saved()

    def _saved(self) -> int:
        """By the best so far, on the build as it stands."""
        run = self.run
        whole = run.baseline_cost if run.linker or len(run.baseline) > 1 else run.baseline[self.names[0]].graph.loadable
        return max(whole - int(self.best[1].size), 0)

    def _record(self, batch: Sequence[tuple[Point, Outcome]]) -> None:
        with self.log.open("a") as log:
            for point, outcome in batch:
                self.seen[point], self.count = outcome, self.count + 1
                self.best = min(self.best, (point, outcome), key=lambda pair: rank(*pair))
                scale = self.reference.size / max(outcome.size, 1)
                print(f"{scale:.4f}", outcome.size, self._state["target"] - self.count, *point, sep=",", file=log)
        point, outcome = self.best
        best = {"best": self.space.flags(point), "size": outcome.size, "count": self.count}
        write_json(self.folder / "search.json", self._state | best)
