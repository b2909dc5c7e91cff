"""Which link options suit a component, and which of them the user lets us use."""

import dataclasses
from collections.abc import Collection, Mapping

from trimtab.build import link_options as known
from trimtab.build.changes import Change, Layer
from trimtab.build.link_options import OPTIONS, Options
from trimtab.build.recorded import Component, Shipped
from trimtab.build.rule_maker import available_lld
from trimtab.runtime.commands.links import is_bare_linker
from trimtab.runtime.safeguards.changes import ChangeKind, entry_of
from trimtab.settings.choices import Group

_X86 = ("EM_386", "EM_X86_64")
_WITH_ONE_LEVEL_FOR_SIZE = ("arm", "aarch64", "riscv")
"""For these, GCC makes the same of -Oz and -Os."""
_CAN_DROP_CODE = (Group.LTO, Group.SECTIONS)
_NEEDS_A_LOADER = (known.RELOCATIONS, known.NO_PIE)


@dataclasses.dataclass(frozen=True)
class Permissions:
    allowed: frozenset[str]
    denied: frozenset[str]
    has_check: bool
    images: frozenset[Shipped] = frozenset()
    """The programs that a linker script lays out."""
    unmet: Mapping[Shipped, Mapping[str, str]] = dataclasses.field(default_factory=dict)
    """Why each condition of the table of changes that does not hold for a program does not."""
    rejected: Collection[Change] = ()
    staged: Collection[Shipped] = ()
    """The images that are linked again with tables made from an earlier link."""

    def is_rejected(self, name: str, component: Component) -> bool:
        return Change(Layer.LINK_OPTION, name, component.name) in self.rejected

    def why_barred(self, name: str, component: Component) -> str | None:
        """Why an option would make a wrong program of this one. No --allow lifts that."""
        option = OPTIONS[name]
        entries = [entry_of(ChangeKind.FLAG, flag) for flag in (*option.compile_flags, *option.driver_flags)]
        entries += [entry_of(ChangeKind.LINKER_WORD, word) for word in option.linker_flags]
        conditions = [entry.condition for entry in entries if entry and entry.condition]
        reasons = (self.unmet.get(program, {}).get(one) for program in component.programs for one in conditions)
        return next(filter(None, reasons), None)

    def has_image(self, component: Component) -> bool:
        return not self.images.isdisjoint(component.programs)

    def suits(self, name: str, component: Component, machine: str) -> bool:
        if name in _NEEDS_A_LOADER and self.has_image(component):
            return False
        if name == known.FRAME_POINTER:
            return machine in _X86
        if name == known.SAVE_RESTORE:
            return machine == "EM_RISCV" and self.has_image(component)
        if name == known.NANO:
            return has_drivers_lto(component) and not any(
                is_bare_linker(one.link.command) for one in component.programs
            )
        if name == known.NO_PIE:
            return not any(program.link.command.last(OPTIONS[name].unless) for program in component.programs)
        return not (name in known.NEED_LLD and (has_drivers_lto(component) or lacks_lld(component)))

    def why_not(self, name: str, component: Component) -> str | None:
        """What an option would give up that the user has not agreed to. None if it may be used."""
        option = OPTIONS[name]
        if option.group in self.denied:
            return "--deny turns it off."
        if self.is_rejected(name, component):
            return "It was rejected."
        if barred := self.why_barred(name, component):
            return barred
        if option.group in self.allowed or name == known.NO_LTO:
            return None
        if self.has_image(component) and option.group == Group.LLD:
            return "Another linker may read your linker script otherwise, and move what only the hardware uses."
        if option.group == Group.LTO and any(program in self.staged for program in component.programs):
            return "The image is linked in stages, and a table made in between may hold addresses that LTO moves."
        if not self.has_check and option.group in _CAN_DROP_CODE:
            return "It may drop code that nothing seems to refer to, and there is no --check to notice."
        return option.gives_up or None

    def within(self, options: Options, component: Component) -> Options:
        kept = frozenset(name for name in options if not self.why_not(name, component))
        return without_unusable_lto(kept, component)


def has_drivers_lto(component: Component) -> bool:
    return any(one.compiler.toolchain.lto_is_the_drivers for one in component.compiles)


def lacks_lld(component: Component) -> bool:
    return not has_drivers_lto(component) and not all(available_lld(program.link) for program in component.programs)


def without_unusable_lto(options: Options, component: Component) -> Options:
    """Clang's LTO is switched on only for lld, and GCC's only for its driver or for GNU's linkers."""
    links = [program.link for program in component.programs]
    if has_drivers_lto(component):
        is_usable = all(one.can_run_gccs_lto for one in (*links, *component.compiles))
    else:
        has_lld = all("LLD" in link.compiler.version or link.command.last(r"-.*ld.*=.*lld.*") for link in links)
        is_usable = not lacks_lld(component) and (has_lld or known.LLD in options)
    return options if is_usable else options - {known.FULL_LTO, known.THIN_LTO}


def stock_choices(component: Component) -> list[Options]:
    """What a user could set in two minutes, the likeliest winner first. The smallest of them is the stock best."""
    if has_drivers_lto(component):
        has_oz = not all(one.compiler.triple.startswith(_WITH_ONE_LEVEL_FOR_SIZE) for one in component.compiles)
        levels = (known.OZ, known.OS) if has_oz else (known.OS,)
        pairs = [(level, lto) for lto in (known.FULL_LTO, known.NO_LTO) for level in levels]
        choices = [frozenset({known.SECTIONS, *pair}) for pair in pairs]
    else:
        with_lld = () if lacks_lld(component) else (known.LLD, known.FOLDING, known.STRINGS)
        kinds = known.FULL_LTO, known.NO_LTO, known.THIN_LTO
        choices = [frozenset({known.OZ, known.SECTIONS, *with_lld, kind}) for kind in kinds]
    return [without_unusable_lto(options, component) for options in choices]
