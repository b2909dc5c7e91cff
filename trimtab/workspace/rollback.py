"""Go back to an earlier published result."""

import math
import shutil
from typing import NamedTuple

from trimtab.errors import UserError
from trimtab.results.best import BestTrajectories, sink_csv
from trimtab.runtime.published import CURRENT, MAX_SLOWDOWN, NUMBERED, POLICY_FILES, Published
from trimtab.runtime.questions import inlining
from trimtab.workspace.current import make_current, withdraw
from trimtab.workspace.folder import Workspace
from trimtab.workspace.problem_files import PASSES_FILE, ProblemFiles
from trimtab.workspace.results import verify_result


class RolledBack(NamedTuple):
    result: Published | None
    """None if a damaged result had no sound one before it, so that the launcher now compiles plainly."""
    damage: str | None
    """What was wrong with the result that was in use."""


def _damage(result: Published) -> str | None:
    try:
        verify_result(result)
    except UserError as error:
        return str(error)
    return None


def roll_back(workspace: Workspace, number: int | None) -> RolledBack:
    """Make result `number` current, or else the last sound one before the current one.

    The best trajectories go back with it, or the next run would publish the later result again. After damage,
    that is just what is wanted, so they stay.
    """
    workspace.require_existing()
    with workspace.opened():
        kept = {int(path.name): Published(path) for path in (workspace.folder / CURRENT.parent).glob(NUMBERED)}
        current = Published.current(workspace.folder)
        damage = _damage(current) if current else None
        if number is None:
            earlier = (n for n in sorted(kept, reverse=True) if not current or n < current.number)
            number = next((n for n in earlier if not _damage(kept[n])), None)
            if number is None and damage:
                workspace.accept()
                withdraw(workspace.folder)
                return RolledBack(None, damage)
        if number is None or number not in kept:
            listed = ", ".join(map(str, sorted(kept))) or "none"
            raise UserError(f"There is no such result to go back to. The workspace keeps these: {listed}.")
        if wrong := _damage(kept[number]):
            raise UserError(f"{wrong} Name another result.")
        workspace.accept()
        workspace.take_in_nested_modules()
        if not damage:
            workspace.back_up_best_trajectories()
            shutil.rmtree(workspace.links, ignore_errors=True)
            (workspace.folder / PASSES_FILE).unlink(missing_ok=True)
            _take_trajectories(workspace, kept[number])
        make_current(kept[number].folder)
        return RolledBack(kept[number], damage)


def _take_trajectories(workspace: Workspace, result: Published) -> None:
    stores = {problem: BestTrajectories() for problem in POLICY_FILES}
    for entry in result.entries():
        if entry["actions"]:
            stores[inlining.NAME].update(entry["module"], inlining.IDENTIFIER, entry["cost"], entry["actions"])
        for name, function in entry.get("functions", {}).items():
            for problem, trajectory in function["trajectories"].items():
                stores[problem].update(entry["module"], name, function["size"], trajectory["actions"])
    for problem, store in stores.items():
        path = ProblemFiles(workspace.folder, problem).best
        if len(store) or path.exists():
            store.save(path)
            sink_csv(path)


def lacks_the_limit(result: Published) -> bool:
    """Whether a later result had a tighter limit on slowdown."""
    later = (Published(path) for path in result.folder.parent.glob(NUMBERED) if int(path.name) > result.number)
    limits = [one.facts.get(MAX_SLOWDOWN, math.inf) for one in later if not _damage(one)]
    return bool(min(limits, default=math.inf) < result.facts.get(MAX_SLOWDOWN, math.inf))
