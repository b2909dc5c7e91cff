"""The state that the stages of one run share."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from trimtab.collect.advisors import Advisor
from trimtab.collect.collector import Collector
from trimtab.collect.job import Job, Result
from trimtab.collect.monitor import Board
from trimtab.collect.pool import Pool, Stop, Workers
from trimtab.collect.shard import Launch, launch_in_thread
from trimtab.corpus.corpus import Corpus, Module, held_out
from trimtab.corpus.extract import Build
from trimtab.errors import UserError
from trimtab.policy.policy import Policy
from trimtab.progress import Progress
from trimtab.results.allocations import Allocations
from trimtab.results.published import Published
from trimtab.results.report import Round
from trimtab.results.workspace import PLAIN, Workspace
from trimtab.search.ledger import Ledger
from trimtab.search.memory import Memory
from trimtab.search.program import Program
from trimtab.settings import FlagSettings, Problem, Settings
from trimtab.stages.schedule import Schedule
from trimtab.toolchain.link import Linker
from trimtab.toolchain.probe import Compiler

_TRAINER_NICENESS = 3  # it runs beside the compiles, and mostly in the gaps between their batches


class Run:
    # Set by the first stages, in this order.
    corpus: Corpus
    modules: dict[str, Module]
    """Those that have an object, by name, in link order."""
    baseline: dict[str, Result]
    baseline_bytes: int
    baseline_cost: int
    """Its link-aware cost, which leaves out what the linker adds."""
    default: dict[str, Result]
    """The compiler's own trajectory, for each module that can be advised."""
    program: Program
    policy: Policy
    """The one that has done best alone."""

    def __init__(
        self,
        settings: Settings,
        build: Build,
        started: float,
        workspace: Workspace,
        collector: Collector,
        progress: Progress,
    ) -> None:
        self.settings, self.build, self.progress = settings, build, progress
        self.workspace, self.scratch, self.collector = workspace, workspace.scratch, collector
        self.started, self.ends = started, started + settings.seconds
        self.reserve = 0.0
        """The seconds at the end of the budget that evaluation needs."""
        self.check_seconds = 0.0
        """How long the baseline took to link and check."""
        self.linker = Linker(settings.link, settings.check, settings.path()) if settings.link else None
        self.board = Board(settings.folder / "tensorboard")
        self.rounds: list[Round] = []
        self.problem, self.turn_ends, self.schedule = settings.problems[0], math.inf, Schedule()
        """Of the turn that is going on."""
        self.memory = Memory(settings.folder / "search.npz")
        self.trainer = Pool(1, niceness=_TRAINER_NICENESS, log=workspace.training_log, scratch=workspace.scratch)
        self.stop_training = Stop()
        self.by_policy: dict[str, Result] = {}
        """What `policy` makes of each module."""
        self.standing: dict[str, Result] = {}
        """What the launcher makes of each module with the result that is published now."""
        self.published = Published.current(workspace.folder)
        self.tuning: tuple[str, ...] = ()
        """The published flags, which every compile but the baseline's has."""
        self.allocations = Allocations(workspace)
        self.ledgers: dict[str, Ledger] = {}
        self.allocated: dict[str, Result] = {}
        """The program's compiles with advised register allocation on top, where that gains."""
        self.saved_on_top = 0
        """Bytes that allocation or a flag search has saved, and that `program` does not show."""
        self.allocation_policies: dict[str, tuple[Policy, dict[str, Result]] | None] = {}
        """By problem, a policy that beats the compiler alone, with its compiles; None if the one tried did not."""
        self._plugins: dict[Compiler, bool] = {}
        self.notes: list[str] = []

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        settings: Settings,
        started: float,
        progress: Progress,
        launch: Launch = launch_in_thread,
        dask_client: object = None,
    ) -> Iterator["Run"]:
        """`started` is when the budget began, on the monotonic clock."""
        build, workspace = Build.of(settings), Workspace(settings.folder)
        with workspace.opened(), contextlib.ExitStack() as stack:
            workers: Workers
            if dask_client:
                from trimtab.collect.cluster import Cluster

                workers = Cluster(dask_client, build.compilers.values(), with_gcc=isinstance(settings, FlagSettings))
            else:
                workers = Pool(settings.workers, scratch=workspace.scratch)
            stack.callback(workers.close)
            run = cls(settings, build, started, workspace, Collector(workers, progress, launch), progress)
            stack.callback(run.trainer.close)
            yield run

    @property
    def until(self) -> float:
        """When improving must give way to the next turn, or to evaluation."""
        return min(self.turn_ends, self.ends - self.reserve)

    @property
    def size(self) -> int:
        """By the link-aware cost."""
        return self.program.image.size - self.saved_on_top

    @property
    def left(self) -> float:
        return self.until - time.monotonic()

    @property
    def next_round(self) -> int:
        return self.workspace.state.rounds + 1

    @property
    def active(self) -> list[str]:
        """The modules that ask about inlining and have not been set aside."""
        aside = self.collector.set_aside
        return [name for name, result in self.default.items() if len(result.episode) and name not in aside]

    @property
    def training(self) -> list[str]:
        held = held_out([self.modules[name] for name, result in self.default.items() if len(result.episode)])
        return [name for name in self.active if name not in held]

    def job(
        self, name: str, advisor: Advisor | None, *, traced: bool = True, settled: Mapping[int, int] | None = None
    ) -> Job:
        module = self.modules[name]
        compiler, limit = self.build.compilers[module.compiler], self.settings.compile_time_limit
        return Job(
            module,
            self.corpus.folder / module.file,
            compiler,
            advisor,
            limit,
            traced,
            settled,
            sizes_only=bool(settled) and not traced,
            tuning=self.tuning,
        )

    def recall(self, name: str, label: str | None) -> Result | None:
        """A stored compile, unless it was made with other flags."""
        found = self.workspace.recall(self.modules[name], label)
        return found if found and (label == PLAIN or found.tuning == self.tuning) else None

    def has_plugin(self, name: str) -> bool:
        compiler = self.build.compilers[self.modules[name].compiler]
        if compiler not in self._plugins:
            if cause := self.collector.workers.why_no_plugin(compiler):
                self.progress.say(f"Going on without the plugin, and gaining less: {cause}.")
            self._plugins[compiler] = not cause
        return self._plugins[compiler]

    def label(self, name: str, result: Result) -> str:
        return PLAIN if result is self.baseline[name] else result.label

    def store(self, name: str, result: Result) -> Path:
        """Keep a compile in the workspace, and return its object file."""
        return self.workspace.store(self.modules[name], self.label(name, result), result)

    def objects(self, selection: Mapping[str, Result]) -> list[Path]:
        """Object files to link, under the names that the build gives them, which a linker script may match."""
        paths = []
        for index, (name, result) in enumerate(selection.items()):
            path = self.scratch / "objects" / str(index) / Path(self.modules[name].output).name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(result.object_code)
            paths.append(path)
        return paths

    @property
    def skipped(self) -> dict[str, str]:
        """Why, for each module that is not advised."""
        unfit = {module.name: module.skipped for module in self.corpus.modules if module.skipped}
        return unfit | self.collector.set_aside

    def note(self, message: str) -> None:
        self.notes.append(message)
        self.progress.say(message)

    def too_short(self, work: str) -> UserError:
        return UserError(f"The budget of {self.settings.budget} ran out while {work}. Give a longer --budget.")

    @contextlib.contextmanager
    def round(self, stage: str) -> Iterator[Round]:
        """Number a round, and record what it cost and earned."""
        started, compiles, size = time.monotonic(), self.collector.compiles, self.size
        self.workspace.state.rounds += 1
        done = Round(number=self.workspace.state.rounds, stage=stage, seconds=0, compiles=0, saved_bytes=0)
        done.problem = "flags" if stage == "flags" else self.problem
        yield done
        if self.ledgers and not self.allocated:
            self.saved_on_top = sum(ledger.saved_bytes() for ledger in self.ledgers.values())
        done.seconds, done.ended = time.monotonic() - started, time.monotonic() - self.started
        done.compiles, done.saved_bytes = self.collector.compiles - compiles, size - self.size
        saved_so_far = self.baseline_cost - self.size
        done.estimated_bytes = self.baseline_bytes - saved_so_far
        self.rounds.append(done)
        self.schedule.rounds.append(done)
        sizes = {"program": {"estimated_bytes": done.estimated_bytes}, stage: {"saved_bytes": done.saved_bytes}}
        self.board.write(done.number, {**sizes, "reward": done.rewards, "gate": done.gate})
        self.progress.budget_spent(min(done.ended / self.settings.seconds, 0.99), saved_so_far)
        named = stage if self.problem is Problem.INLINING or stage == "follow" else f"{self.problem} {stage}"
        self.progress.say(
            f"Round {done.number}, {named}: saved {done.saved_bytes:,} bytes"
            f" with {done.compiles} compiles in {done.seconds:.0f} s"
        )
