"""Apply the rules on flags to units, each by its own compiler and command."""

from collections.abc import Collection

from trimtab.build.units import Unit
from trimtab.runtime.commands.names import without_taken
from trimtab.runtime.safeguards.flags import FlagRules, Flags, Vetted
from trimtab.runtime.safeguards.protections import Protections


class Vetter:
    def __init__(self, allowed: Collection[str]) -> None:
        self._allowed = allowed
        self._rules: dict[tuple[str, Protections], FlagRules] = {}
        self._vetted: dict[tuple[FlagRules, Flags], Vetted] = {}

    def rules(self, unit: Unit) -> FlagRules:
        kind = unit.compiler.identity, unit.query.protections
        if kind not in self._rules:
            self._rules[kind] = FlagRules(unit.compiler, unit.query.protections, self._allowed)
        return self._rules[kind]

    def vet(self, unit: Unit, flags: Flags) -> Vetted:
        """What the unit may be given of these flags."""
        asked = self.rules(unit), flags
        if asked not in self._vetted:
            self._vetted[asked] = self.rules(unit).vet(flags)
        vetted = self._vetted[asked]
        return Vetted(without_taken(vetted.flags, unit.query.flags), vetted.dropped)

    def for_trial(self, unit: Unit, flags: Flags) -> Flags:
        """Close to `vet`, and with no compile of its own."""
        return without_taken(self.rules(unit).with_safe_level(flags), unit.query.flags)
