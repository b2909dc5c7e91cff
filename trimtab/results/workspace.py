"""The folder that carries one project's state from run to run."""

import contextlib
import dataclasses
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

import filelock

from trimtab.collect.episode import read_episodes, write_episodes
from trimtab.collect.functions import Function
from trimtab.collect.job import Result
from trimtab.corpus.corpus import Module
from trimtab.errors import UserError
from trimtab.files import read_json, read_versioned, write_atomically, write_json
from trimtab.policy.policy import Policy
from trimtab.problems import inlining
from trimtab.results.best import BestTrajectories
from trimtab.results.current import restore_link
from trimtab.results.published import WORKSPACE_FILE
from trimtab.toolchain.atoms import read_atoms

FORMAT = 1
PLAIN = "plain"
"""The label of a compile with no advisor. Other compiles are labelled with their trajectory's digest."""
_LOCK, _PARTIAL = ".lock", ".*.partial"


@dataclasses.dataclass
class State:
    """The small facts that outlast a run. Mappings are by module key."""

    rounds: int = 0
    default: dict[str, str] = dataclasses.field(default_factory=dict)
    """The label of the compiler's own trajectory."""
    policy: dict[str, str] = dataclasses.field(default_factory=dict)
    """The label of the best policy's trajectory."""
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    baselines: dict[str, float] = dataclasses.field(default_factory=dict)
    """The moving average of sampled episodes' costs."""
    owed: list[str] = dataclasses.field(default_factory=list)
    """The names of the modules that a gate cut."""
    allocated: dict[str, tuple[str, str, str]] = dataclasses.field(default_factory=dict)
    """The inlining label and the allocation recipe that were last put together, and the label of the best
    compile on that inlining, which is empty if the compiler's own allocation won."""


class Shelf:
    """Where one problem's best trajectories, training data and policies are."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.episodes = folder / "episodes"
        self.lessons = folder / "lessons"
        self.checkpoints = folder / "training" / "checkpoints"
        self.first_policy = folder / "training" / "first.npz"
        self.latest_policy = folder / "training" / "latest.npz"
        self.best_policy = folder / "training" / "best.npz"
        self.best = folder / "best.json"

    def best_trajectories(self) -> BestTrajectories:
        return BestTrajectories.load(self.best) if self.best.exists() else BestTrajectories()

    def start_from(self, policy: Policy) -> None:
        for path in (self.first_policy, self.latest_policy, self.best_policy):
            policy.save(path)


class Workspace(Shelf):
    """It is itself the shelf of inlining."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.corpus = folder / "corpus"
        self.compiles = folder / "compiles"
        self.encoder = folder / "encoder.npz"
        self.training_log = folder / "training.log"
        self.scratch = folder / ".scratch"
        """Emptied when a run ends and, in case it was killed, when the next begins."""
        self._accepted = False
        self.state = State()

    def shelf(self, problem: str) -> Shelf:
        return self if problem == inlining.NAME else Shelf(self.folder / problem)

    def verify(self) -> None:
        """Refuse a folder that is something else, and read the state of one that is ours."""
        if (self.folder / WORKSPACE_FILE).exists():
            stored = read_versioned(self.folder / WORKSPACE_FILE, FORMAT)
            self.state = State(**stored.get("state", {}))
        elif self.folder.is_file() or any(
            path.name != _LOCK and not path.match(_PARTIAL) for path in self.folder.glob("*")
        ):
            raise UserError(f"{self.folder} is not a trimtab workspace and is not empty. Name a new folder.")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        # The kernel drops the lock with its holder, so a dead run never blocks the next.
        lock = filelock.FileLock(self.folder / _LOCK, timeout=0, thread_local=False)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise UserError(f"Another run is using {self.folder}. Wait for it, or name another.") from None
        except OSError as error:
            raise UserError(f"Cannot write to the workspace {self.folder}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def require_existing(self) -> None:
        if not (self.folder / WORKSPACE_FILE).exists():
            raise UserError(f"{self.folder} is not a trimtab workspace.")

    def require_idle(self) -> None:
        if (self.folder / _LOCK).exists():
            with self._locked():
                pass

    @contextlib.contextmanager
    def opened(self) -> Iterator[None]:
        """Hold the workspace for one run. Unless `accept` is called, all that the run added is taken away."""
        self.verify()
        created = [path for path in (self.folder / _LOCK, self.folder, *self.folder.parents) if not path.exists()]
        with self._locked():
            self.verify()
            shutil.rmtree(self.scratch, ignore_errors=True)
            for path in self.folder.rglob(_PARTIAL):
                path.unlink()
            restore_link(self.folder)
            before = {*self.folder.rglob("*")}
            try:
                if not (self.folder / WORKSPACE_FILE).exists():
                    self.save_state()
                self.scratch.mkdir()
                yield
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)
                if not self._accepted:
                    # The file that marks a workspace goes last, in case this is cut short.
                    added = set(self.folder.rglob("*")) - before
                    for path in [*sorted(added, key=lambda p: (p.name != WORKSPACE_FILE, p), reverse=True), *created]:
                        with contextlib.suppress(OSError):
                            path.rmdir() if path.is_dir() else path.unlink()

    def accept(self) -> None:
        self._accepted = True

    def save_state(self) -> None:
        write_json(self.folder / WORKSPACE_FILE, {"format": FORMAT, "state": dataclasses.asdict(self.state)})

    def object_path(self, module: Module, label: str) -> Path:
        return self.compiles / f"{module.identity}-{label}.o"

    def store(self, module: Module, label: str, result: Result) -> Path:
        path = self.object_path(module, label)
        if not path.exists():
            write_episodes(path.with_suffix(".parquet"), [result.episode])
            if result.functions or result.tuning:
                functions = {name: function.to_json() for name, function in result.functions.items()}
                write_json(path.with_suffix(".json"), {"functions": functions, "tuning": result.tuning})
            write_atomically(path, result.object_code)
        return path

    def recall(self, module: Module, label: str | None) -> Result | None:
        path = self.object_path(module, label or "")
        if not path.exists():
            return None
        code = path.read_bytes()
        stored = read_json(path.with_suffix(".json")) if path.with_suffix(".json").exists() else {}
        functions = {name: Function.from_json(function) for name, function in stored.get("functions", {}).items()}
        episode = read_episodes(path.with_suffix(".parquet"))[0]
        return Result(
            episode,
            code,
            read_atoms(code, module.identity),
            functions=functions,
            tuning=tuple(stored.get("tuning", ())),
        )

    def prune_compiles(self, wanted: Collection[Path]) -> None:
        # Objects go first: one that is present vouches for its episode.
        for path in sorted(self.compiles.glob("*"), key=lambda path: path.suffix != ".o"):
            if path.with_suffix(".o") not in wanted:
                path.unlink()


def keep_newest(folder: Path, pattern: str, count: int) -> None:
    """Delete all but the last `count` matches, in order of name."""
    for path in sorted(folder.glob(pattern))[:-count]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
