"""What a compile made of each function's register allocation."""

import array
import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from trimtab.collect.episode import OPCODES, Episode
from trimtab.objects.atoms import ObjectGraph
from trimtab.runtime.advisors import Explore, Occurrences, Trajectory
from trimtab.runtime.allocator import Advising
from trimtab.runtime.compile import Probes, Transcript
from trimtab.runtime.inference.encoder import Encoder
from trimtab.runtime.questions.eviction import Eviction
from trimtab.runtime.questions.layout import Action


@dataclasses.dataclass(frozen=True, eq=False)
class Recording:
    """What to bring back about register allocation."""

    plugin: bool = False
    scored: bool = False
    """Whether functions get an allocation score, which is then their cost."""
    problem: str | None = None
    """The problem whose episodes to bring back."""
    encoder: Encoder | None = None
    """Adds its encodings to their features."""
    opcodes: bool = False
    """Whether they hold each candidate's opcodes."""
    to_beat: Mapping[str, float] | None = None
    """If given, only these functions are brought back, and only if they cost less."""

    @property
    def probes(self) -> Probes:
        return Probes(plugin=self.plugin, opcodes=self.opcodes or self.encoder is not None, scores=self.scored)


@dataclasses.dataclass(frozen=True, eq=False)
class Function:
    size: int
    """With its unwind data."""
    score: float | None = None
    trajectories: Mapping[str, Trajectory] = dataclasses.field(default_factory=dict)
    """By problem."""
    departures: Mapping[str, Mapping[int, Action]] = dataclasses.field(default_factory=dict)
    """By problem, the steps that are not the default, as `Depart` takes them."""
    episode: Episode | None = None

    @property
    def cost(self) -> float:
        return self.size if self.score is None else self.score

    def actions(self) -> dict[str, list[Action]]:
        return {problem: list(trajectory.actions) for problem, trajectory in self.trajectories.items()}

    def to_json(self) -> dict[str, Any]:
        advice = {
            p: {"actions": list(t.actions), "checksums": list(t.checksums or ())} for p, t in self.trajectories.items()
        }
        return {"size": self.size, "trajectories": advice}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Function":
        return cls(
            stored["size"], None, {problem: Trajectory(**own) for problem, own in stored["trajectories"].items()}
        )


def read_functions(module: str, asked: Recording, transcript: Transcript, graph: ObjectGraph) -> dict[str, Function]:
    advising, scores, found = transcript.allocation, transcript.scores, {}
    for name in dict.fromkeys([*(name for channel in advising.values() for name in channel.steps), *scores]):
        atom = graph.function(name.removeprefix("\x01"))  # LLVM's mark on a name that is not to be mangled
        function = Function(atom.size if atom else 0, scores.get(name, 0.0) if asked.scored else None)
        if asked.to_beat is not None and function.cost >= asked.to_beat.get(name, -np.inf):
            continue
        trajectories, departures, episode = {}, {}, None
        for problem, channel in advising.items():
            if name in channel.steps:
                trajectories[problem], departures[problem], departs = _trace(channel, name)
                if problem == asked.problem:
                    episode = _episode(module, name, channel, asked)
                    episode.extras["departs"] = np.array(departs)
        found[name] = dataclasses.replace(function, trajectories=trajectories, departures=departures, episode=episode)
    return found


def _trace(channel: Advising, name: str) -> tuple[Trajectory, dict[int, Action], list[bool]]:
    (observations, actions), layout, seen = channel.steps[name], channel.layout, Occurrences()
    checksums = array.array("I", map(layout.checksum, observations))
    departs = [action != layout.default(asked) for asked, action in zip(observations, actions, strict=True)]
    steps = zip(map(seen.name, checksums), actions, departs, strict=True)
    packed = array.array("b" if isinstance(actions[0], int) else "d", actions)
    return Trajectory(packed, checksums), {question: action for question, action, other in steps if other}, departs


def _episode(module: str, name: str, channel: Advising, asked: Recording) -> Episode:
    (observations, actions), layout = channel.steps[name], channel.layout
    features, table = layout.table(observations, asked.encoder)
    episode = Episode(module, features, table, np.array(actions), identifier=name)
    if isinstance(advisor := channel.plan.advisor(name), Explore):
        episode.extras.update(layout.distribution(advisor.policy, features, table))
    if asked.opcodes and isinstance(layout, Eviction):
        episode.extras[OPCODES] = np.array([";".join(layout.opcodes(one)) for one in observations], object)
    return episode
