"""What became of the published result, and how that is told."""

import dataclasses
from typing import Literal

from trimtab.runtime.published import Published
from trimtab.workspace.results import rollback_command


@dataclasses.dataclass(frozen=True)
class Publication:
    outcome: Literal["published", "kept", "withdrawn", "none"]
    is_new: bool = False
    """Whether a result that gains was published, which it may have been in the place of a withdrawn one."""
    withdrawal: str | None = None


def way_back_to(result: Published) -> str:
    return f"`{rollback_command(result.folder.parent.parent, result.number)}` brings it back."


def unchecked_replaces(result: Published) -> str:
    return f"An unchecked result takes the place of a checked one. {way_back_to(result)}"
