"""What is published when a run begins, and how it bears on the run's own objects."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

from trimtab.collect.compiled import PLAIN
from trimtab.results.best import name_in
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import Published
from trimtab.settings.choices import FOR_ONE_RUN
from trimtab.workspace.results import Selection, selections_of


@dataclasses.dataclass(frozen=True)
class Earlier:
    result: Published | None = None
    policies: Mapping[str, Policy] = dataclasses.field(default_factory=dict)
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """By key."""
    own: Sequence[Selection] = ()
    """The selections that this run takes the place of."""
    others: Sequence[Selection] = ()
    """Those with a module that this run's --objects leaves out. They stay published."""

    @classmethod
    def of(cls, result: Published | None, left_out: Collection[str] = ()) -> "Earlier":
        if not result:
            return cls()
        selections = selections_of(result)
        return cls(
            result,
            {problem: Policy.load(path) for problem, path in result.policies.items()},
            result.labels(),
            own=[selection for selection in selections if selection.names.isdisjoint(left_out)],
            others=[selection for selection in selections if not selection.names.isdisjoint(left_out)],
        )

    @property
    def advised_names(self) -> set[str]:
        return {name_in(key) for key, label in self.labels.items() if label != PLAIN}

    @property
    def has_own_advice(self) -> bool:
        return any(self.labels.get(key, PLAIN) != PLAIN for selection in self.own for key in selection.modules)

    @property
    def shared_keys(self) -> set[str]:
        """The modules that another linked program has. Other advice for them would change it unchecked."""
        return {key for selection in self.others if selection.is_linked for key in selection.modules}

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(self.result.facts.get("flags", ())) if self.result else ()

    @property
    def allowed(self) -> set[str]:
        """The groups that --allow named, and that carry on."""
        return self.result.allowed - FOR_ONE_RUN if self.result else set()
