"""Which of a build's compiles are kept from which changes, by all that the launcher has found in a run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from trimtab.build.plain_programs import compiled_objects
from trimtab.build.recorded import Recorded, Shipped
from trimtab.runtime.builds.findings import Findings
from trimtab.runtime.safeguards.kept import NO_FLAGS, Kept, in_force


class KeptFiles:
    def __init__(self, plain: Mapping[Shipped, Findings], lifted: Collection[str]) -> None:
        """`lifted` are the causes that --allow names."""
        self._plain, self._lifted = plain, lifted
        self._reasons = defaultdict[Recorded, dict[str, list[Kept]]](lambda: defaultdict(list))
        """By the command, and then by its source."""
        self.needing_pins: set[Recorded] = set()
        """Those whose placed code is safe only with the launcher's pins."""
        for program, findings in plain.items():
            for one, linked in compiled_objects(program, findings):
                self.needing_pins.update([one] if linked.record.pins_its_placed_code else [])
                self._reasons[one][linked.record.source] += [*linked.reasons, *filter(None, [linked.kept])]

    def learn(self, program: Shipped, kept: Mapping[str, Kept]) -> None:
        """Take in what a candidate's link kept, by source."""
        for one, linked in compiled_objects(program, self._plain[program]):
            self._reasons[one][linked.record.source] += filter(None, [kept.get(linked.record.source)])

    def add(self, one: Recorded, reason: Kept) -> None:
        """For a cause that only a run can see."""
        for reasons in self._reasons[one].values():
            reasons.append(reason)

    def take_back(self, one: Recorded, reason: Kept) -> None:
        """What `add` was given."""
        for reasons in self._reasons[one].values():
            reasons.remove(reason)

    def why(self, one: Recorded, lifted: Collection[str] = ()) -> Kept | None:
        """Of a link that compiles too, the widest reason that any of its sources has."""
        reasons = (reason for own in self._reasons[one].values() for reason in own)
        return in_force(reasons, {*self._lifted, *lifted})

    def gets_no_flags(self, one: Recorded) -> bool:
        """The launcher tells apart the sources of a link that compiles too."""
        kept = None if one.step.is_link else self.why(one)
        return kept is not None and kept.extent >= NO_FLAGS

    def by_source(self) -> Iterator[tuple[str, Kept]]:
        for sources in self._reasons.values():
            found = ((source, in_force(reasons, self._lifted)) for source, reasons in sources.items())
            yield from ((source, kept) for source, kept in found if kept)

    def causes(self) -> set[str]:
        """Those that keep some file from something, or would if no other did."""
        reasons = (reason for sources in self._reasons.values() for own in sources.values() for reason in own)
        return {reason.cause for reason in reasons}.difference(self._lifted)

    def why_own_lto_stays(self, program: Shipped, lifted: Collection[str] = ()) -> Kept | None:
        """Why nothing about the LTO that the build itself has may change, if that is so."""
        return in_force(self._plain[program].freezing, {*self._lifted, *lifted})
