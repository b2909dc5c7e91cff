"""What earlier runs in a workspace bind a later one to: their --keep and --deny, their check and their benchmark."""

from collections.abc import Callable, Collection, Sequence

from trimtab.errors import UserError
from trimtab.runtime.published import MAX_SLOWDOWN, Published
from trimtab.runtime.safeguards.kept import matches
from trimtab.settings.choices import Group
from trimtab.workspace.state import SavedState

_KEEP, _DENY = "keep", "deny"


def all_to_keep(given: Sequence[str], state: SavedState) -> tuple[str, ...]:
    """An empty pattern forgets the earlier ones."""
    earlier = [] if "" in given else state.get(_KEEP, list[str]())
    return tuple(dict.fromkeys(filter(None, (*earlier, *given))))


def all_to_deny(given: Collection[str], allowed: Collection[str], state: SavedState) -> list[str]:
    return sorted({*state.get(_DENY, list[str]()), *given}.difference(allowed))


def require_matches(keep: Sequence[str], sources: Sequence[str], state: SavedState) -> None:
    """A mistyped pattern would keep nothing. One that is remembered may have lost its file since."""
    for pattern in keep:
        if pattern not in state.get(_KEEP, list[str]()) and not any(matches(pattern, source) for source in sources):
            example = f" One of them is {sources[0]}." if sources else " A corpus has none, so give a database."
            raise UserError(f"Bad --keep: {pattern} matches none of the build's sources.{example}")


def remember(state: SavedState, keep: Sequence[str], deny: Sequence[str] | None = None) -> None:
    state.put(**{_KEEP: list(keep)}, **({} if deny is None else {_DENY: list(deny)}))
    state.save()


def holds_back(
    checked: Published | None, check: str | None, allowed: Collection[str], note: Callable[[str], None]
) -> bool:
    """Whether this run must publish nothing. `checked` is the result that it would replace, if that had a check."""
    if check or not checked or Group.UNCHECKED in allowed:
        return False
    note(
        f"Result {checked.number} passed a check and this run has none, so nothing takes its place."
        " Give --check, or --allow unchecked."
    )
    return True


def slowdown_limit(
    given: float | None, allowed: Collection[str], state: SavedState, result: Published | None
) -> float | None:
    """In percent. The last that a run was given holds, whatever has become of that run's result."""
    of_the_result: float | None = result.facts.get(MAX_SLOWDOWN) if result else None
    earlier = None if Group.SLOWDOWN in allowed else state.get(MAX_SLOWDOWN, of_the_result)
    return earlier if given is None else given


def holds_back_for_speed(limit: float | None, benchmark: str | None, note: Callable[[str], None]) -> bool:
    """Whether this run must publish nothing, as it could not hold a result to the workspace's limit."""
    if benchmark or limit is None:
        return False
    note(
        f"This workspace limits slowdown to {limit:g}% and this run times nothing, so it publishes nothing."
        " Give --benchmark, or lift the limit with --allow slowdown."
    )
    return True


def refuse_to_drop_a_checked_result(option: str) -> UserError:
    return UserError(f"{option} would take a checked result out of use. Give --check too, or --allow unchecked.")
