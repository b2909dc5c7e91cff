"""The whole program: one chosen compile of each module, and the choice between competing compiles."""

from collections.abc import Mapping

from trimtab.collect.job import Result
from trimtab.search.cost import Image, Linkage

Selection = Mapping[str, Result]
"""A compile of each module, by name, in link order."""

_SWEEPS = 3
_HALVINGS = 4


class Program:
    def __init__(self, chosen: Selection, linkage: Linkage) -> None:
        self.chosen, self.linkage = dict(chosen), linkage
        self.image = self.link(chosen)

    def link(self, selection: Selection) -> Image:
        return Image([result.graph for result in selection.values()], self.linkage)

    def with_(self, results: Selection) -> dict[str, Result]:
        return {**self.chosen, **results}

    def replace(self, results: Selection) -> None:
        self.chosen = self.with_(results)
        self.image = self.link(self.chosen)

    def offer(self, candidates: Selection) -> int:
        """Take whichever candidates make the program smaller, and return the bytes saved.

        A template goes away only when every user has inlined it, so candidates may win together that
        each lose alone. The search for a combination therefore starts from both ends: none and all.
        """
        before = self.image.size
        if candidates:
            everything = self.with_(candidates)
            from_none = self._descend(self.chosen, self.image, candidates)
            from_all = self._descend(everything, self.link(everything), {n: self.chosen[n] for n in candidates})
            self.chosen, self.image = min(from_none, from_all, key=lambda found: found[1].size)
        return before - self.image.size

    def _descend(
        self, selection: dict[str, Result], image: Image, others: Selection
    ) -> tuple[dict[str, Result], Image]:
        for _ in range(_SWEEPS):
            gains = {
                name: image.marginal(selection[name].graph) - image.marginal(other.graph)
                for name, other in others.items()
                if other is not selection[name]
            }
            promising = sorted((name for name, gain in gains.items() if gain > 0), key=lambda name: -gains[name])
            for halving in range(_HALVINGS):
                swaps = promising[: len(promising) >> halving]
                trial = selection | {name: others[name] for name in swaps}
                if swaps and (linked := self.link(trial)).size < image.size:
                    selection, image = trial, linked
                    break
            else:
                break
        return selection, image
