"""Every measured set of flags, appended as it comes, so that a killed search loses only the batch in flight."""

import contextlib
import json
import math
from pathlib import Path
from typing import NamedTuple

Flags = tuple[str, ...]
_KEPT = 20_000


class Outcome(NamedTuple):
    size: float
    """By the objective. Infinite if a compile failed or ran out of time."""
    objects: tuple[str, ...] = ()
    """A digest of each module's output."""
    sizes: tuple[int, ...] = ()

    @property
    def failed(self) -> bool:
        return math.isinf(self.size)


class FlagJournal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.exact: dict[Flags, Outcome] = {}
        self.estimated: dict[Flags, Outcome] = {}
        """Those for which some modules were taken to be unchanged."""
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = path.read_text(errors="replace").splitlines() if path.exists() else []
        for line in lines[-_KEPT:]:
            with contextlib.suppress(ValueError, TypeError):  # a line that a kill cut short
                flags, is_exact, size, objects, sizes = json.loads(line)
                outcome = Outcome(float("inf") if size is None else size, tuple(objects), tuple(sizes))
                (self.exact if is_exact else self.estimated)[tuple(flags)] = outcome
        if len(lines) > 2 * _KEPT:
            path.write_text("\n".join(lines[-_KEPT:]))

    def forget_failure(self, flags: Flags) -> None:
        if flags in self.exact and self.exact[flags].failed:
            del self.exact[flags]

    def add(self, flags: Flags, outcome: Outcome, *, is_exact: bool, lasts: bool = True) -> None:
        """An outcome that may be the machine's doing does not last beyond this run."""
        (self.exact if is_exact else self.estimated)[flags] = outcome
        line = json.dumps([flags, is_exact, None if outcome.failed else outcome.size, outcome.objects, outcome.sizes])
        if lasts:
            with self._path.open("a") as stream:
                stream.write(f"\n{line}")
