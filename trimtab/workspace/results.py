"""Tell a sound published result from a damaged one, and read which programs it serves."""

import dataclasses
import shlex
from pathlib import Path

from trimtab.errors import Damaged, UserError
from trimtab.results.best import name_in
from trimtab.runtime.builds.rules import read_rules
from trimtab.runtime.inference.policy import Policy
from trimtab.runtime.published import LABELS, Published


@dataclasses.dataclass(frozen=True)
class Selection:
    """The objects of one program, as --objects picked them. A result holds the advice for one or more."""

    modules: tuple[str, ...]
    """Their keys."""
    is_linked: bool
    is_checked: bool

    @property
    def names(self) -> set[str]:
        return set(map(name_in, self.modules))


def selections_of(result: Published) -> list[Selection]:
    if "selections" not in result.facts:  # it has one, and does not say whether that was checked
        return [Selection(tuple(result.labels()), is_linked=(result.folder / "program").exists(), is_checked=False)]
    return [Selection(**stored | {"modules": tuple(stored["modules"])}) for stored in result.facts["selections"]]


def verify_result(result: Published) -> None:
    """Read all that the launcher might. Raises a UserError that names the file."""
    try:
        selections_of(result)
        if result.labels().keys() != {entry["module"] for entry in result.entries()}:
            raise Damaged(f"The trajectories in {result.folder} are not those that its {LABELS} lists.")
        for path in result.policies.values():
            Policy.load(path)
        for name in result.facts["rules"] if result.is_of_build else ():
            read_rules(result.folder / name)
    except (KeyError, TypeError, ValueError) as error:
        raise Damaged(f"{result.folder} is not laid out as a result is ({error!r}).") from error


def rollback_command(workspace: Path | str, number: int | None = None) -> str:
    to = ["--to", str(number)] if number else []
    return shlex.join(["trimtab", "rollback", *to, "--workspace", str(workspace)])


def sound_current(workspace: Path) -> Published | None:
    """The result in use, which is refused if it is damaged."""
    if result := Published.current(workspace):
        try:
            verify_result(result)
        except UserError as error:
            way_out = rollback_command(workspace)
            raise UserError(f"{error}\nTo leave that result, and keep all that was learnt, run: {way_out}") from error
    return result


def refuse_result_of_build(result: Published | None) -> None:
    """A run on a SOURCE sees no link, so it could neither measure such a result nor keep it."""
    if result and result.is_of_build:
        raise UserError(
            f"{result.folder.parent.parent} holds a result of --build, which a run on a SOURCE would lose."
            " Go on with `optimize --build`, or name another workspace."
        )


def was_checked(result: Published) -> bool:
    return bool(result.facts.get("checked")) or any(selection.is_checked for selection in selections_of(result))
