"""Read a published result, or a bundle: the advice that the launcher is to give each source."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from trimtab import toolchains
from trimtab.errors import UserError
from trimtab.runtime.advice import Advice
from trimtab.runtime.advisors import Advisor, Cautious, Default, Greedy, Refuse, Replay, Trajectory
from trimtab.runtime.allocator import Plan, Plans
from trimtab.runtime.code_generation import CodeGeneration
from trimtab.runtime.commands.command import is_level, parse
from trimtab.runtime.commands.names import option_name, without_taken
from trimtab.runtime.environment import WORKSPACE
from trimtab.runtime.files import common_tail, digest, read_json, read_versioned
from trimtab.runtime.fingerprints import parts_fingerprint
from trimtab.runtime.probe import Compiler
from trimtab.runtime.questions import ALLOCATION, inlining
from trimtab.runtime.safeguards.groups import group_of
from trimtab.runtime.safeguards.kept import lifted_by
from trimtab.runtime.safeguards.protections import Protections, protections_of

if TYPE_CHECKING:
    from trimtab.runtime.inference.policy import Policy

FORMAT = 5
"""A result is written in the lowest format that can hold it."""
FORMAT_WITH_OWN_FLAGS, FORMAT_WITH_PASSES, FORMAT_WITH_KEPT_FILES = 2, 4, 5
WORKSPACE_FILE = "workspace.json"
CURRENT = Path("published", "current")
CURRENT_NUMBER = Path("published", "current.txt")
"""Says what the link says, for archives that keep no links."""
NUMBERED = "[0-9]" * 6
MANIFEST = "manifest.json"
LABELS = "modules.json"
TRAJECTORIES = "trajectories/*.json"
BUNDLE = "trimtab-bundle"
"""The `kind` in the manifest of a result that has been exported."""
POLICY_FILES = {inlining.NAME: "policy.npz"} | {problem: f"{problem}.npz" for problem in ALLOCATION}
MAX_SLOWDOWN = "max_slowdown"
"""The fact of a result that was timed."""
LINK_POLICY_FILE = "link-policy.npz"
ANOTHER_COMPILER = "the result was made with another compiler"

VARIANT_SUFFIX = ".trimtab"
"""Under --build, advice goes only into a second object, which is compiled under the first's name with this added."""
_ONCE_SEARCHED_AS_SAFE = re.compile("optimize-sibling-calls|hardcfr-|align")

Entry = dict[str, Any]
"""One unit's advice as JSON, with what the launcher knows the unit by."""


@dataclasses.dataclass(frozen=True)
class Query:
    """A compile for which advice is sought."""

    source: str
    output: str
    flags: tuple[str, ...]
    """The command's own, for code generation."""
    compiler: str
    """Its identity."""
    protections: Protections


def portable(flags: Iterable[str]) -> list[str]:
    """Those that name no path, and so are the same in any checkout."""
    return [flag for flag in flags if "/" not in flag]


def trajectory_file(source: str) -> str:
    """Trajectories are filed by base name, so that a compile reads one small file, wherever the checkout is."""
    return f"trajectories/{digest(Path(source).name)}.json"


def current_folder(workspace: Path) -> Path | None:
    """The result in use, also where a copy or an archive has made something else of the link, or dropped it."""
    link, number = workspace / CURRENT, workspace / CURRENT_NUMBER
    if link.is_symlink() or (link / MANIFEST).exists():
        return link.resolve()
    numbered = sorted(link.parent.glob(NUMBERED))
    if number.exists() or link.exists():
        named = number.read_text(errors="replace").strip() if number.exists() else None
        return next((folder for folder in numbered if folder.name == named), max(numbered, default=None))
    return None


def _likeness(query: Query, entry: Entry) -> tuple[int, ...]:
    same_flags = portable(entry["flags"]) == portable(query.flags)
    return *common_tail(query.source, entry["source"]), *common_tail(query.output, entry["output"]), same_flags


def _generation(query: Query, entry: Entry) -> CodeGeneration:
    """Other flags may ask for what an attribute would take away."""
    is_alike = "generation" in entry and portable(entry["flags"]) == portable(query.flags)
    return CodeGeneration.from_json(entry["generation"]) if is_alike else CodeGeneration()


