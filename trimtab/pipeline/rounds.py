"""Number the rounds of a run, and record what each cost and earned."""

from collections.abc import Callable

from trimtab.collect.budget import Budget
from trimtab.collect.progress import Stage, time_left
from trimtab.pipeline.services import Services
from trimtab.report.models import Round
from trimtab.runtime.questions import inlining
from trimtab.searches.search import RoundFacts

LINK_OPTIONS = "link-options"


class RoundLog:
    def __init__(self, plain_size: int, services: Services, budget: Budget, published_size: int | None = None) -> None:
        self._plain_size, self._services, self._budget = plain_size, services, budget
        self._size_before = min(published_size or plain_size, plain_size)
        self.rounds: list[Round] = []
        self._show_savings()

    def _show_savings(self) -> None:
        """The published result stays in force until the rounds pass it."""
        saved_bytes = max(self._size_before - self.size, 0)
        self._services.progress.saved_so_far(saved_bytes, is_further=self._size_before < self._plain_size)

    @property
    def size(self) -> int:
        """Where the last round left the run."""
        return self.rounds[-1].estimated_bytes if self.rounds else self._plain_size

    def record(self, problem: str, kind: str, play: Callable[[int], tuple[int, RoundFacts]]) -> None:
        """Run one round as a stage of its own. `play` is given its number, and gives the size that it leaves."""
        services, budget = self._services, self._budget
        number, started, tally = services.state.get("rounds", 0) + 1, budget.clock(), services.collector.tally.copy()
        stage, detail = (Stage.OPTIONS, "") if problem == LINK_OPTIONS else (Stage.SEARCH, problem)
        services.progress.enter(stage, detail)
        size, facts = services.runner.stage(f"{kind} round", lambda: play(number), f"{number}: {problem}")
        services.state.put(rounds=number)
        services.state.save()
        tally = services.collector.tally - tally
        gate = {"waited_seconds": tally["waited_ms"] / 1000, "cut": tally["cut"], "finished": tally["finished"]}
        done = Round(
            number=number,
            problem=problem,
            stage=kind,
            seconds=budget.clock() - started,
            ended=budget.elapsed,
            compiles=tally["finished"],
            saved_bytes=self.size - size,
            estimated_bytes=size,
            gain=facts.gain,
            rewards=dict(facts.rewards),
            gate=gate,
        )
        self.rounds.append(done)
        self._announce(done, facts)

    def _announce(self, done: Round, facts: RoundFacts) -> None:
        progress, kind = self._services.progress, done.stage
        sizes = {"program": {"estimated_bytes": done.estimated_bytes}, kind: {"saved_bytes": done.saved_bytes}}
        self._services.board.write(done.number, {**sizes, "reward": done.rewards, "gate": done.gate})
        self._services.board.write(done.number, facts.scalars)
        for sentence in facts.notes:
            progress.note(sentence)
        self._show_savings()
        is_plain_name = done.problem in (inlining.NAME, kind) or kind in ("follow", "stock", "options", "speed")
        work = f" with {done.compiles} compiles" if done.problem != LINK_OPTIONS else ""
        progress.say(
            f"Round {done.number}, {kind if is_plain_name else f'{done.problem} {kind}'}:"
            f" saved {done.saved_bytes:,} bytes{work} in {done.seconds:.0f} s;"
            f" {time_left(self._budget.total - done.ended)}"
        )
