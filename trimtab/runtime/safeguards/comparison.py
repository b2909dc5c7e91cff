"""All that a smaller version of a linked file is compared with the plain one on, apart from its RAM and its stack."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from trimtab.runtime.commands.command import Command
from trimtab.runtime.linked_file import LinkedFile
from trimtab.runtime.safeguards.behaviour import Behaviour
from trimtab.runtime.safeguards.images import Calls, ImageGuarantees, Loss
from trimtab.runtime.safeguards.kept import BEHAVIOUR, PLACEMENT
from trimtab.runtime.safeguards.programs import ProgramGuarantees

_EXPORTS_ALL = r"-shared|-rdynamic|.*(-export-dynamic|,-E\b).*|-Bshareable"


@dataclasses.dataclass(frozen=True)
class Comparison:
    """It holds only data, so that each trial of a search can be held to it."""

    program: ProgramGuarantees
    keeps_exports: bool
    image: ImageGuarantees | None
    behaviour: Behaviour | None
    """None only where a run measures what the usual flags give without regard to it."""

    @classmethod
    def of(
        cls,
        plain: LinkedFile,
        link: Command,
        sections: Collection[str],
        marks: Collection[str],
        placed: Collection[str] | None,
        calls: Calls | None = None,
    ) -> Comparison:
        """`placed` is None unless a linker script lays it out. Only a run can read the `calls` from the code."""
        return cls(
            ProgramGuarantees.of(plain.elf.data, sections),
            bool(link.last(_EXPORTS_ALL)),
            None if placed is None else ImageGuarantees.of(plain, calls, placed),
            Behaviour.of(plain, marks),
        )

    def without_regard_to(self, causes: Collection[str]) -> Comparison:
        """Only to measure what the usual flags give by hand. Pins then keep an image's tables."""
        lesser = dataclasses.replace(self, behaviour=None) if BEHAVIOUR in causes else self
        if PLACEMENT not in causes:
            return lesser
        image = self.image and dataclasses.replace(self.image, vectors={}, placed={}, variables=(), code_sections={})
        return dataclasses.replace(lesser, image=image, program=dataclasses.replace(self.program, sections={}))

    def loss_in(self, linked: LinkedFile, calls: Calls | None = None) -> Loss | None:
        """What no option lets go."""
        in_image = self.image.loss_in(linked, calls) if self.image else None
        if loss := in_image or (self.behaviour.loss_in(linked) if self.behaviour else None):
            return loss
        reason = self.program.breach_by(linked.elf.data, keeps_exports=self.keeps_exports)
        return Loss(reason) if reason else None
