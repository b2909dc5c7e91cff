"""Go back to an earlier published result."""

from trimtab.collect.functions import Function
from trimtab.errors import UserError
from trimtab.files import read_json
from trimtab.problems.inlining import IDENTIFIER
from trimtab.results.allocations import Allocations
from trimtab.results.best import BestTrajectories
from trimtab.results.current import NUMBERED, make_current
from trimtab.results.published import CURRENT, Published
from trimtab.results.workspace import Workspace


def roll_back(workspace: Workspace, number: int | None) -> Published:
    """Make result `number` current, or else the one before the current one.

    The best trajectories go back with it. Otherwise the next run would publish the later result again.
    """
    workspace.require_existing()
    with workspace.opened():
        kept = {int(path.name): path for path in (workspace.folder / CURRENT).parent.glob(NUMBERED)}
        current = Published.current(workspace.folder)
        if number is None:
            number = max((n for n in kept if not current or n < current.number), default=None)
        if number is None or number not in kept:
            listed = ", ".join(map(str, sorted(kept))) or "none"
            raise UserError(f"There is no such result to go back to. The workspace keeps these: {listed}.")
        workspace.accept()
        store, allocations = BestTrajectories(), Allocations(workspace)
        allocations.keep_only([])
        for entry in (entry for path in kept[number].glob("trajectories/*.json") for entry in read_json(path)):
            if entry["actions"]:
                store.update(entry["module"], IDENTIFIER, entry["cost"], entry["actions"])
            functions = entry.get("functions", {})
            allocations.replace(entry["module"], {name: Function.from_json(f) for name, f in functions.items()})
        allocations.save(csv=True)
        workspace.state.allocated.clear()
        workspace.save_state()
        store.save(workspace.best)
        store.write_csv(workspace.best.with_suffix(".csv"))
        make_current(kept[number])
        return Published(kept[number])