def _recorded_allocation(entry: Entry) -> Plans:
    replays: dict[str, dict[str, Advisor]] = {}
    for name, function in entry.get("functions", {}).items():
        for problem, trajectory in function["trajectories"].items():
            replays.setdefault(problem, {})[name] = Replay([Trajectory(**trajectory)], Refuse())
    return {problem: Plan(advisors, Refuse()) for problem, advisors in replays.items()}


@dataclasses.dataclass(frozen=True)
class Published:
    folder: Path
    """Never changed once it is published, so a reader sees one whole result."""

    @classmethod
    def current(cls, workspace: Path) -> Published | None:
        folder = current_folder(workspace)
        return cls(folder) if folder else None

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @functools.cached_property
    def facts(self) -> dict[str, Any]:
        return read_versioned(self.folder / MANIFEST, FORMAT)

    @functools.cached_property
    def policies(self) -> dict[str, Path]:
        """By problem."""
        paths = {problem: self.folder / name for problem, name in POLICY_FILES.items()}
        return {p: path for p, path in paths.items() if path.exists() or p in self.facts.get("policies", ())}

    def _usable_policies(self) -> dict[str, Path]:
        return self.policies if importlib.util.find_spec("numpy") else {}

    def advisor_of_links(self) -> Advisor | None:
        """For the calls that edits have added."""
        path = self.folder / LINK_POLICY_FILE
        return Cautious(path) if path.is_file() and importlib.util.find_spec("numpy") else None

    def files(self, source: str) -> list[Path]:
        """All that the advice for a source depends on."""
        paths = self.folder / MANIFEST, self.folder / trajectory_file(source), *self.policies.values()
        return [path for path in paths if path.exists()]

    @property
    def is_of_build(self) -> bool:
        """Whether a run with --build made it. It then has rules, and advises no source that it does not know."""
        return "programs" in self.facts

    @functools.cached_property
    def identity(self) -> str:
        return digest((self.folder / MANIFEST).read_bytes())

    @property
    def allowed(self) -> set[str]:
        """The groups that --allow named. A result that does not say has shown it by the flags that it holds."""
        if "allow" in self.facts:
            return set(self.facts["allow"])
        names = map(option_name, self.facts.get("flags", ()))
        return {group for name in names if not _ONCE_SEARCHED_AS_SAFE.search(name) and (group := group_of(name))}

    @property
    def lifted(self) -> set[str]:
        """The causes for which no file is kept. Only a run that prices them lifts more than --allow can."""
        return {*lifted_by(self.allowed), *self.facts.get("lifted", ())}

    @property
    def keep(self) -> list[str]:
        """The patterns of --keep."""
        return list(self.facts.get("keep", ()))

    def suits_the_parts_of(self, compiler: Compiler) -> bool:
        """The compiler's own libraries and programs can change while its driver stays the same."""
        known = self.facts.get("compiler_parts", {}).get(compiler.identity)
        return known is None or known == parts_fingerprint(compiler)

    def in_full(self, mismatch: str, version: str) -> str:
        """The mismatch, with the compilers' names if it is about them. `version` is that of the command's compiler."""
        if mismatch != ANOTHER_COMPILER:
            return mismatch
        known = " and ".join(self.facts.get("compiler_versions", ()))
        if version in known:
            return f"{mismatch}, which is a different build of {version}"
        return f"{mismatch} than this {version}" + f": it needs {known}" * bool(known)

    def own_files(self, source: str) -> list[Path]:
        """All that a source's advice depends on, besides its rule. Empty if it has none."""
        return self.files(source) if not self.is_of_build or (self.folder / trajectory_file(source)).exists() else []

    def labels(self) -> dict[str, str]:
        """The label of each unit's compile, by the unit's key."""
        return dict(read_json(self.folder / LABELS))

    def entries(self) -> list[Entry]:
        return [entry for path in sorted(self.folder.glob(TRAJECTORIES)) for entry in read_json(path)]

    def _namesakes(self, source: str) -> list[Entry]:
        path = self.folder / trajectory_file(source)
        return list(read_json(path)) if path.exists() else []

    def mismatch(self, query: Query, *, uses_lto: bool) -> str | None:
        """Why a source's own advice does not hold for this compile. None also if it has none."""
        namesakes = self._namesakes(query.source)
        entry = max(namesakes, key=lambda one: (one["compiler"] == query.compiler, _likeness(query, one)), default=None)
        if entry is None or entry["actions"] is None or (uses_lto and self.is_of_build):
            return None
        if entry["compiler"] != query.compiler:
            return ANOTHER_COMPILER
        level, own_level = parse(["cc", *entry["flags"]]).level, query.protections[0]
        if level != own_level:
            return f"the result was made at {level}, and the command has {own_level}"
        return "the result was made without -flto" if uses_lto else None

    def knows(self, source: str) -> bool:
        return bool(self._namesakes(source))

    def script_words(self, query: Query) -> list[str] | None:
        """What names the linker script of a known source's program, from the source's folder.

        It is empty if the link has none, and None if no run has seen the link.
        """
        entry = max(self._namesakes(query.source), key=functools.partial(_likeness, query), default={})
        return entry.get("script")

    def flags_of(self, entry: Entry) -> tuple[str, ...]:
        """A unit has the result's flags unless its entry says otherwise."""
        shared = self.facts.get("flags", ()) if entry["compiler"] in self.facts.get("compilers", ()) else ()
        return tuple(entry.get("added_flags", shared))

    def with_protections(self, entry: Entry) -> Entry:
        """The entry, made fit for another result. One that does not say what its flags suit is told by its own."""
        command = parse(["cc", *entry["flags"]])
        return {"protections": protections_of(command, toolchains.OTHER)} | entry

    def _added_flags(self, query: Query, entry: Entry) -> tuple[str, ...]:
        """Another level means another kind of build, such as one for debugging. The command's own choices stand.

        A result that names no `compiler_parts` may have a level even for a file that the build singles out.
        """
        vetted_for = entry.get("protections", self.facts.get("protections"))
        level = query.protections[0]
        is_alike = tuple(vetted_for) == query.protections if vetted_for else level in self.facts.get("levels", ())
        usual = self.facts.get("protections") if "compiler_parts" not in self.facts else None
        overrides_own_level = usual and usual[0] != level and any(map(is_level, self.flags_of(entry)))
        return without_taken(self.flags_of(entry), query.flags) if is_alike and not overrides_own_level else ()

    def advice(self, query: Query, loaded: Mapping[str, Policy] | None = None) -> Advice:
        """`loaded` stands in for the policies' files."""
        entries = [entry for entry in self._namesakes(query.source) if entry["compiler"] == query.compiler]
        entries.sort(key=functools.partial(_likeness, query), reverse=True)
        if entries and entries[0]["actions"] is None:
            return Advice()
        known = [Trajectory(entry["actions"], entry["checksums"]) for entry in entries if entry["actions"]]
        greedy = {problem: Greedy(policy) for problem, policy in (loaded or self._usable_policies()).items()}
        replay = Replay(known, greedy.pop(inlining.NAME, Default()))
        by_policy = {problem: Plan({}, advisor) for problem, advisor in greedy.items()}
        return Advice(
            flags=self._added_flags(query, entries[0] if entries else {"compiler": query.compiler}),
            inlining=replay,
            allocation=_recorded_allocation(entries[0]) if entries else by_policy,
            allocation_if_edited=by_policy,
            generation=_generation(query, entries[0]) if entries else CodeGeneration(),
        )


class NamedResult(NamedTuple):
    result: Published | None
    """None if the workspace has published nothing."""
    stamp: Path
    """A file that is written, or deleted, whenever another result takes its place."""


def open_named(name: str) -> NamedResult:
    """`name` is a workspace's or a bundle's."""
    folder = Path(name).expanduser().absolute()
    if (folder / WORKSPACE_FILE).exists():
        number = folder / CURRENT_NUMBER
        return NamedResult(Published.current(folder), number if number.exists() else folder / WORKSPACE_FILE)
    if (folder / MANIFEST).exists():
        return NamedResult(Published(folder), folder / MANIFEST)
    raise UserError(f"{WORKSPACE} names {folder}, which is not a workspace or a bundle")
