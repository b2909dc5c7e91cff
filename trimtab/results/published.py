"""Read a published result: how the launcher is to compile each source."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trimtab.collect.advisors import Advisor, Default, Greedy, Refuse, Replay, Trajectory
from trimtab.collect.allocation import Plan, Plans
from trimtab.files import digest, read_json, read_versioned
from trimtab.problems import ALLOCATION, inlining

if TYPE_CHECKING:
    from trimtab.policy.policy import Policy

FORMAT = 1
WORKSPACE_FILE = "workspace.json"
CURRENT = Path("published", "current")
MANIFEST = "manifest.json"
BUNDLE = "trimtab-bundle"
"""The `kind` in the manifest of a result that has been exported."""
POLICY_FILES = {inlining.NAME: "policy.npz"} | {problem: f"{problem}.npz" for problem in ALLOCATION}


def portable(flags: Iterable[str]) -> list[str]:
    """Those that name no path, and so are the same in any checkout."""
    return [flag for flag in flags if "/" not in flag]


def trajectory_file(source: str) -> str:
    """Trajectories are filed by base name, so that a compile reads one small file, wherever the checkout is."""
    return f"trajectories/{digest(Path(source).name)}.json"


def _common_tail(path: str, known: str) -> tuple[int, int]:
    """How many last parts they share. Of known paths that share as many, the shorter is more alike."""
    pairs = zip(reversed(path.split("/")), reversed(known.split("/")), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))), -known.count("/")


class Advice(NamedTuple):
    inlining: Advisor
    allocation: Plans
    instead: Plans
    """The allocation to follow, in a second compile, if the code is not the recorded code."""
    tuning: tuple[str, ...] = ()
    """Flags to add."""


def _recorded(functions: Mapping[str, Any]) -> Plans:
    replays: dict[str, dict[str, Advisor]] = {}
    for name, function in functions.items():
        for problem, trajectory in function["trajectories"].items():
            replays.setdefault(problem, {})[name] = Replay([Trajectory(**trajectory)], Refuse())
    return {problem: Plan(advisors, Refuse()) for problem, advisors in replays.items()}


@dataclasses.dataclass(frozen=True)
class Published:
    folder: Path
    """Never changed once it is published, so a reader sees one whole result."""

    @classmethod
    def current(cls, workspace: Path) -> "Published | None":
        link = workspace / CURRENT
        if not link.exists():
            return None
        published = cls(link.resolve())
        _ = published.facts  # an unknown format is refused here
        return published

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @functools.cached_property
    def policies(self) -> dict[str, Path]:
        """By problem."""
        paths = {problem: self.folder / name for problem, name in POLICY_FILES.items()}
        return {problem: path for problem, path in paths.items() if path.exists()}

    def files(self, source: str) -> list[Path]:
        """All that the advice for a source depends on."""
        paths = self.folder / MANIFEST, self.folder / trajectory_file(source), *self.policies.values()
        return [path for path in paths if path.exists()]

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        return read_versioned(self.folder / MANIFEST, FORMAT)

    def tuning(self, compilers: Iterable[str]) -> tuple[str, ...]:
        """The flags to add, if they were found with a compiler that has one of these identities."""
        return tuple(self.facts["flags"]) if set(compilers) & set(self.facts.get("compilers", ())) else ()

    def is_bundle_of_another(self, compiler: str, source: str) -> bool:
        """Whether this is a bundle that knows the source, but not with the compiler of that identity."""
        path = self.folder / trajectory_file(source)
        is_known = self.facts.get("kind") == BUNDLE and path.exists()
        return is_known and all(entry["compiler"] != compiler for entry in read_json(path))

    def labels(self) -> dict[str, str]:
        """The label of each module's compile, by module key."""
        return dict(read_json(self.folder / "modules.json"))

    def advice(
        self,
        source: str,
        output: str,
        flags: tuple[str, ...],
        compiler: str,
        loaded: "Mapping[str, Policy] | None" = None,
    ) -> Advice | None:
        """How to answer for a source, or None to compile it plainly.

        `compiler` is the compiler's identity. `loaded` stands in for the policies' files.
        """

        def likeness(entry: dict[str, Any]) -> tuple[int, ...]:
            same_flags = portable(entry["flags"]) == portable(flags)
            return *_common_tail(source, entry["source"]), *_common_tail(output, entry["output"]), same_flags

        tuning, path = self.tuning([compiler]), self.folder / trajectory_file(source)
        entries = [entry for entry in read_json(path) if entry["compiler"] == compiler] if path.exists() else []
        entries.sort(key=likeness, reverse=True)
        if entries and entries[0]["actions"] is None:
            return None
        known = [Trajectory(entry["actions"], entry["checksums"]) for entry in entries if entry["actions"]]
        greedy = {problem: Greedy(policy) for problem, policy in (loaded or self.policies).items()}
        replay = Replay(known, greedy.pop(inlining.NAME, Default()))
        by_policy = {problem: Plan({}, advisor) for problem, advisor in greedy.items()}
        allocation = _recorded(entries[0].get("functions", {})) if entries else by_policy
        return Advice(replay, allocation, by_policy, tuning)
