"""What one unit can take: settings for all its functions, tweaks for single ones, and decisions about calls."""

import dataclasses
import enum
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from trimtab.build.changes import Change, Layer, change_of_tweak
from trimtab.runtime.advice import EVERY_FILE, Advice
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.commands.command import is_level
from trimtab.runtime.commands.names import option_name


class Setting(NamedTuple):
    text: str
    """A flag, or options of LLVM's with spaces between them, or else one of its passes, which has no dash in front."""
    is_likely: bool = False
    """The likely ones are first tried all together."""
    is_by_function: bool = False
    """Where passes can be skipped by function, that does the same better."""
    is_flag: bool = False
    """Whether it is for the compiler's driver."""
    sources: tuple[str, ...] = EVERY_FILE
    """Those that get such a flag."""

    @property
    def is_option(self) -> bool:
        return self.text.startswith("-") and not self.is_flag

    @property
    def words(self) -> list[str]:
        return self.text.split()

    @property
    def names(self) -> set[str]:
        if is_level(self.text):
            return {"-O"}
        return {option_name(self.text)} if self.is_flag else {word.partition("=")[0] for word in self.words}


class TweakKind(enum.StrEnum):
    """The values are fields of `CodeGeneration`."""

    ATTRIBUTE = "attributes"
    ADD = "added_passes"
    SKIP = "skipped_passes"
    PRIORITY = "priorities"


class Tweak(NamedTuple):
    kind: TweakKind
    text: str
    promise: float
    """About what it saves if each function takes it only where it helps, in percent of the code."""
    machines: tuple[str, ...] = ()
    """Empty for all."""

    @property
    def name(self) -> str:
        """Tweaks of one name are values of one thing, and a function can have only one of them."""
        return self.text.partition("=")[0]


def generation_of(chosen: Mapping[Tweak, Sequence[str]]) -> CodeGeneration:
    """`chosen` gives the functions that have each tweak."""
    attributes, added, skipped, priorities = (
        {tweak.text: tuple(functions) for tweak, functions in chosen.items() if tweak.kind is kind}
        for kind in TweakKind
    )
    return CodeGeneration(attributes=attributes, added_passes=added, skipped_passes=skipped, priorities=priorities)


def with_tweaks(advice: Advice, tweaks: CodeGeneration) -> Advice:
    """In the place of those that it has."""
    shared = advice.generation
    generation = dataclasses.replace(tweaks, options=shared.options, passes=shared.passes)
    return dataclasses.replace(advice, generation=generation)


def users_of(tweak: Tweak, generation: CodeGeneration) -> frozenset[str]:
    return frozenset(getattr(generation, tweak.kind).get(tweak.text, ()))


@dataclasses.dataclass(frozen=True)
class Space:
    """With no fields given, nothing may be tried."""

    known: tuple[Setting, ...] = ()
    """The settings that have been seen to gain."""
    listed: tuple[Setting, ...] = ()
    """The other heuristics that the compiler lists for the target."""
    tweaks: tuple[Tweak, ...] = ()
    inlined_parts: tuple[str, ...] = ()
    """The parts whose compiles ask about calls."""
    is_inlined_as_one: bool = False
    """Whether a function can vanish into callers anywhere in the program."""
    machine: str = ""
    """As ELF names it."""
    guarded_functions: frozenset[str] = frozenset()
    """A safeguard, or the limit on slowdown, would break if they were inlined otherwise."""
    allocated_parts: tuple[str, ...] = ()
    """The parts whose registers may be allocated otherwise."""
    is_scored: bool = False
    """Whether a function's cost in register allocation is its score, and not its size."""
    held_out: Collection[str] = ()
    """The parts that no policy is trained on."""
    barred_calls: frozenset[int] = frozenset()
    """The call sites at which the compiler's own decision must stand."""
    sources: Mapping[str, str] = dataclasses.field(default_factory=dict)
    """The file of each function, where a file can have flags of its own."""
    are_safe: Callable[[Sequence[str]], bool] | None = None
    """Holds flags to the safeguards when they are together."""
    can_be_outlined: bool = False
    limits_stack: bool = False
    is_audited: bool = False
    """Whether each setting's share is measured in the end, and those that have none are dropped."""

    @functools.cached_property
    def _places(self) -> dict[str, int]:
        return {setting.text: place for place, setting in enumerate((*self.known, *self.listed))}

    def without(self, rejected: Collection[Change]) -> "Space":
        def texts(layer: Layer) -> set[str]:
            return {change.text for change in rejected if change.layer is layer}

        flags, tweaks, inlined, allocated = map(texts, (Layer.FLAG, Layer.TWEAK, Layer.INLINING, Layer.ALLOCATION))
        return dataclasses.replace(
            self,
            known=tuple(setting for setting in self.known if flags.isdisjoint(setting.words)),
            listed=tuple(setting for setting in self.listed if flags.isdisjoint(setting.words)),
            tweaks=tuple(tweak for tweak in self.tweaks if change_of_tweak(tweak.text) not in tweaks),
            can_be_outlined=self.can_be_outlined and not texts(Layer.OUTLINING),
            barred_calls=frozenset(map(int, texts(Layer.CALL))),
            inlined_parts=tuple(name for name in self.inlined_parts if name not in inlined),
            allocated_parts=tuple(name for name in self.allocated_parts if name not in allocated),
        )

    def likely(self) -> Advice:
        return self.with_settings(Advice(), [setting for setting in self.known if setting.is_likely])

    def flipped(self, advice: Advice, *settings: Setting) -> Advice:
        """A setting that comes in takes the place of any with another value for its option, or for other files."""
        chosen = set(self.settings_in(advice))
        for setting in settings:
            rivals = {other for other in chosen if other.names & setting.names}
            chosen = chosen - rivals | ({setting} - chosen)
        return self.with_settings(advice, chosen)

    def within(self, earlier: Advice) -> Advice:
        """Its settings and its calls, without those that an earlier run could use and this one cannot."""
        sites = {site: action for site, action in earlier.sites.items() if site not in self.barred_calls}
        advice = self.with_settings(Advice(sites=sites), self.settings_in(earlier))
        return advice if self.admits(advice) else Advice(sites=sites)

    def admits(self, advice: Advice) -> bool:
        return not (self.are_safe and advice.flags_by_source) or self.are_safe(list(advice.flags_by_source))

    def settings_in(self, advice: Advice) -> list[Setting]:
        words, flags = {*advice.generation.options, *advice.generation.passes}, advice.flags_by_source
        return [
            one._replace(sources=flags[one.text]) if one.is_flag else one
            for one in (*self.known, *self.listed)
            if (one.text in flags if one.is_flag else words.issuperset(one.words))
        ]

    def with_settings(self, advice: Advice, settings: Collection[Setting]) -> Advice:
        """With just these, and with no tweaks."""
        chosen = sorted(settings, key=lambda setting: self._places[setting.text])
        generation = CodeGeneration(
            options=tuple(word for setting in chosen if setting.is_option for word in setting.words),
            passes=tuple(setting.text for setting in chosen if not setting.text.startswith("-")),
        )
        flags = {setting.text: setting.sources for setting in chosen if setting.is_flag}
        return dataclasses.replace(advice, generation=generation, flags_by_source=flags)
