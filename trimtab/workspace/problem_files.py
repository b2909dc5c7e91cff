"""Where a workspace keeps one problem's best trajectories, training data and policies."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trimtab.errors import Damaged
from trimtab.results.best import BestTrajectories
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.questions import inlining

Note = Callable[[str], None]
PASSES_FILE = "passes.json"
"""The tweaks of each module's functions."""


def move_aside(path: Path) -> Path:
    """Take a damaged file or folder out of use, without deleting it."""
    aside = path.with_name(f"{path.name}.damaged")
    shutil.rmtree(aside, ignore_errors=True)
    return path.replace(aside)


def keep_newest(folder: Path, pattern: str, count: int, by: Callable[[Path], Any] = str) -> None:
    """Delete all but the last `count` matches."""
    for path in sorted(folder.glob(pattern), key=by)[:-count]:
        shutil.rmtree(path) if path.is_dir() else path.unlink()


class ProblemFiles:
    def __init__(self, workspace: Path, problem: str = inlining.NAME) -> None:
        self.folder = workspace if problem == inlining.NAME else workspace / problem
        self.best = self.folder / "best.json"
        self.episodes = self.folder / "episodes"
        self.lessons = self.folder / "lessons"
        self.training = self.folder / "training"
        self.checkpoints = self.training / "checkpoints"
        self.first_policy = self.training / "first.npz"
        self.latest_policy = self.training / "latest.npz"
        self.best_policy = self.training / "best.npz"
        """The one that has done best alone."""

    def best_trajectories(self, note: Note) -> BestTrajectories:
        try:
            return BestTrajectories.load(self.best) if self.best.exists() else BestTrajectories()
        except Damaged as damage:
            note(f"{damage} It is now {move_aside(self.best).name}, and the published trajectories take its place.")
            return BestTrajectories()

    def lesson_files(self) -> tuple[Path, ...]:
        return tuple(sorted(self.lessons.glob("*.parquet")))

    def start_from(self, policy: Policy) -> None:
        for path in (self.first_policy, self.latest_policy, self.best_policy):
            policy.save(path)

    def has_policy(self, note: Note) -> bool:
        """If any of the three policies is sound, it first takes the place of those that are damaged or missing."""
        paths, sound = (self.best_policy, self.latest_policy, self.first_policy), dict[Path, Policy]()
        for path in filter(Path.exists, paths):
            try:
                sound[path] = Policy.load(path)
            except Damaged as damage:
                note(f"{damage} It is now {move_aside(path).name}, and training goes on without it.")
        for path in (path for path in paths if sound and path not in sound):
            next(iter(sound.values())).save(path)
        if not sound and self.checkpoints.exists():
            move_aside(self.checkpoints)
        return bool(sound)
