"""Where a unit's searches stand: in the workspace, and in the result that is published."""

import contextlib
import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pydantic

from trimtab.build.recorded import Component, RecordedBuild, Shipped
from trimtab.errors import Damaged
from trimtab.pipeline.loop import Loop
from trimtab.pipeline.turns import Store
from trimtab.runtime.advice import EVERY_FILE, THE_LINK, Advice
from trimtab.runtime.builds.rules import Rule, without_version
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.files import digest, read_json, write_json
from trimtab.runtime.questions import inlining

_SKIPS_A_PASS = re.compile(r"-fdisable-([^=]+)=(.*)")


class _Stored(pydantic.BaseModel):
    sites: dict[int, int] | None = None
    generation: CodeGeneration = CodeGeneration()
    flags: dict[str, tuple[str, ...]] = {}
    skipped_passes: dict[str, tuple[str, ...]] = {}
    """Where the files of release 0cd7d58 have GCC's."""


class StoredAdvice(Store):
    def __init__(self, folder: Path, unit: Shipped | Component) -> None:
        self._unit, self._stem = unit, f"{folder / digest(unit.name)}{'.gcc' if isinstance(unit, Component) else ''}"

    def save(self, loop: Loop) -> None:
        advice = loop.found
        generation = dataclasses.asdict(advice.generation)
        write_json(
            Path(f"{self._stem}.json"),
            {"sites": advice.sites, "generation": generation, "flags": advice.flags_by_source},
        )

    def memory_file(self, search: str) -> Path:
        return Path(f"{self._stem}.npz" if search == inlining.NAME else f"{self._stem}.{search}")

    def earlier(self, published: Sequence[Rule], build: RecordedBuild) -> Iterator[Advice]:
        """The newest first. The published advice makes up for a file that is damaged or lost."""
        if (path := Path(f"{self._stem}.json")).exists():
            with contextlib.suppress(Damaged, pydantic.ValidationError):
                stored = _Stored.model_validate(read_json(path))
                generation = stored.generation or CodeGeneration(skipped_passes=stored.skipped_passes)
                yield Advice(sites=stored.sites or {}, generation=generation, flags_by_source=stored.flags)
        if isinstance(self._unit, Component):
            yield from _in_gccs_flags(self._unit, published, build)
            return
        name = without_version(self._unit.path.name)
        namesakes = (rule for rule in published if without_version(Path(rule.output).name) == name)
        yield from (rule.lto.advice for rule in namesakes if rule.lto and rule.lto.sites is not None)


def _in_gccs_flags(component: Component, published: Sequence[Rule], build: RecordedBuild) -> Iterator[Advice]:
    """The link options' flags are among them, but no search's space has those."""
    commands = (*component.compiles, *(program.link for program in component.programs))
    outputs = {build.relative(one.step.output) for one in commands}
    rules = [rule for rule in published if rule.output in outputs]
    having, skipped = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for rule in rules:
        for flag in (*rule.flags, *rule.link_flags, *rule.plugin_flags):
            if found := _SKIPS_A_PASS.fullmatch(flag):
                skipped[found[1]].update(found[2].split(","))
            else:
                having[flag].add(rule.source or THE_LINK)
    advised = {rule.source or THE_LINK for rule in rules if rule.flags}
    flags = {flag: EVERY_FILE if advised and own >= advised else tuple(sorted(own)) for flag, own in having.items()}
    if rules:
        generation = CodeGeneration(skipped_passes={name: tuple(sorted(own)) for name, own in skipped.items()})
        yield Advice(generation=generation, flags_by_source=flags)
