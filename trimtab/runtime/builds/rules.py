"""Rules: what a result of --build changes about each command of the build."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from trimtab.runtime.advice import Advice
from trimtab.runtime.builds.levels_by_function import is_by_function
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.commands.command import Command
from trimtab.runtime.commands.links import has_linker_script, linker_words
from trimtab.runtime.files import common_tail, digest, read_json, write_json
from trimtab.runtime.fingerprints import linker_fingerprint
from trimtab.runtime.probe import Compiler
from trimtab.runtime.published import ANOTHER_COMPILER, Published
from trimtab.runtime.safeguards.protections import protections_of

RULES = "commands/*.json"
_BEARS_ON_OPTIONS = re.compile(
    r"-f(no-)?(lto.*|(function|data)-sections|.*unwind-tables|pi[ec]|PI[EC]|use-ld=.*|sized-deallocation)|-[fm].*-frame-pointer"
    r"|--?(no-)?gc-sections|--?icf.*|-(no-|static-)?pie|-shared|-pg"
)
_FAST_LEVELS: Mapping[str | None, Literal["Os", "O2"] | None] = {None: None, "Os": "Os", "O2": "O2"}
_LTO_JOBS = re.compile(r"(?<=^-flto)=(\d+|auto|jobserver)")
_LIBRARY_VERSION = re.compile(r"(-[\d.]+)?\.so(\.\d+)*$")


def without_version(path: str) -> str:
    """A shared library keeps its rule when its version changes."""
    return _LIBRARY_VERSION.sub(".so", path)


def setting_of(command: Command, compiler: Compiler) -> tuple[str, ...]:
    """What a command chooses for itself of all that rules change. A rule holds only for the setting it was made for."""
    chosen = filter(_BEARS_ON_OPTIONS.fullmatch, linker_words(command))
    script = ["-T"] if has_linker_script(command) else []
    without_jobs = (_LTO_JOBS.sub("", word) for word in chosen if not word.startswith("-flto-jobs"))
    return (*protections_of(command, compiler.toolchain), *without_jobs, *script)


@dataclasses.dataclass(frozen=True)
class Lto:
    """A link in which lld generates the code, and so can be asked about inlining."""

    kind: Literal["full", "thin"]
    default_slot: str
    is_cxx: bool
    """It is part of each question, and so of the number by which a call site is known."""
    sites: Mapping[int, int] | None = None
    """The decisions that depart from the linker's own, by call site. None leaves the link unadvised."""
    generation: CodeGeneration = dataclasses.field(default_factory=CodeGeneration)
    precedents: Mapping[int, int] = dataclasses.field(default_factory=dict)
    has_policy: bool = False
    """Both as in `Advice`."""
    fast_level: Literal["Os", "O2"] | None = None
    """Where some functions are kept fast, the level at which calls are inlined into those."""

    @property
    def advice(self) -> Advice:
        return Advice(sites=self.sites or {}, generation=self.generation)

    def advised(self, advice: Advice) -> Lto:
        return dataclasses.replace(
            self,
            sites=advice.sites,
            generation=advice.generation,
            precedents=advice.precedents,
            has_policy=advice.has_policy,
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Lto:
        def decisions(by_name: Mapping[str, int]) -> dict[int, int]:
            return {int(name): int(bool(action)) for name, action in by_name.items()}

        return cls(
            stored["kind"],
            stored["default_slot"],
            bool(stored["is_cxx"]),
            stored["sites"] and decisions(stored["sites"]),
            CodeGeneration.from_json(stored["generation"]),
            decisions(stored.get("precedents", {})),
            bool(stored.get("has_policy")),
            _FAST_LEVELS[stored.get("fast_level")],
        )


@dataclasses.dataclass(frozen=True)
class Rule:
    """Its paths are relative to where the build starts. A command that is to stay as it is has one too."""

    source: str | None
    """None for a link."""
    output: str
    compiler: str
    """Its identity."""
    setting: tuple[str, ...]
    flags: tuple[str, ...] = ()
    """For compiling. A link has them if it also compiles."""
    link_flags: tuple[str, ...] = ()
    plugin_flags: tuple[str, ...] = ()
    """What a driver's link would get for GCC's LTO, where the build runs the linker itself."""
    lto: Lto | None = None
    outlines: bool = False
    hot_functions: tuple[str, ...] = ()
    """The outliner leaves them alone."""
    objects: tuple[str, ...] = ()
    """Of a link that is to change, the base names of the objects that the launcher compiles for it."""
    linker: str | None = None
    """The fingerprint of the one that such a link runs."""
    is_a_stage: bool = False
    """Whether it is one of several links of an image, with tables made in between."""
    earlier_stages: tuple[str, ...] = ()
    """Their outputs, from the folder of its own."""
    is_in_place: bool = False
    """Whether its flags simply go on the command, as a makefile would put them. Only a run has such rules."""

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Rule:
        lists: dict[str, Any] = {name: tuple(stored[name]) for name in ("setting", "flags", "link_flags")}
        lists |= {
            name: tuple(stored.get(name, ())) for name in ("objects", "plugin_flags", "earlier_stages", "hot_functions")
        }
        lto: Any = stored["lto"] and Lto.from_json(stored["lto"])
        return cls(**stored | lists | {"lto": lto})

    @property
    def changes_something(self) -> bool:
        return bool(self.flags or self.link_flags or self.plugin_flags or self.lto or self.outlines or self.objects)

    def mismatch(self, command: Command, compiler: Compiler) -> str | None:
        """Why it does not hold for this command."""
        if self.compiler != compiler.identity:
            return ANOTHER_COMPILER
        if (own := setting_of(command, compiler)) != self.setting:
            return f"the result was made with {' '.join(self.setting)}, and the command has {' '.join(own)}"
        if self.linker and self.linker != linker_fingerprint(command, compiler, self.link_flags):
            return "the result was made with another linker"
        return None


def _file_of(source: str | None, output: str) -> str:
    """Rules are filed by base name, so that a command reads one small file, wherever the checkout is."""
    return f"commands/{digest(Path(source or without_version(output)).name)}.json"


def write_rules(folder: Path, rules: Iterable[Rule]) -> list[str]:
    """Returns the names of the files."""
    files = defaultdict(list)
    for rule in rules:
        files[_file_of(rule.source, rule.output)].append(dataclasses.asdict(rule))
    for name, stored in files.items():
        write_json(folder / name, stored)
    return sorted(files)


def read_rules(path: Path) -> list[Rule]:
    return [Rule.from_json(stored) for stored in read_json(path)]


def usual_flags(rules: Sequence[Rule]) -> dict[str, list[str]]:
    """For each kind of compile, the flags that most of its advised sources have, and that a new one is to get.

    There are none if some links have LTO and others not, since a new source does not say which it is for.
    """
    links = (rule for rule in rules if not rule.source and rule.changes_something)
    if len({any(flag.startswith("-flto") for flag in (*one.link_flags, *one.plugin_flags)) for one in links}) > 1:
        return {}
    by_kind = defaultdict(list)
    for rule in rules:
        if rule.source and rule.flags:
            by_kind[kind_of(rule.source, rule.compiler, rule.setting)].append(rule.flags)
    usual = {}
    for kind, each in by_kind.items():
        counts = Counter(
            flag for flags in each for flag in flags if not (flag.startswith("-fdisable-") or is_by_function(flag))
        )
        usual[kind] = [flag for flag, count in counts.items() if 2 * count > len(each)]
    return usual


def kind_of(source: str, compiler: str, setting: Sequence[str]) -> str:
    return digest(str(Path(source).suffix == ".c"), compiler, *setting)


def nearest_rule(result: Published, source: str | None, output: str) -> Rule | None:
    """That of the known command whose paths end most like these."""
    name = _file_of(source, output)
    filed = read_rules(result.folder / name) if name in result.facts.get("rules", ()) else []
    namesakes = [rule for rule in filed if bool(rule.source) == bool(source)]

    def likeness(rule: Rule) -> tuple[int, ...]:
        return *common_tail(source or "", rule.source or ""), *common_tail(*map(without_version, (output, rule.output)))

    return max(namesakes, key=likeness, default=None)
