"""The best trajectories of a build's programs."""

from collections.abc import Mapping

from trimtab.build.changes import MODULES, Layer
from trimtab.build.recipe import Recipe
from trimtab.build.recorded import Component, Shipped
from trimtab.collect.trial import LINK
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.whole_build.start import Start
from trimtab.results.best import BestTrajectories
from trimtab.runtime.questions.inlining import IDENTIFIER


def best_trajectories(
    start: Start, best: Recipe, size: int, loops: Mapping[Shipped | Component, Loop]
) -> BestTrajectories:
    """A link's answers about its calls are one. Each other change is one of a single step, under its own name."""
    replicas, found = start.replayer.replicas.items(), BestTrajectories()
    keys = {program.name: f"{program.name}@{replica.identity}" for one, replica in replicas for program in one.programs}
    for unit, loop in loops.items():
        if loop.traced:
            found.update(keys[unit.name], IDENTIFIER, size, loop.traced.parts[LINK].episode.actions.tolist())
    for change in best.changes():
        if change.layer in (Layer.LINK_OPTION, Layer.FLAG, Layer.TWEAK, Layer.OUTLINING) and change.program != MODULES:
            found.update(keys[change.program], f"{change.layer} {change.text}".strip(), size, [1])
    return found
