"""The user's --benchmark command, and what one run of it costs."""

import contextlib
import dataclasses
import math
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from trimtab.build.link import Rejected
from trimtab.build.snapshots import Snapshot, out_of_sight
from trimtab.build.tree import BuildTree
from trimtab.errors import UserError
from trimtab.runtime.builds.journal import Journal

COST, OUTPUT = "{cost}", "{output}"
_FIGURE = re.compile(r"\s*(0[xX][\da-fA-F]+|\+?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*[^\W\d]*\s*")
"""A unit may follow it."""
_MOST_BYTES, _SHOWN, _LEAST_SECONDS = 4096, 40, 1e-6
_MUCH = 2
"""As a factor on a cost, more than noise."""


@dataclasses.dataclass(frozen=True)
class Benchmark:
    command: str
    tree: BuildTree
    programs: Sequence[Path]
    may_flash: bool

    @property
    def writes_its_cost(self) -> bool:
        return COST in self.command

    def cost(self, journal: Journal, files: Snapshot, time_limit: float) -> float:
        """With these files in the tree. Raises Rejected, and UserError if it changes a program."""
        self.tree.put_in_place(files)
        cost, _ = self._run(journal, time_limit)
        self._require_unchanged(files)
        return cost

    def require_use_of(self, journal: Journal, files: Snapshot, time_limit: float) -> None:
        """Raises UserError if it does just as well without them, and so would time a build against itself."""
        self.tree.put_in_place(files)
        with contextlib.suppress(Rejected):
            usual_cost, usually_printed = self._run(journal, time_limit)
            with out_of_sight(files):
                cost, printed = self._run(journal, time_limit)
                is_made_again = any(map(Path.exists, files))
            is_missed = any(printed.count(file.name) > usually_printed.count(file.name) for file in files)
            if not (is_made_again or is_missed) and 1 / _MUCH < cost / usual_cost < _MUCH:
                raise UserError(
                    f"The --benchmark command does not seem to use {self.programs[0].name}: it does as well without"
                    f" it.\nLet it run or flash that very file, as {OUTPUT} names it, and not an installed copy."
                )

    def _run(self, journal: Journal, time_limit: float) -> tuple[float, str]:
        """Its cost, summed over the programs if it has {output}, and what it prints."""
        total, all_printed, cost_file = 0.0, "", self.tree.folder / "cost"
        with_cost = self.command.replace(COST, shlex.quote(str(cost_file)))
        for command in dict.fromkeys(with_cost.replace(OUTPUT, shlex.quote(str(path))) for path in self.programs):
            cost_file.unlink(missing_ok=True)
            seconds, printed = self.tree.benchmark(command, journal, time_limit, may_flash=self.may_flash)
            total += _figure_in(cost_file) if self.writes_its_cost else max(seconds, _LEAST_SECONDS)
            all_printed += printed
        return total, all_printed

    def _require_unchanged(self, files: Snapshot) -> None:
        for program in (path.resolve() for path in self.programs):
            if program in files and not (program.is_file() and program.read_bytes() == files[program].read_bytes()):
                raise UserError(
                    f"The --benchmark command changes or deletes {program.name}, so it does not time what would be"
                    " published.\nLet it only run what --build has made."
                )


def _figure_in(file: Path) -> float:
    if not file.is_file():
        raise Rejected(f"the --benchmark command wrote nothing to {COST}")
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(_MOST_BYTES)
    found = _FIGURE.fullmatch(text)
    figure = 0.0 if not found else float.fromhex(found[1]) if found[1][:2].lower() == "0x" else float(found[1])
    if not 0 < figure < math.inf:
        raise Rejected(
            f"the --benchmark command wrote {text.strip()[:_SHOWN]!r} to {COST},"
            " where it must write one number above 0, such as 18250 or 0.73"
        )
    return figure
