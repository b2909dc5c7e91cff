"""An LTO link as a unit. lld's own replica of the link holds all that it reads, so it can travel to a worker."""

import dataclasses
import itertools
import re
import shlex
from pathlib import Path

from trimtab.build.recorded import Shipped
from trimtab.build.rule_maker import available_lld
from trimtab.build.units import PackedUnit, Unit
from trimtab.objects.demands import Demands
from trimtab.runtime.builds.linker_scripts import NO_OVERLAP_CHECK, read_scripts, with_room
from trimtab.runtime.builds.rules import Lto
from trimtab.runtime.probe import Compiler, probe_once
from trimtab.runtime.published import Query

_RESPONSE_FILE = "response.txt"
_LLVM_OPTION = re.compile(r"""-(?:mllvm|plugin-opt)[= ]"?-?(-[\w-]+)""")
_TAKE_A_VALUE = ("-mllvm", "--mllvm")
_GENERATES_CODE = re.compile(r"--?(mllvm(=.*)?|lto-(CG)?O\d|plugin-opt=(mcpu=.*|O\d|-.*))")
_MOVABLE = ("-pie", "--pie", "--pic-executable", "-shared", "--shared", "-Bshareable")
_HIDES_SYMBOLS = re.compile(r"^(-s|-x|--?strip-all|--?discard-all)\s*$", re.MULTILINE)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class LinkUnit(PackedUnit):
    """Its compiler is lld, and its one file is the replica."""

    lto: Lto
    clang: Compiler
    """It turns bitcode into text, and back."""
    demands: Demands | None = None
    """What each link is held to."""

    def arguments(self) -> list[str]:
        return [f"@{_RESPONSE_FILE}", "--threads=1"]

    def own_llvm_options(self) -> set[str]:
        """The names of those that the link sets itself."""
        return set(_LLVM_OPTION.findall((self.unpacked() / _RESPONSE_FILE).read_text("latin-1")))

    def _prepare(self, extracted: Path) -> Path:
        response = next(extracted.glob(f"*/{_RESPONSE_FILE}"))
        response.write_bytes(_HIDES_SYMBOLS.sub("", response.read_text("latin-1")).encode("latin-1"))
        _make_room(response)
        return response.parent


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class InlinedLink(Unit):
    """A full LTO link after inlining. Its one file is that bitcode, of which lld makes an object."""

    clang: Compiler
    words: tuple[str, ...]
    """The link's own options for the code generator."""

    @classmethod
    def of(cls, link: LinkUnit, bitcode: Path) -> "InlinedLink":
        words = shlex.split((link.unpacked() / _RESPONSE_FILE).read_text("latin-1"))
        is_movable = [word for word in words if word in (*_MOVABLE, "-no-pie", "--no-pie")][-1:]
        model = "pic" if set(is_movable) & set(_MOVABLE) else "static"
        own = [
            f"{word}={following}" if word in _TAKE_A_VALUE else word
            for word, following in itertools.pairwise([*words, ""])
            if _GENERATES_CODE.fullmatch(word)
        ]
        unit = cls(**link.common_fields(), clang=link.clang, words=(f"-mllvm=-relocation-model={model}", *own))
        return unit.changed(files=(bitcode,), identity=bitcode.stem)

    @property
    def is_whole(self) -> bool:
        return False

    def arguments(self) -> list[str]:
        return ["--relocatable", "--threads=1", *self.words, str(self.files[0])]


def _make_room(response: Path) -> None:
    """A trial is measured even if it overflows a region. lld would not find what a script includes, either."""
    folders = sorted(path for path in response.parent.rglob("*") if path.is_dir())
    scripts = read_scripts(shlex.split(response.read_text("latin-1")), response.parent, folders)
    for name, text in scripts.items():
        (response.parent / name).write_text(with_room(text), "latin-1")
    if scripts:
        with response.open("a") as words:
            print(NO_OVERLAP_CHECK, file=words)


def link_unit(program: Shipped, lto: Lto, replica: Path, identity: str, demands: Demands | None) -> LinkUnit:
    path = available_lld(program.link)
    assert path
    lld = probe_once(path)
    return LinkUnit(
        name=program.name,
        identity=identity,
        query=Query(source="", output=program.name, flags=(), compiler=lld.identity, protections=()),
        compiler=lld,
        is_cxx=lto.is_cxx,
        files=(replica,),
        lto=lto,
        clang=next(one.compiler for one in program.compiles if one.compiler.default_slot),
        demands=demands,
    )
