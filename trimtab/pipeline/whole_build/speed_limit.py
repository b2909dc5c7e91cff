"""Hold what is to be published, and what has been, to the limit on slowdown."""

import contextlib
import dataclasses

from trimtab.build.link import Hung, Rejected
from trimtab.collect.built import BuiltInTree
from trimtab.collect.slowdown import Slowdown
from trimtab.collect.stopwatch import TO_PUBLISH, Stopwatch
from trimtab.errors import UserError


@dataclasses.dataclass
class SpeedLimit:
    stopwatch: Stopwatch
    percent: float
    benchmark: str
    """A digest of the command."""
    has_held: bool
    """Whether the published result was shown to be within this limit, or a tighter one, on this benchmark."""
    measured: dict[BuiltInTree, Slowdown] = dataclasses.field(default_factory=dict)
    _causes: dict[BuiltInTree, str | None] = dataclasses.field(default_factory=dict)

    def why_too_slow(self, built: BuiltInTree, *, is_published: bool = False) -> str | None:
        """The runs that steered a search to it do not count, since it was chosen for doing well in them."""
        if built not in self._causes:
            self._causes[built] = self._judge(built, is_published)
        return self._causes[built]

    def _time(self, built: BuiltInTree) -> Slowdown:
        """One failure of the benchmark is held against no build."""
        with contextlib.suppress(Rejected):
            return self.stopwatch.time(built, self.stopwatch.limit, TO_PUBLISH)
        return self.stopwatch.time(built, self.stopwatch.limit, TO_PUBLISH)

    def _judge(self, built: BuiltInTree, is_published: bool) -> str | None:
        limit = self.stopwatch.limit
        try:
            found = self.measured[built] = self._time(built)
        except Rejected as error:
            if is_published and (self.has_held or not isinstance(error, Hung)):
                raise UserError(
                    f"With the published result, {error}.\nThat result stays. If the command is not at fault, leave the"
                    " result with `trimtab rollback`."
                ) from error
            return str(error)
        if found.is_within(limit) or (is_published and self.has_held and found.estimate <= limit):
            return None
        cause = f"the benchmark costs {found.estimate:.1%} more than with the plain build"
        if found.estimate > limit:
            return f"{cause}, and --max-slowdown is {self.percent:g}"
        return f"{cause}, which {found.pairs} pairs of runs cannot show to be within {self.percent:g}%"
