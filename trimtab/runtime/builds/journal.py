"""The journal of a build that a run starts: a file for each compile and link, written by the launcher."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from trimtab.runtime.builds.findings import Findings
from trimtab.runtime.builds.regions import Region
from trimtab.runtime.environment import JOURNAL
from trimtab.runtime.files import digest, write_atomically, write_json


@dataclasses.dataclass(frozen=True)
class Step:
    argv: Sequence[str]
    """The build's own, from the compiler on, with its response files expanded."""
    directory: str
    output: str
    is_link: bool
    digest: str | None = None
    """Of its output. None until it has succeeded, or has lacked only room."""
    seconds: float = 0.0
    objects: Sequence[str] = ()
    """The digests of the objects that a link was offered, in archives or not."""
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The variables that bear on what a toolchain makes."""
    reads: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The digest of each file that a link read, by absolute path. Only the recording has them."""
    replica: str | None = None
    """A tar file with all that lld read."""
    with_symbols: str | None = None
    """A copy of a link's output that has its symbols, even if the build strips it."""
    findings: Findings | None = None
    """Of a link whose objects were surveyed."""
    failure: str | None = None
    """Why the command could not follow its rule, and was run as it is."""
    regions: Sequence[Region] = ()
    """Those of a link's script. If one overflows, the link has failed, and `with_symbols` was made aside."""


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

    @property
    def variants(self) -> Path:
        return self.folder / "variants"

    def new_entry(self) -> Path:
        return self.folder / f"{time.time_ns()}-{os.getpid()}.json"

    @staticmethod
    def write(entry: Path, step: Step) -> None:
        write_json(entry, dataclasses.asdict(step))

    def entries(self) -> list[Path]:
        """In the order in which their commands began."""
        return sorted(self.folder.glob("[0-9]*.json"))

    def capture(self, files: Iterable[Path]) -> dict[str, str]:
        """Keep what they hold now, since the build may change or delete them. Gives their digests, by absolute path."""
        digests = {}
        for file in set(files):
            content = file.read_bytes()
            digests[os.path.normpath(file.absolute())] = name = digest(content)
            if not self.captured(name).exists():
                write_atomically(self.captured(name), content)
        return digests

    def captured(self, name: str) -> Path:
        """The file with this digest. The variants' folder is filed the same way."""
        return self.variants / name
