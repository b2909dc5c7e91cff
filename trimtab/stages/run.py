"""The state that the stages of one run share."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from trimtab.collect.advisors import Advisor
from trimtab.collect.collector import Collector
from trimtab.collect.episode import trajectory_digest
from trimtab.collect.job import Job, Result
from trimtab.collect.monitor import Board
from trimtab.collect.pool import Pool, Stop
from trimtab.collect.shard import Launch, launch_in_thread
from trimtab.corpus.corpus import Corpus, Module, held_out
from trimtab.corpus.extract import Build
from trimtab.errors import UserError
from trimtab.policy.policy import Policy
from trimtab.progress import Progress
from trimtab.results.published import Published
from trimtab.results.report import Round
from trimtab.results.workspace import PLAIN, Workspace
from trimtab.search.memory import Memory
from trimtab.search.program import Program
from trimtab.settings import Settings
from trimtab.stages.schedule import Schedule
from trimtab.toolchain.link import Linker

_TRAINER_NICENESS = 5  # it runs beside the compiles, and mostly in the gaps between their batches


class Run:
    # Set by the first stages, in this order.
    corpus: Corpus
    modules: dict[str, Module]
    """Those that have an object, by name, in link order."""
    baseline: dict[str, Result]
    baseline_bytes: int
    default: dict[str, Result]
    """The compiler's own trajectory, for each module that can be advised."""
    program: Program
    policy: Policy
    """The one that has done best alone."""
    latest_policy: Policy

    def __init__(
        self,
        settings: Settings,
        build: Build,
        started: float,
        pool: Pool,
        progress: Progress,
        launch: Launch,
        scratch: Path,
    ) -> None:
        self.settings, self.build, self.progress, self.scratch = settings, build, progress, scratch
        self.started, self.ends = started, started + settings.seconds
        self.reserve = 0.0
        """The seconds at the end of the budget that evaluation needs."""
        self.check_seconds = 0.0
        """How long the baseline took to link and check."""
        self.workspace = Workspace(settings.folder)
        self.collector = Collector(pool, progress, launch)
        self.linker = Linker(settings.link, settings.check, Path.cwd()) if settings.link else None
        self.board = Board(settings.folder / "tensorboard")
        self.schedule = Schedule()
        self.memory = Memory(settings.folder / "search.npz")
        self.trainer = Pool(1, niceness=_TRAINER_NICENESS, log=self.workspace.training_log)
        self.stop_training = Stop()
        self.by_policy: dict[str, Result] = {}
        """What `policy` makes of each module."""
        self.standing: dict[str, Result] = {}
        """What the launcher makes of each module with the result that is published now."""
        self.published: Published | None = None
        self.notes: list[str] = []

    @classmethod
    @contextlib.contextmanager
    def open(
        cls,
        settings: Settings,
        *,
        started: float | None = None,
        progress: Progress | None = None,
        launch: Launch = launch_in_thread,
    ) -> Iterator["Run"]:
        """`started` is when the budget began, on the monotonic clock."""
        started = started or time.monotonic()
        build = Build(Path(settings.source).expanduser())
        with contextlib.ExitStack() as stack:
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trimtab-")))
            pool = Pool(settings.workers)
            run = cls(settings, build, started, pool, progress or Progress(), launch, scratch)
            stack.enter_context(run.workspace.opened())
            stack.callback(pool.close)
            stack.callback(run.trainer.close)
            yield run

    @property
    def until(self) -> float:
        """When improving must give way to evaluation."""
        return self.ends - self.reserve

    @property
    def left(self) -> float:
        return self.until - time.monotonic()

    @property
    def next_round(self) -> int:
        return self.workspace.state.rounds + 1

    @property
    def active(self) -> list[str]:
        """The modules that ask questions and have not been set aside."""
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
        return Job(module, self.corpus.folder / module.file, compiler, advisor, limit, traced, settled)

    def label(self, name: str, result: Result) -> str:
        return PLAIN if result is self.baseline[name] else trajectory_digest(result.episode.actions)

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

    def note(self, message: str) -> None:
        self.notes.append(message)
        self.progress.say(message)

    def too_short(self, work: str) -> UserError:
        return UserError(f"The budget of {self.settings.budget} ran out while {work}. Give a longer --budget.")

    @contextlib.contextmanager
    def round(self, stage: str) -> Iterator[int]:
        """Number a round, and record what it cost and earned."""
        started, compiles, size = time.monotonic(), self.collector.compiles, self.program.image.size
        self.workspace.state.rounds += 1
        number = self.workspace.state.rounds
        yield number
        saved = size - self.program.image.size
        seconds, compiles = time.monotonic() - started, self.collector.compiles - compiles
        self.schedule.rounds.append(Round(stage=stage, seconds=seconds, compiles=compiles, saved_bytes=saved))
        self.board.write(
            number, {"program": {"estimated_bytes": self.program.image.size}, stage: {"saved_bytes": saved}}
        )
        self.progress.say(f"Round {number}, {stage}: saved {saved:,} bytes with {compiles} compiles in {seconds:.0f} s")
