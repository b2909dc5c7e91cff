"""Read a published result: how the launcher is to compile each source."""

import dataclasses
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab.collect.advisors import Advisor, Default, Greedy, Replay, Trajectory
from trimtab.files import digest, read_json, read_versioned

if TYPE_CHECKING:
    from trimtab.policy.policy import Policy

FORMAT = 1
WORKSPACE_FILE = "workspace.json"
CURRENT = Path("published", "current")
MANIFEST, POLICY = "manifest.json", "policy.npz"


def trajectory_file(source: str) -> str:
    """Trajectories are filed by base name, so that a compile reads one small file, wherever the checkout is."""
    return f"trajectories/{digest(Path(source).name)}.json"


def _common_tail(one: str, other: str) -> int:
    pairs = zip(reversed(one.split("/")), reversed(other.split("/")), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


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
        published.facts()
        return published

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def policy(self) -> Path | None:
        return self.folder / POLICY if (self.folder / POLICY).exists() else None

    def facts(self) -> dict[str, Any]:
        return read_versioned(self.folder / MANIFEST, FORMAT)

    def labels(self) -> dict[str, str]:
        """The label of each module's compile, by module key."""
        return dict(read_json(self.folder / "modules.json"))

    def advisor(
        self, source: str, output: str, flags: tuple[str, ...], compiler: str, policy: "Policy | None" = None
    ) -> Advisor | None:
        """How to answer for a source, or None to compile it plainly. `compiler` is the compiler's identity."""

        def likeness(entry: dict[str, Any]) -> tuple[int, int, bool]:
            same_flags = tuple(entry["flags"]) == flags
            return _common_tail(source, entry["source"]), _common_tail(output, entry["output"]), same_flags

        path = self.folder / trajectory_file(source)
        entries = [entry for entry in read_json(path) if entry["compiler"] == compiler] if path.exists() else []
        entries.sort(key=likeness, reverse=True)
        if entries and entries[0]["actions"] is None:
            return None
        known = [Trajectory(entry["actions"], entry["checksums"]) for entry in entries if entry["actions"]]
        fallback = policy or self.policy
        return Replay(known, Greedy(fallback) if fallback else Default())
