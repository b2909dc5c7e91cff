"""Number the rounds of a run, and record what each cost and earned."""

from collections.abc import Callable

from trimtab.execution.budget import Budget
from trimtab.optimizers.program import Program
from trimtab.optimizers.protocol import Played
from trimtab.optimizers.services import Services
from trimtab.pipeline.plain import PlainBuild
from trimtab.report.models import Round
from trimtab.runtime.questions import inlining


class RoundLog:
    def __init__(self, plain: PlainBuild, program: Program, services: Services, budget: Budget) -> None:
        """`program` is where the first round starts."""
        self._plain, self._services, self._budget = plain, services, budget
        self._size = program.size
        self.rounds: list[Round] = []

    def play(self, problem: str, kind: str, play: Callable[[int], Played]) -> Program:
        """Run one round as a stage of its own, and save the state that it leaves."""
        services, budget = self._services, self._budget
        number, started, compiles = services.state.get("rounds", 0) + 1, budget.clock(), services.collector.compiles
        played = services.runner.stage(f"{kind} round", lambda: play(number), f"{number}: {problem}")
        services.state.put(rounds=number)
        save_progress(self._plain, services)

        size = played.program.size - played.saved_on_top
        saved_so_far = self._plain.program.size - size
        done = Round(
            number=number,
            problem=problem,
            stage=kind,
            seconds=budget.clock() - started,
            ended=budget.elapsed,
            compiles=services.collector.compiles - compiles,
            saved_bytes=self._size - size,
            estimated_bytes=self._plain.size - saved_so_far,
            gain=played.gain,
            rewards=dict(played.rewards),
            gate=dict(played.gate),
        )
        self._size = size
        self.rounds.append(done)
        sizes = {"program": {"estimated_bytes": done.estimated_bytes}, kind: {"saved_bytes": done.saved_bytes}}
        services.board.write(number, {**sizes, "reward": done.rewards, "gate": done.gate})
        services.progress.budget_spent(min(budget.elapsed / budget.total, 0.99), saved_so_far)
        named = kind if problem in (inlining.NAME, kind) or kind == "follow" else f"{problem} {kind}"
        services.progress.say(
            f"Round {number}, {named}: saved {done.saved_bytes:,} bytes"
            f" with {done.compiles} compiles in {done.seconds:.0f} s"
        )
        return played.program


def save_progress(plain: PlainBuild, services: Services) -> None:
    """Write what the next run needs to go on from here, and delete the compiles that nothing refers to."""
    collector = services.collector
    seconds = {unit.key: collector.seconds[name] for name, unit in plain.units.items()}
    services.state.put(seconds=seconds, owed=sorted(collector.owed & plain.units.keys()))
    services.state.save()
    services.cache.prune()
