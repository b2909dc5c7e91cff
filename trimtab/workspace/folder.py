"""The folder that carries one project's state from run to run."""

import contextlib
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import filelock

from trimtab.errors import Busy, Damaged, UserError
from trimtab.runtime.published import CURRENT, POLICY_FILES, WORKSPACE_FILE
from trimtab.workspace import rejections
from trimtab.workspace.current import record_number, restore_link
from trimtab.workspace.problem_files import PASSES_FILE, Note, ProblemFiles, keep_newest, move_aside
from trimtab.workspace.state import SavedState

_LOCK, _PARTIAL = ".lock", f".*.{'[0-9a-f]' * 8}.partial"
_BACKUP = f"{'[0-9]' * 8}-{'[0-9]' * 6}"
_MADE_BEFORE_IT_IS_ACCEPTED = (WORKSPACE_FILE, "corpus", "corpora", "compiles", "datasets", "tensorboard", "training")
_GIVEN_UP_KEPT = 10
_LEARNT_ABOUT_MODULES = (
    *("corpus", "compiles", "best.json", "best.csv", "search.npz", PASSES_FILE),
    *("lessons", "episodes", "training", "eviction", "priority"),
)


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.corpus = folder / "corpus"
        self.compiles = folder / "compiles"
        self.datasets = folder / "datasets"
        self.links = folder / "links"
        """With --build, where the searches of each LTO link, and of what GCC builds, stand."""
        self.trials = folder / "trials"
        """What the trials measured."""
        self.encoder = folder / "encoder.npz"
        self.training_log = folder / "training.log"
        self.scratch = folder / ".scratch"
        """Emptied when a run ends and, in case it was killed, when the next begins."""
        self._state_file = folder / WORKSPACE_FILE
        self._accepted = False

    def _is_recognisable(self) -> bool:
        """Whether it is plainly a workspace, even without the file that says so."""
        return (self.folder / _LOCK).exists() and (self.corpus.is_dir() or (self.folder / CURRENT.parent).is_dir())

    def verify(self) -> None:
        """Refuse a folder that is something else, or that a later release wrote."""
        if self._state_file.exists():
            with contextlib.suppress(*([Damaged] if self._is_recognisable() else [])):
                SavedState.load(self._state_file)
            return
        strangers = (path for path in self.folder.glob("*") if path.name != _LOCK and not path.match(_PARTIAL))
        if self.folder.is_file() or (any(strangers) and not self._is_recognisable()):
            raise UserError(f"{self.folder} is not a trimtab workspace and is not empty. Name a new folder.")

    def require_existing(self) -> None:
        if not (self._state_file.exists() or self._is_recognisable()):
            raise UserError(f"{self.folder} is not a trimtab workspace.")

    def require_idle(self) -> None:
        if (self.folder / _LOCK).exists():
            with self._locked():
                pass

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        # The kernel drops the lock with its holder, so a dead run never blocks the next.
        lock = filelock.FileLock(self.folder / _LOCK, timeout=0, thread_local=False)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise Busy(f"Another run is using {self.folder}. Wait for it, or name another.") from None
        except OSError as error:
            raise UserError(f"Cannot write to the workspace {self.folder}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def _load_state(self, note: Note) -> SavedState:
        try:
            if self._state_file.exists():
                return SavedState.load(self._state_file)
        except Damaged as damage:
            note(f"{damage} It is now {move_aside(self._state_file).name}, and what it held is measured again.")
        # Training data is named by its round, so the numbers must go on from there.
        rounds = (int(path.stem.removeprefix("round-")) for path in self.folder.rglob("round-[0-9]*[0-9].parquet"))
        state = SavedState(self._state_file, {"rounds": max(rounds, default=0)})
        state.save()
        return state

    @contextlib.contextmanager
    def opened(self, note: Note = lambda _: None) -> Iterator[SavedState]:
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
                state = self._load_state(note)
                record_number(self.folder)
                self.scratch.mkdir()
                yield state
            finally:
                shutil.rmtree(self.scratch, ignore_errors=True)
                if not self._accepted:
                    self._take_back(set(self.folder.rglob("*")) - before, created)

    def _take_back(self, new: set[Path], created: list[Path]) -> None:
        """If someone else has saved a file here meanwhile, that stays, and the folder stays a workspace."""
        added = {path for path in new if path.relative_to(self.folder).parts[0] in _MADE_BEFORE_IT_IS_ACCEPTED}
        added -= {self._state_file} if new - added else set()
        # The file that marks a workspace goes last, in case this is cut short.
        for path in [*sorted(added, key=lambda path: (path.name != WORKSPACE_FILE, path), reverse=True), *created]:
            with contextlib.suppress(OSError):
                path.rmdir() if path.is_dir() else path.unlink()

    def accept(self) -> None:
        self._accepted = True

    def take_in_nested_modules(self) -> None:
        """A --build workspace of 0cd7d58 has what was learnt about modules in a workspace of its own.

        Only a run on a SOURCE can have left the same files here, and those are kept in `given-up/`.
        """
        nested = self.folder / "modules"
        if not (nested / WORKSPACE_FILE).exists():
            return
        for path in (nested / name for name in _LEARNT_ABOUT_MODULES if (nested / name).exists()):
            if (self.folder / path.name).exists():
                (aside := self.folder / "given-up" / "of-a-source").mkdir(parents=True, exist_ok=True)
                (self.folder / path.name).replace(aside / path.name)
            path.replace(self.folder / path.name)
        (nested / WORKSPACE_FILE).unlink()
        for name in ("published", "tensorboard", "flags"):  # the published advice is in this one's result too
            shutil.rmtree(nested / name, ignore_errors=True)

    def back_up_best_trajectories(self) -> Path | None:
        """Before some are given up. Copying the folder's content back over the workspace undoes that."""
        backup = self.folder / "given-up" / time.strftime("%Y%m%d-%H%M%S")
        stores = (ProblemFiles(self.folder, name).best for name in POLICY_FILES)
        others = self.folder / PASSES_FILE, self.folder / rejections.FILE
        for best in (*stores, *others, *self.links.glob("*.json")):
            if best.exists() and not (copy := backup / best.relative_to(self.folder)).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(best, copy)
        keep_newest(backup.parent, _BACKUP, _GIVEN_UP_KEPT)
        return backup if backup.exists() else None
