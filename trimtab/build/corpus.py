"""A corpus: the modules of one build, in link order, in a folder that needs nothing else."""

import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from trimtab.errors import Damaged, UserError
from trimtab.runtime.files import digest, read_versioned, write_json

CORPUS_FILE = "corpus.json"
FORMAT = 1
ATTACHMENT = ".input"
_HELD_OUT_SHARE = 0.2


@dataclasses.dataclass(frozen=True)
class Module:
    name: str
    source: str
    output: str = ""
    """Where the build puts its object."""
    compiler: str = ""
    flags: tuple[str, ...] = ()
    """The options that compile its bitcode."""
    is_cxx: bool = False
    content: str = ""
    """Names its file in the corpus: bitcode or, if it is skipped, an object. Empty if it does not compile."""
    identity: str = ""
    """Digest of the name, the content, the flags and the compiler."""
    recipe: str = ""
    """Digest of the preprocessed source and the command, which tells when to extract again."""
    skipped: str | None = None
    """Why it is compiled as the build compiles it."""
    preprocessed: bool = False
    """Whether its file is preprocessed source, which is what GCC can take in place of bitcode."""
    thinlto: bool = False
    """Whether its bitcode is for ThinLTO's back end, and has an index beside it."""
    attachments: tuple[str, ...] = ()
    """The corpus's copies of the files that its flags name, such as a profile. The flags use these names."""

    @property
    def key(self) -> str:
        """Its name in a best-trajectory store, where an entry for other code or another compiler never fits."""
        return f"{self.name}@{self.identity}"

    @property
    def file(self) -> str:
        return f"modules/{self.content}.{'o' if self.skipped else 'i' if self.preprocessed else 'bc'}"

    @property
    def files(self) -> tuple[str, ...]:
        """Those that `content` stands for."""
        return (self.file, str(index_of(Path(self.file)))) if self.thinlto else (self.file,)

    @property
    def all_files(self) -> tuple[str, ...]:
        return (*self.files, *(f"modules/{name}" for name in self.attachments))

    def is_intact(self, folder: Path) -> bool:
        """Each file is named by its digest."""
        try:
            contents = [(folder / name).read_bytes() for name in self.files]
            attached = {digest((folder / "modules" / name).read_bytes()) + ATTACHMENT for name in self.attachments}
        except OSError:
            return False
        return digest(*contents) == self.content and attached == set(self.attachments)

    def identified(self, compiler_identity: str) -> "Module":
        return dataclasses.replace(self, identity=digest(self.name, self.content, compiler_identity, *self.flags))


@dataclasses.dataclass(frozen=True)
class Corpus:
    folder: Path
    modules: tuple[Module, ...]

    @property
    def usable(self) -> list[Module]:
        return [module for module in self.modules if not module.skipped]

    def save(self) -> None:
        """Write the list of modules, and delete the files of those that are gone."""
        modules = [dataclasses.asdict(module) for module in self.modules]
        write_json(self.folder / CORPUS_FILE, {"format": FORMAT, "modules": modules})
        for path in set(self.folder.glob("modules/*")) - {
            self.folder / name for m in self.modules for name in m.all_files
        }:
            if re.fullmatch(r"[0-9a-f]{20}\.(bc|i|o|index|input)", path.name):
                path.unlink()

    @classmethod
    def load(cls, folder: Path) -> "Corpus":
        stored = read_versioned(folder / CORPUS_FILE, FORMAT)
        try:
            modules = tuple(map(_from_json, stored["modules"]))
            digests = (m.content + m.identity + "".join(m.attachments).replace(ATTACHMENT, "") for m in modules)
            if not all(re.fullmatch("[0-9a-f]*", own) for own in digests):
                raise ValueError("a module's file is not named by a digest")
        except (KeyError, TypeError, ValueError) as error:
            raise Damaged(f"{folder / CORPUS_FILE} is damaged ({error}). Extract the corpus again.") from error
        return cls(folder, modules)


def _from_json(row: dict[str, Any]) -> Module:
    return Module(**{**row, "flags": tuple(row["flags"]), "attachments": tuple(row.get("attachments", ()))})


def index_of(bitcode: Path) -> Path:
    return bitcode.with_suffix(".index")


def file_within(folder: Path, name: str) -> Path:
    """A file that a corpus names. Neither `..` nor a link may lead out of the corpus."""
    if "\0" in name or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise UserError(f"The corpus in {folder} names {name!r}, which is outside it.")
    if not (folder / name).is_file():
        raise UserError(f"The corpus in {folder} has lost its file {name}. Extract it again.")
    return folder / name


def held_out(names: Iterable[str]) -> set[str]:
    """Those of these units that the policy is not trained on: about a fifth, and at most a third.

    Names decide, so a unit stays on its side as the project grows.
    """
    drawn = sorted((int(digest(name)[:8], 16) / 16**8, name) for name in names)
    return {name for lot, name in drawn[: len(drawn) // 3] if lot < _HELD_OUT_SHARE}
