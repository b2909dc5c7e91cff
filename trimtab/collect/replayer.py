"""Build with a candidate outside the user's tree, by replaying the recorded commands on this machine's workers."""

import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pydantic

from trimtab.build.candidates import Candidate
from trimtab.build.link import Rejected
from trimtab.build.plain_programs import PlainProgram
from trimtab.build.recorded import Component, Recorded, RecordedBuild, Shipped
from trimtab.build.replica import Replica, pack_replica, replica_link
from trimtab.collect.budget import Budget, OutOfTime
from trimtab.collect.built import Built, BuiltInTree, Linked
from trimtab.collect.collector import Batch, Collector
from trimtab.collect.progress import Progress
from trimtab.collect.replay_requests import RepeatCompile, RepeatLink, ReplayCompile, ReplayLink
from trimtab.collect.requests import Request
from trimtab.errors import Damaged
from trimtab.runtime.builds.rules import Rule
from trimtab.runtime.files import digest, read_json, write_json
from trimtab.runtime.safeguards.kept import NO_FLAGS

_MOST_REMEMBERED = 2000
_MACHINES_FAULT = re.compile(r"No space left|quota|[Kk]illed|memory|signal|Input/output|temporarily")
_STORED = pydantic.TypeAdapter(dict[str, Linked])


class Replayer:
    def __init__(
        self,
        build: RecordedBuild,
        programs: Mapping[Shipped, PlainProgram],
        plain: BuiltInTree,
        collector: Collector,
        memory: Path,
        limits: str,
    ) -> None:
        """`memory` is the file that has what the last run measured. `limits` tells what programs are held to."""
        self._plain, self._collector, self._memory = plain, collector, memory
        self.links = {program: replica_link(program, own) for program, own in programs.items()}
        self.replicas = {
            component: pack_replica(component, [self.links[one] for one in component.programs], plain.journal, limits)
            for component in build.components
        }
        self.after_the_link = {
            program: plain.programs[program].size - own.sizes.flash for program, own in programs.items()
        }
        """The bytes that the build then adds to each program. That is not replayed, and is taken to stay the same."""
        self._earlier, self._measured = dict[str, Linked](), dict[str, Linked]()
        with contextlib.suppress(Damaged, pydantic.ValidationError):  # it is then measured again
            self._earlier = _STORED.validate_python(read_json(memory)) if memory.exists() else {}

    def _here(self, component: Component) -> Replica:
        return self.replicas[component].changed(directory=self._plain.journal.folder)

    def why_untrusted(self, budget: Budget) -> str | None:
        """None if the plain replay gives the recorded bytes. Raises OutOfTime."""
        unproven = [one for one, replica in self.replicas.items() if replica.identity not in self._earlier]
        if not (cause := self._why_it_differs({one: self._here(one) for one in unproven}, budget)):
            self._remember({replica.identity: Linked() for replica in self.replicas.values()})
        return cause

    def replica_for_trials(
        self, component: Component, budget: Budget, progress: Progress, *, tries_cluster: bool
    ) -> Replica:
        """It travels only if the plain replay gives the recorded bytes on the cluster too."""
        with contextlib.suppress(OutOfTime):
            if tries_cluster and (cause := self._why_it_differs({component: self.replicas[component]}, budget)):
                progress.note(f"The trials of {component.name} stay off the cluster, as {cause}.")
            elif tries_cluster:
                return self.replicas[component]
        return self._here(component)

    def _why_it_differs(self, replicas: Mapping[Component, Replica], budget: Budget) -> str | None:
        """A file that is kept in any case is never compiled again, so it is left out."""
        requests: dict[Request[bool], str] = {}
        for component, replica in replicas.items():
            for link in (self.links[program] for program in component.programs):
                requests[RepeatLink(replica, link=link)] = link.output
                compiles = (one for one in link.compiles if all(why.extent < NO_FLAGS for why in one.linked.reasons))
                requests |= {RepeatCompile(replica, compile=one): one.linked.record.source for one in compiles}
        once_each = list({(path, type(request)): request for request, path in requests.items()}.values())
        batch = self._collect("plain replay", once_each, budget)
        causes = [f"{Path(requests[one]).name} fails there: {fault}" for one, fault in batch.faults.items()]
        causes += [
            f"{Path(requests[one]).name} comes out differently there"
            for one, is_same in batch.answers.items()
            if not is_same
        ]
        return min(causes, default=None)

    def build(
        self, rules: Mapping[Recorded, Rule], candidate: Candidate, budget: Budget, *, keeps_links: bool = False
    ) -> Built:
        """Raises OutOfTime, and Rejected for an outage. With `keeps_links`, the LTO links are made in any case."""
        started, programs, links = budget.clock(), dict(self._plain.programs), dict[Shipped, ReplayLink]()
        keys = dict[Shipped, str]()
        for component, program in ((one, program) for one in self.replicas for program in one.programs):
            own_rules = {one.step.output: rules[one] for one in (*program.compiles, program.link)}
            keys[program] = key = digest(self.replicas[component].identity, repr([*own_rules.values(), candidate]))
            is_kept = keeps_links and rules[program.link].lto
            if (known := self._measured.get(key) or self._earlier.get(key)) and not is_kept:
                programs[program] = known
            elif rules[program.link].changes_something:
                replica = self._plain.journal.folder.with_name(f"{key}.tar") if is_kept else None
                links[program] = ReplayLink(
                    self._here(component),
                    link=self.links[program],
                    rules=own_rules,
                    candidate=candidate,
                    link_replica=replica,
                )
        programs |= self._replay(links, budget)
        self._remember({keys[one]: own for one, own in programs.items() if own is not self._plain.programs[one]})
        kept = {one: link.link_replica for one, link in links.items() if link.link_replica and programs[one].is_sound}
        return Built(programs, budget.clock() - started if links else 0.0, kept)

    def _replay(self, links: Mapping[Shipped, ReplayLink], budget: Budget) -> dict[Shipped, Linked]:
        compiles = {
            (one.made_by, one.linked.record.source): ReplayCompile(
                link.unit, compile=one, flags=link.rules[one.made_by].flags, candidate=link.candidate
            )
            for link in links.values()
            for one in link.link.compiles
        }
        longest_first = sorted(compiles.values(), key=lambda request: -request.compile.linked.size)
        self._collect("compiles", longest_first, budget)
        batch = self._collect("links", list(links.values()), budget)
        for fault in batch.faults.values():
            raise Rejected(f"it cannot be measured: {fault}")
        return {
            program: dataclasses.replace(linked, size=linked.size + self.after_the_link[program], functions={})
            for program, linked in ((program, batch.answers[request]) for program, request in links.items())
        }

    def _collect(self, name: str, requests: Sequence[Request[Any]], budget: Budget) -> Batch[Any]:
        batch = self._collector.collect_trials(name, requests, budget)
        if batch.cut:
            raise OutOfTime
        return batch

    def _remember(self, measured: Mapping[str, Linked]) -> None:
        self._measured |= {key: one for key, one in measured.items() if not _MACHINES_FAULT.search(str(one.violation))}
        older = [pair for pair in self._earlier.items() if pair[0] not in self._measured]
        newest = [*older, *self._measured.items()][-_MOST_REMEMBERED:]
        write_json(self._memory, {key: dataclasses.asdict(linked) for key, linked in newest})
