"""The journal of a build that a run starts: a file for each compile and link, written by the launcher."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Sequence
from pathlib import Path

from trimtab.runtime.builds.regions import Region
from trimtab.runtime.environment import JOURNAL
from trimtab.runtime.files import read_json, write_json


@dataclasses.dataclass(frozen=True)
class Outcome:
    left_alone: str | None = None
    """Why the command did not follow its rule."""
    has_failed: bool = False
    """Whether that is because it failed when it did."""


@dataclasses.dataclass(frozen=True)
class Step:
    argv: Sequence[str]
    """The build's own, from the compiler on, with its response files expanded."""
    directory: str
    output: str
    is_link: bool
    is_changed: bool
    """Whether its output may differ from the plain build's."""
    digest: str | None = None
    """Of its output. None until it has succeeded."""
    objects: Sequence[str] = ()
    """The digests of the objects that a link was offered, in archives or not."""
    archives: Sequence[str] = ()
    """Those of a link's archives that this build made."""
    placed: Sequence[str] = ()
    """The sections of the user's naming in a compile's object."""
    replica: str | None = None
    """A tar file with all that lld read."""
    left_alone: str | None = None
    has_failed: bool = False
    regions: Sequence[Region] = ()
    """Those of a link's script. If one overflows, the user's own link fails, and the output is only for measuring."""


@dataclasses.dataclass(frozen=True)
class Journal:
    folder: Path
    """Those of one run lie side by side."""

    @classmethod
    def current(cls) -> Journal | None:
        return cls(Path(os.environ[JOURNAL])) if os.environ.get(JOURNAL) else None

    @property
    def result(self) -> Path:
        """The candidate that the launcher is to apply, in the place of any workspace."""
        return self.folder / "result"

    @property
    def object_cache(self) -> Path:
        return self.folder.parent / "objects"

    def new_entry(self) -> Path:
        return self.folder / f"{time.time_ns()}-{os.getpid()}.json"

    @staticmethod
    def write(entry: Path, step: Step) -> None:
        write_json(entry, dataclasses.asdict(step))

    def steps(self) -> list[Step]:
        """In the order in which they began."""
        entries = map(read_json, sorted(self.folder.glob("[0-9]*.json")))
        return [Step(**entry | {"regions": [Region(*row) for row in entry["regions"]]}) for entry in entries]
